import json
import threading
from contextlib import AsyncExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from perdure import worker
from perdure.core.config import Settings
from support.world import World, unique


@pytest.fixture
async def configured(temporal, services, model, tmp_path):
    """Makes a world whose worker has these settings."""
    async with AsyncExitStack() as stack:

        async def make(**settings):
            own, queue = worker.services_for(services.store, Settings(**settings)), unique("queue")
            await stack.enter_async_context(worker.running(temporal, own, task_queue=queue))
            return await stack.enter_async_context(World(temporal, own, queue, model, tmp_path / "work"))

        yield make


@pytest.fixture
def put(world, tmp_path, monkeypatch):
    """Write a file in a project that is a git repository."""
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (world.cwd / ".git").mkdir()
    written = []

    def put(name, content):
        path = world.cwd / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        written.append(path)
        return path

    yield put
    for path in written:
        path.unlink(missing_ok=True)


class Site(ThreadingHTTPServer):
    def __init__(self, address):
        super().__init__((address, 0), Page)
        self.requests, self.posts, self.connections = [], [], 0
        self.host = f"{address}:{self.server_port}"
        self.url = f"http://{self.host}/page"
        self.body = b"hello from the site"

    def verify_request(self, request, client_address):
        self.connections += 1
        return True


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        _, _, elsewhere = self.path.partition("?to=")
        self.send_response(302 if elsewhere else 200)
        if elsewhere:
            self.send_header("Location", elsewhere)
        self.end_headers()
        self.wfile.write(self.server.body)

    def do_POST(self):
        self.server.posts.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def sites():
    """Makes web servers on loopback that count who reaches them."""
    made = []

    def make(address="127.0.0.1"):
        made.append(Site(address))
        threading.Thread(target=made[-1].serve_forever, args=(0.02,), daemon=True).start()
        return made[-1]

    yield make
    for site in made:
        site.shutdown()
        site.server_close()
