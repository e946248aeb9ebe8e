"""The web front end's server. It holds no agent state, so stopping it stops nothing."""

import errno
import socket
from pathlib import Path
from urllib.parse import quote

import uvicorn
from pydantic import ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.responses import FileResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from ...core.errors import PerdureError, SetupError
from ...core.options import Options
from ...host.local.server import LOOPBACK
from ..agents import AgentClient
from ..login import Trial
from . import drafts, listing, request_view, review, trajectory
from .api import Api
from .guard import Guard
from .problems import answer_error
from .settings.api import SettingsApi
from .setup import Setup
from .terminals import Holds

DEFAULT_PORT = 3080
STATIC = Path(__file__).with_name("static")


def listen(port: int | None) -> socket.socket:
    """With no `port`, the default one, or any if that is taken."""
    try:
        return socket.create_server((LOOPBACK, DEFAULT_PORT if port is None else port))
    except OSError as error:
        if port is None and error.errno == errno.EADDRINUSE:
            return listen(0)
        raise SetupError(f"cannot listen on port {port or DEFAULT_PORT}: {error.strerror}") from None


def address(listener: socket.socket, token: str, session: str | None = None) -> str:
    """The token is in the fragment, which a browser never sends."""
    page = f"/s/{quote(session, safe='')}" if session else "/"
    return f"http://{LOOPBACK}:{listener.getsockname()[1]}/#{page}?token={token}"


def server(agents: AgentClient, token: str, defaults: Options, trial: Trial) -> uvicorn.Server:
    """Run it with `serve([listener])`. New sessions start from `defaults`."""
    config = uvicorn.Config(
        application(agents, token, defaults, trial),
        access_log=False,
        log_level="warning",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=2,
    )
    return uvicorn.Server(config)


def application(agents: AgentClient, token: str, defaults: Options, trial: Trial) -> ASGIApp:
    files = {f"/{path.name}": path for path in STATIC.iterdir()} | {"/": STATIC / "index.html"}
    routes = [
        *Api(agents, defaults).routes(),
        *drafts.routes(agents),
        *listing.routes(agents),
        *review.routes(agents),
        *request_view.routes(agents),
        *trajectory.routes(agents),
        *Holds(agents).routes(),
        *Setup(trial).routes(),
        *SettingsApi(trial).routes(),
        *(_file(url, path) for url, path in files.items()),
    ]
    handlers = dict.fromkeys((PerdureError, ValidationError, HTTPException), answer_error)
    guarded = Guard(Starlette(routes=routes, exception_handlers=handlers), token)

    async def by_raw_path(scope: Scope, receive: Receive, send: Send) -> None:
        await guarded({**scope, "path": scope["raw_path"].decode("latin-1")}, receive, send)

    return by_raw_path


def _file(url: str, path: Path) -> Route:
    return Route(url, lambda _: FileResponse(path))
