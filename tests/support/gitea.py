"""A private Gitea server for tests, and people who use it.

async with Gitea() as gitea:
    project = await gitea.project({"app.py": "x = 1\\n"})
    number = await project.writer.open_issue("Make it 2")
    # A job works with project.repo, and the token in gitea.environment.
    await project.writer.status(sha, "failure", "x is not 2")
"""

import asyncio
import base64
import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock
from urllib.parse import quote

import httpx

from perdure.core import binaries
from perdure.plugins.ship.forge import Repo
from support.waiting import eventually

PASSWORD = "not-a-real-password"
ACCESS = {"shipper": "write", "writer": "write", "reader": "read", "stranger": None}
"""Besides `owner`. The job's token is that of `shipper`."""
CONFIG = """\
RUN_USER = {user}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = {site}/
LOCAL_ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$2$16
[oauth2]
ENABLED = false
[api]
MAX_RESPONSE_ITEMS = {page}
[indexer]
ISSUE_INDEXER_TYPE = db
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
[repository.signing]
SIGNING_KEY = none
[repository.pull-request]
DELAY_CHECK_FOR_INACTIVE_DAYS = -1
[log]
LEVEL = Warn
"""


class Gitea:
    """With `site`, it is reached through a proxy there."""

    def __init__(self, *, site=None, page=50):
        # Bound but not listening, it keeps other programs off the port. Only Linux lets Gitea share it.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.port = self._reserved.getsockname()[1]
        if sys.platform != "linux":
            self._reserved.close()
        self.direct = f"http://127.0.0.1:{self.port}"
        self.site, self._page = site or self.direct, page
        self.tokens, self._process, self._names = {}, None, itertools.count(1)
        self.steady = asyncio.Lock()
        """Held for each request of a person, who thus never meets a restart."""
        # The server refuses to run as root.
        self._account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        other = {"user": self._account.pw_uid, "group": self._account.pw_gid, "extra_groups": []}
        self._user = other if os.geteuid() == 0 else {}

    @property
    def environment(self):
        """What gives a worker the job's token."""
        return {"GITEA_URL": self.site, "GITEA_TOKEN": self.tokens["shipper"]}

    async def __aenter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="perdure-gitea-"))
        self.http = httpx.AsyncClient(base_url=f"{self.direct}/api/v1", timeout=60, trust_env=False)
        try:
            await asyncio.to_thread(self._initialise)
            await self.start()
            await self._add_people()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        self.kill()
        self._reserved.close()
        await self.http.aclose()
        shutil.rmtree(self.folder, ignore_errors=True)

    async def start(self):
        self._spawn()
        await eventually(self._serves, "Gitea to start")

    async def restart(self):
        async with self.steady:
            self.kill()
            await self.start()

    def kill(self):
        """Along with the git commands that it has started."""
        if self._process:
            process, self._process = self._process, None
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    async def project(self, files=None, name=None, *, organisation=None, empty=False):
        """A new public repository whose `main` has these files."""
        project = Project(self, organisation or "owner", name or f"app{next(self._names)}")
        if organisation:
            await project.owner.call("POST", "/orgs", {"username": organisation})
        place = f"/orgs/{organisation}/repos" if organisation else "/user/repos"
        await project.owner.call("POST", place, {"name": project.repo.name, "default_branch": "main"})
        for login, access in ACCESS.items():
            if access:
                await project.owner.call("PUT", f"collaborators/{login}", {"permission": access})
        # It decides nothing, and would start the large program once more for each ref.
        (
            self.folder / f"data/gitea-repositories/{project.repo.owner}/{project.repo.name}.git/hooks/update"
        ).unlink()
        if not empty:
            await project.owner.commit("main", files or {"README.md": "An app.\n"}, "Begin")
        return project

    def _initialise(self):
        # The build holds its own path, so it is installed where `nobody` can read it: not in root's home.
        with mock.patch.dict(os.environ, {"XDG_CACHE_HOME": "/var/cache"} if self._user else {}):
            programs = binaries.fetch("gitea 1.25.*") / "bin"
        config = self.folder / "app.ini"
        user = self._account.pw_name
        config.write_text(CONFIG.format(user=user, port=self.port, site=self.site, page=self._page))
        for path in (self.folder, config) if self._user else ():
            os.chown(path, self._account.pw_uid, self._account.pw_gid)
        self._command = [programs / "gitea", "--work-path", self.folder, "--config", config]
        env = {"PATH": f"{programs}:{os.defpath}", "HOME": str(self.folder), "USER": user}
        self._options = {"cwd": self.folder, "env": env | {"GOGC": "400", "GOMAXPROCS": "1"}, **self._user}
        first = f"admin user create --admin --username owner --email owner@example.com --password {PASSWORD}"
        for arguments in ("migrate", first):
            done = subprocess.run([*self._command, *arguments.split()], capture_output=True, **self._options)
            assert done.returncode == 0, (done.stdout + done.stderr).decode(errors="replace")

    def _spawn(self):
        with (self.folder / "server.log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = subprocess.Popen(
                [*self._command, "web"], start_new_session=True, **streams, **self._options
            )

    async def _serves(self):
        assert self._process.poll() is None, (self.folder / "server.log").read_text()
        try:
            return (await self.http.get("/version")).is_success
        except httpx.TransportError:
            return False

    async def _add_people(self):
        for login in ("owner", *ACCESS):
            if login != "owner":
                person = {"username": login, "email": f"{login}@example.com", "password": PASSWORD}
                person["must_change_password"] = False
                (
                    await self.http.post("/admin/users", json=person, auth=("owner", PASSWORD))
                ).raise_for_status()
            # The scopes that the manual asks for.
            scopes = ["write:repository", "write:issue", "read:user", "read:organization"]
            scopes = scopes if login == "shipper" else ["all"]
            made = await self.http.post(
                f"/users/{login}/tokens", json={"name": "test", "scopes": scopes}, auth=(login, PASSWORD)
            )
            self.tokens[login] = made.raise_for_status().json()["sha1"]


class Project:
    def __init__(self, gitea, owner, name):
        self.gitea, self.repo = gitea, Repo(site=gitea.site, owner=owner, name=name)
        self.owner, self.shipper, self.writer, self.reader, self.stranger = (
            Person(self, login) for login in ("owner", *ACCESS)
        )

    def issue_url(self, number):
        return f"{self.repo.url}/issues/{number}"

    def clone(self, folder):
        """As a user would have it, with no token in it."""
        source = f"{self.gitea.direct}/{self.repo.owner}/{self.repo.name}.git"
        subprocess.run(["git", "clone", "-q", source, folder], check=True)
        settings = {
            "remote.origin.url": f"{self.repo.url}.git",
            "user.name": "A",
            "user.email": "a@example.com",
        }
        for name, value in settings.items():
            subprocess.run(["git", "-C", folder, "config", name, value], check=True)
        return folder

    async def protect(self, *, approvals=0, checks=(), up_to_date=False):
        rule = {"rule_name": "main", "enable_push": True, "required_approvals": approvals}
        rule |= {"enable_status_check": bool(checks), "status_check_contexts": list(checks)}
        await self.owner.call("POST", "branch_protections", rule | {"block_on_outdated_branch": up_to_date})

    async def branches(self):
        """The commit of each, by name."""
        found = await self.owner.call("GET", "git/refs/heads")
        return {ref["ref"].removeprefix("refs/heads/"): ref["object"]["sha"] for ref in found}

    async def pulls(self):
        return await self.owner.every("pulls?state=all")

    async def read(self, path, ref="main"):
        found = await self.owner.call("GET", f"contents/{path}?ref={quote(ref)}")
        return base64.b64decode(found["content"]).decode()

    async def comments(self, number):
        """Those of a pull request's conversation and lines, as Gitea gives them, oldest first."""
        found = await self.owner.call("GET", f"issues/{number}/comments")
        for review in await self.owner.every(f"pulls/{number}/reviews"):
            if review["comments_count"] and review["state"] != "PENDING":
                found += await self.owner.call("GET", f"pulls/{number}/reviews/{review['id']}/comments")
        return sorted(found, key=lambda comment: comment["id"])


class Person:
    """Someone who acts on the project, never through a proxy."""

    def __init__(self, project, login):
        self.project, self.login = project, login

    async def call(self, method, path, body=None):
        """A path with no leading slash is inside the repository."""
        gitea, repo = self.project.gitea, self.project.repo
        url = path if path.startswith("/") else f"/repos/{repo.owner}/{repo.name}/{path}".rstrip("/")
        headers = {"Authorization": f"token {gitea.tokens[self.login]}"}
        async with gitea.steady:
            reply = await gitea.http.request(method, url, json=body, headers=headers)
        if not reply.is_success:
            raise httpx.HTTPStatusError(
                f"{method} {url}: {reply.text}", request=reply.request, response=reply
            )
        return reply.json() if reply.content else None

    async def every(self, path):
        found = []
        for page in itertools.count(1):
            if not (more := await self.call("GET", f"{path}{'&' if '?' in path else '?'}page={page}")):
                break
            found += more
        return found

    async def open_issue(self, title, body=""):
        return (await self.call("POST", "issues", {"title": title, "body": body}))["number"]

    async def label(self, number, name):
        if name not in [label["name"] for label in await self.every("labels")]:
            await self.project.owner.call("POST", "labels", {"name": name, "color": "#00aabb"})
        await self.call("POST", f"issues/{number}/labels", {"labels": [name]})

    async def close(self, number):
        await self.call("PATCH", f"issues/{number}", {"state": "closed"})

    async def comment(self, number, text):
        await self.call("POST", f"issues/{number}/comments", {"body": text})

    async def review(self, number, verdict="COMMENT", text="", lines=()):
        """The verdict may also be APPROVED or REQUEST_CHANGES. Each of `lines` is (path, line, text)."""
        comments = [{"path": path, "new_position": line, "body": body} for path, line, body in lines]
        await self.call(
            "POST", f"pulls/{number}/reviews", {"event": verdict, "body": text, "comments": comments}
        )

    async def status(self, sha, state, description="", name="ci"):
        """The state is pending, success, failure or error."""
        await self.call(
            "POST", f"statuses/{sha}", {"context": name, "state": state, "description": description}
        )

    async def commit(self, branch, files, message="Change", *, start=None):
        """Pushes one commit and returns its id. With `start`, the branch is new and begins there."""
        changes = [
            {"operation": "upload", "path": path, "content": base64.b64encode(text.encode()).decode()}
            for path, text in files.items()
        ]
        where = {"branch": start, "new_branch": branch} if start else {"branch": branch}
        return (await self.call("POST", "contents", {"files": changes, "message": message, **where}))[
            "commit"
        ]["sha"]

    async def merge(self, number):
        async def done():
            try:
                await self.call("POST", f"pulls/{number}/merge", {"Do": "merge"})
            except httpx.HTTPStatusError as error:
                if "try again later" not in error.response.text:
                    raise
                return False
            return True

        await eventually(done, "Gitea to finish checking the pull request")
