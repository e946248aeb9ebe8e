"""A worker's running servers. Each serves one session, since each session has a sandbox of its own."""

import asyncio
import time
from collections.abc import AsyncGenerator, Generator
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from ....plugin import SetupError, ToolContext, ToolError, Workspace, note
from ...sandbox.records import CONFINED
from ..records import Config, WorkerConfig
from .catalogue import Choice, found_for, known_for, search_path_of
from .connection import UNAVAILABLE
from .documents import Document
from .project import Snapshot, snapshot
from .server import LanguageServer

REST_SECONDS = 300
"""How long edits leave a server alone that could not start, or that keeps ending."""
MAX_DEATHS = 3
_KEYS = "language servers"


class NoServer(ToolError):
    code = UNAVAILABLE


@dataclass
class Seat:
    """What a worker knows of one session's use of one server."""

    server: LanguageServer | None = None
    premises: object = None
    deaths: int = 0
    rests_until: float = 0
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    @property
    def running(self) -> LanguageServer | None:
        return self.server if self.server and self.server.connection.problem is None else None

    @contextmanager
    def using(self, server: LanguageServer) -> Generator[None]:
        server.in_use = True
        try:
            yield
        finally:
            server.in_use, server.used_at = False, time.monotonic()
            self.deaths = 0 if self.running else self.deaths + 1
            hopeless = self.deaths >= (MAX_DEATHS if server.ready else 1)
            self.rests_until = server.used_at + REST_SECONDS if hopeless else 0


_seats: dict[tuple[str, str], Seat] = {}


@asynccontextmanager
async def serving(ctx: ToolContext, document: Document, *, insist: bool) -> AsyncGenerator[LanguageServer]:
    """A server that knows the project as it is now, for the block alone. `insist` wakes one that rests."""
    session, problems = ctx.session.session.id, list[str]()
    if not (choices := found_for(ctx, document.path)):
        raise NoServer(_what_is_missing(ctx.config(Config), document.path))
    workspace = await _workspace_for_servers(ctx)
    seats = [(_seats.setdefault((session, choice.name), Seat()), choice) for choice in choices]
    for seat, choice in sorted(seats, key=lambda pair: pair[0].running is None):
        async with seat.lock:
            if not insist and time.monotonic() < seat.rests_until:
                continue
            server, now = await _server_in(ctx, workspace, seat, choice)
            with seat.using(server):
                if not await server.starts():
                    note("a language server did not start", server=choice.name)
                    problems.append(f"{choice.name} {server.connection.problem}")
                    continue
                server.show([document])
                server.learn(now)
                yield server
                return
    raise NoServer("\n".join(problems))


async def stop_all(ctx: ToolContext) -> None:
    """Also those that another worker of this machine has started for the session."""
    seats = [_seats.pop(key) for key in [*_seats] if key[0] == ctx.session.session.id]
    await asyncio.gather(*(seat.server.stop() for seat in seats if seat.server))
    processes = map(ctx.workspace.process, (ctx.folder.recall(_KEYS) or "").split())
    await asyncio.gather(*[process.discard() for process in processes if await process.started()])


async def _server_in(
    ctx: ToolContext, workspace: Workspace, seat: Seat, choice: Choice
) -> tuple[LanguageServer, Snapshot]:
    now = await snapshot(workspace, choice.server.languages)
    # A server keeps the sandbox that it started in, and does not notice new packages.
    premises = (choice, workspace.root, workspace.confinement, now.packages)
    if (server := seat.running) and seat.premises == premises:
        return server, now
    if server:
        await server.stop()
    _forget_ended()
    _make_room(ctx.services.settings.section(ctx.entry.plugin, WorkerConfig).max_running)
    server = LanguageServer(choice, workspace, search_path_of(ctx), ctx.config(Config).idle_seconds)
    seat.server, seat.premises = server, premises
    ctx.folder.remember(_KEYS, " ".join([*(ctx.folder.recall(_KEYS) or "").split()[-31:], server.key]))
    return server, now


async def _workspace_for_servers(ctx: ToolContext) -> Workspace:
    """A server runs a repository's code unasked, and runs on. So it gets no full access and no grant."""
    workspace, unconfined = ctx.workspace, ctx.config(Config).unconfined
    with suppress(SetupError):  # The machine has no sandbox.
        if ctx.call.request and (ctx.grants or not (unconfined or workspace.confinement)):
            sandboxes = (entry.id for entry in ctx.session.composition.entries if entry.plugin == "sandbox")
            grants = None if unconfined else dict.fromkeys(sandboxes, CONFINED)
            call = replace(ctx.call, request=ctx.call.request.replace(grants=grants))
            workspace = (await replace(ctx, call=call, opened=None).with_workspace()).workspace
        if unconfined or workspace.confinement:
            return workspace
    raise NoServer(
        "language servers run only in a sandbox, and there is none here. The user can set "
        "unconfined = true in the config of language_servers. Use grep."
    )


def _forget_ended() -> None:
    """A session need never close, so what is known of servers that ended long ago is dropped."""
    long_ago = time.monotonic() - REST_SECONDS
    for key, seat in [*_seats.items()]:
        ended = seat.server and not seat.running and seat.server.used_at < long_ago
        if ended and not any(other.lock.locked() for (one, _), other in _seats.items() if one == key[0]):
            del _seats[key]


def _make_room(most: int) -> None:
    running = [server for seat in _seats.values() if (server := seat.running)]
    if len(running) >= most:
        if not (idle := [server for server in running if not server.in_use]):
            raise ToolError(f"this worker's {most} language servers are all busy.", code=UNAVAILABLE)
        min(idle, key=lambda server: server.used_at).connection.close()


def _what_is_missing(config: Config, file: Path) -> str:
    if names := [choice.name for choice in known_for(config, file)]:
        return f"no language server for {file.suffix} files is installed: {' or '.join(names)}. Use grep."
    return f"no language server is configured for files like {file.name}. Use grep."
