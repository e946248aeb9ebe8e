"""The scripted model's HTTP server."""

import json
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from .replies import Gate, Scripted, error, say, until
from .requests import Request

Responder = Callable[[Request], Scripted | str]
Step = Scripted | str | Responder


class ScriptedModel:
    """A Chat Completions server on a free loopback port, with its own threads.

    `script` is a list of replies, used once each, or a function that answers every request. A reply
    may be a string, or a function of the request. Once the list is used up, `otherwise` answers.
    `pages` is the JSON at other paths, such as `/v1/models`, or functions from a request's JSON to that.
    """

    def __init__(
        self,
        script: Iterable[Step] | Responder = (),
        *,
        otherwise: Step | None = None,
        strict: bool = True,
        context_window: int | None = None,
        keep_requests: bool = True,
        pages: Mapping[str, Any] | None = None,
    ) -> None:
        self.requests: list[Request] = []
        self.count = 0
        """How many requests have arrived, kept or not."""
        self.violations: list[str] = []
        """What `strict` refused, and what went wrong in the script's own functions."""
        self.otherwise = script if callable(script) else otherwise
        self.context_window = context_window
        """A request is refused if its `tokens` and `max_tokens` add up to more."""
        self._script: deque[Step] = deque(() if callable(script) else script)
        self._strict = strict
        self._keep_requests = keep_requests
        self._arrival = threading.Condition()
        self.pages = dict(pages or {})
        self._server = _Server(self._answer, self.pages)
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._server.stop()

    def add(self, *replies: Step) -> None:
        self._script.extend(replies)

    @property
    def remaining(self) -> int:
        return len(self._script)

    async def arrived(self, count: int, timeout: float = 60) -> None:
        """Wait until this many requests have arrived."""
        await until(lambda: self.count >= count, timeout, f"request {count}")

    def wait_for(self, count: int, timeout: float = 60) -> None:
        """`arrived`, for synchronous tests."""
        with self._arrival:
            if not self._arrival.wait_for(lambda: self.count >= count, timeout):
                raise TimeoutError(f"waited {timeout} s for request {count}")

    def _answer(self, path: str, headers: dict[str, str], data: bytes, port: int) -> Scripted:
        body = json.loads(data)
        with self._arrival:
            request = Request(self.count + 1, path, headers, body, len(data), port, data)
            step = self._refusal(request) or (self._script.popleft() if self._script else self.otherwise)
            if self._keep_requests:
                self.requests.append(request)
            self.count += 1
            self._arrival.notify_all()
        if step is None:
            return error(400, f"the script has no reply for request {request.number}")
        try:
            reply = step(request) if callable(step) else step
        except Exception as failure:
            self.violations.append(f"the script raised {failure!r}")
            return error(400, f"the script raised {failure!r}")
        return say(reply) if isinstance(reply, str) else reply

    def _refusal(self, request: Request) -> Scripted | None:
        if self._strict and (found := list(request.violations())):
            self.violations += found
            return error(400, "; ".join(found))
        wanted = request.tokens + (request.body.get("max_tokens") or 0)
        if self.context_window and wanted > self.context_window:
            limit = f"This model's maximum context length is {self.context_window} tokens."
            return error(400, f"{limit} However, you requested {wanted} tokens.")
        return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(
        self, answer: Callable[[str, dict[str, str], bytes, int], Scripted], pages: dict[str, Any]
    ) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.pages = answer, pages
        self.connections: set[socket.socket] = set()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = 64 * 1024
    server: _Server  # pyright: ignore[reportIncompatibleVariableOverride]

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()

    def finish(self) -> None:
        self.server.connections.discard(self.connection)
        with suppress(OSError):
            super().finish()

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        self._send_page(None)

    def _send_page(self, body: object) -> None:
        page = self.server.pages.get(self.path.partition("?")[0])
        data = json.dumps(page(body) if callable(page) else page).encode()
        self.send_response(404 if page is None else 200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def do_POST(self) -> None:
        size = int(self.headers.get("Content-Length", 0))
        if len(data := self.rfile.read(size)) < size:
            raise ConnectionAbortedError
        if self.path in self.server.pages:
            self._send_page(json.loads(data))
            return
        headers = {name.lower(): text for name, text in self.headers.items()}
        reply = self.server.answer(self.path, headers, data, self.client_address[1])
        self.close_connection = reply.hangs_up
        if reply.hangs_up and not reply.parts:
            return
        self.send_response(reply.status)
        for name, value in {**reply.headers, "Transfer-Encoding": "chunked"}.items():
            self.send_header(name, value)
        self.end_headers()
        for part in reply.parts:
            self._play(part)
        if not reply.hangs_up:
            self.wfile.write(b"0\r\n\r\n")

    def _play(self, part: dict[str, Any] | bytes | Gate | float) -> None:
        match part:
            case dict():
                self._play(b"data: %b\n\n" % json.dumps(part).encode())
            case bytes():
                self.wfile.write(b"%x\r\n%b\r\n" % (len(part), part) if part else b"")
            case Gate():
                self.wfile.flush()
                self._hold(part)
            case _:
                self.wfile.flush()
                time.sleep(part)

    def _hold(self, gate: Gate) -> None:
        gate.reached.set()
        # A client sends nothing while it waits, so a readable socket is a closed one.
        watch = select.poll()
        watch.register(self.connection, select.POLLIN)
        while not gate.released.wait(0.05):
            if watch.poll(0):
                gate.abandoned.set()
                raise ConnectionAbortedError
