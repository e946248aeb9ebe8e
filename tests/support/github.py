"""A stand-in for a GitHub Enterprise Server, with the same projects and people as `support.gitea`.

Every request and reply is checked against GitHub's published description. What that leaves open, such as when
a pull request is blocked, follows GitHub's manual. It serves no git: a commit is a dict of files.
"""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from support.github_description import HOSTED, SERVER, description
from support.github_project import Failed, Project

TOKEN = "ghp_0nlyF0rTheStand1n9x8y7z6w5v4u3t2s1r0q"


class Loopback:
    """Serves `answer(method, url, headers, body)`, which returns the status, headers and bytes."""

    def __init__(self, answer):
        class Handler(BaseHTTPRequestHandler):
            def handle_one(self):
                body = self.rfile.read(int(self.headers.get("content-length", 0)))
                status, headers, data = answer(self.command, self.path, self.headers, body)
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(data)}).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = do_PUT = do_DELETE = handle_one

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class GitHub:
    def __init__(self):
        self.projects, self.mismatches, self.requests, self.downloads, self.files = {}, [], [], [], {}
        self.faults = []
        """The next answers, each a status, headers and a message."""
        self.lose_reply = False
        """Whether the next write is carried out, and then answered with 502."""
        self._hosted, self._server = description(HOSTED), description(SERVER)

    def __enter__(self):
        self._api, self.storage = Loopback(self._answer), Loopback(self._download)
        self.site = self._api.url
        self.environment = {"GH_HOST": self.site, "GH_ENTERPRISE_TOKEN": TOKEN}
        return self

    def __exit__(self, *_):
        self._api.close()
        self.storage.close()
        assert self.mismatches == []

    async def project(self, files=None, *, empty=False):
        project = Project(self, f"app{len(self.projects) + 1}", files or {"README.md": "An app.\n"})
        self.projects[project.repo.name] = project
        return project

    def _download(self, method, url, headers, body):
        self.downloads.append(dict(headers))
        return (200, {}, self.files[url]) if url in self.files else (404, {}, b"<Error/>")

    def _answer(self, method, url, headers, data):
        parts = urlsplit(url)
        if not parts.path.startswith("/api/v3/"):
            return 404, {}, b"<html>Not found</html>"
        path, query = unquote(parts.path.removeprefix("/api/v3")), dict(parse_qsl(parts.query))
        try:
            assert headers["User-Agent"]
            assert headers["X-GitHub-Api-Version"] == "2022-11-28"
            body = json.loads(data) if data else None
            self._server.check_request(method, path, query, body)
            operation, named = self._hosted.check_request(method, path, query, body)
            status, more, reply = self._act(operation["operationId"], headers, named, query, body)
            if method != "GET" and self.lose_reply:
                self.lose_reply, status, reply = False, 502, {"message": "Bad Gateway"}
            if status == 200 and method == "GET":
                reply, links = self._page(parts.path, query, reply)
                more |= links | {"ETag": f'W/"{hashlib.sha256(json.dumps(reply).encode()).hexdigest()}"'}
                if headers["If-None-Match"] == more["ETag"]:
                    status, more, reply = 304, {}, None
            reply = self._hosted.reply(operation, status, reply)
        except Exception as error:
            self.mismatches.append(f"{method} {url}: {error!r}")
            status, more, reply = 418, {}, {"message": repr(error)}
        self.requests.append((method, path, status))
        return status, more, b"" if reply is None else json.dumps(reply).encode()

    def _act(self, operation, headers, named, query, body):
        if self.faults:
            status, more, message = self.faults.pop(0)
            return status, more, {"message": message}
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return 401, {}, {"message": "Bad credentials"}
        if operation == "users/get-authenticated":
            return 200, {}, {"login": "shipper"}
        try:
            if named.pop("owner") != "owner" or (project := self.projects.get(named.pop("repo"))) is None:
                raise Failed(404, "Not Found")
            values = [
                int(value) if value.isdecimal() and len(value) < 20 else value for value in named.values()
            ]
            filters = {name: value for name, value in query.items() if name not in ("page", "per_page")}
            handler = getattr(project, operation.replace("/", "_").replace("-", "_"))
            reply = handler(*values, **filters, **(body or {}))
        except Failed as failure:
            return failure.args[0], {}, {"message": failure.args[1]}
        if isinstance(reply, str):
            return 302, {"Location": reply}, None
        return 204 if reply is None else 201 if "/create" in operation else 200, {}, reply

    def _page(self, path, query, reply):
        inside = next((key for key in ("check_runs", "workflow_runs", "statuses") if key in reply), None)
        items = reply[inside] if inside else reply
        if not isinstance(items, list):
            return reply, {}
        size, number = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
        page = items[(number - 1) * size : number * size]
        link = {"Link": f'<{self.site}{path}?{urlencode(query | {"page": number + 1})}>; rel="next"'}
        return reply | {inside: page} if inside else page, link if number * size < len(items) else {}
