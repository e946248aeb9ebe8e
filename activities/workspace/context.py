"""What a tool is given, and the points at which plugins take part in running one."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import JsonValue

from ...core.activity_types import RunTool
from ...core.approval import APPROVED, REFUSED
from ...core.errors import SetupError
from ...core.extension import Hook, Mark, marking
from ...core.json_values import as_object
from ...core.masks import Mask
from ...core.stream import Frame
from ...core.tools import ToolSpec
from ..context import Context
from .base import Workspace
from .folders import SessionFolder
from .ledger import LedgerEntry
from .masking import MaskingWorkspace, current_mask

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

TOOL_BODY = Hook("tools/body", "waterfall", "activity")
"""`async def listener(ctx: ToolContext, next) -> ToolOutput`, around a tool that runs in an activity."""
WORKSPACE = Hook("workspace/open", "waterfall", "activity")
"""`async def listener(ctx: ToolContext, next) -> Workspace`, around the provider's workspace."""
LOCATE = Hook("workspace/locate", "waterfall", "activity")
"""`async def listener(services, request: Locate, next) -> Located`. A new session has no plugins
yet, so every installed plugin's listener is called."""

MAX_STREAMED_CHARS = 1024 * 1024


class ProvidesWorkspace(Mark):
    """The mark that `provides_workspace` puts on a function."""


class DynamicTools(Mark):
    pass


class Resumable(Mark):
    pass


class Unmasks(Mark):
    pass


def unmasks(function: F) -> F:
    """Let a tool's arguments hold placeholders, which it passes through `Mask.restored`."""
    return marking(Unmasks())(function)


def provides_workspace(function: F) -> F:
    """Make `async def f(ctx) -> Workspace` a source of workspaces. A session uses its last such plugin."""
    return marking(ProvidesWorkspace())(function)


def dynamic_tools(function: F) -> F:
    """Make `async def f(ctx, name, arguments)` the body of the tools that a plugin registers at run time."""
    return marking(DynamicTools())(function)


def resumable(function: F) -> F:
    """Promise that a tool picks up its own work, so that after a crash it is simply called again.

    Its effects must hang on `ctx.workspace.start(ctx.key, ...)` or on `ctx.ledger.intend`. After a
    cancel it is called once more, with that command stopped, no new intent possible and
    `ctx.cancelled` set, to say how it ended.
    """
    return marking(Resumable())(function)


@dataclass
class Call:
    """One attempt at a tool call. A plugin's own activity has no request."""

    name: str
    request: RunTool | None = None
    arguments: JsonValue = None
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    runs_on: bool = False
    """Its body cannot be resumed, so it goes on to its result even when the attempt is given up."""
    streamed: int = 0
    tail: str = ""
    unshown: bytes = b""
    """The end of the live output, while it could be the start of a secret."""
    mask: Mask | None = None


@dataclass(frozen=True)
class ToolContext(Context):
    """What a tool or an effect gets: the session, its workspace, and the call at hand."""

    call: Call
    opened: Workspace | None = None

    @property
    def workspace(self) -> Workspace:
        if self.opened is None:
            raise SetupError(f'{self.call.name} has no workspace here; that needs place="workspace"')
        return self.opened

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def spec(self) -> ToolSpec | None:
        """The tool as the session logged it. None for an effect, or a tool registered at run time."""
        return next((spec for spec in self.session.composition.tools if spec.name == self.name), None)

    @property
    def only_watches(self) -> bool:
        """The call is a wait that runs no command, so what changes meanwhile is not its work."""
        spec = self.spec
        return bool(spec and spec.waits and not as_object(self.call.arguments).get(spec.runs or ""))

    @property
    def key(self) -> str:
        """The same for every attempt of this call, and for no other: an idempotency key."""
        return self._request.key

    @property
    def call_id(self) -> str:
        return self._request.call_id

    @property
    def grants(self) -> dict[str, JsonValue]:
        """What hooks allowed for this call alone, by plugin."""
        return (self.call.request and self.call.request.grants) or {}

    @property
    def approved(self) -> set[str]:
        """The grants that a person gave this call after it raised `NeedsApproval`."""
        given = self.grants.get(APPROVED)
        return set(map(str, given)) if isinstance(given, list) else set()

    @property
    def refused(self) -> dict[str, str]:
        """The grants that a person denied this call when it was `underway`, each with what they said."""
        given = self.grants.get(REFUSED)
        return {grant: str(said) for grant, said in given.items()} if isinstance(given, dict) else {}

    @property
    def nested(self) -> bool:
        """A program made the call, and gets the result's `value`."""
        return bool(self.call.request and self.call.request.nested)

    @property
    def cancelled(self) -> bool:
        """The call was cancelled or ran out of time. A tool that is not `async` should check this."""
        return self.call.stopping.is_set()

    @property
    def folder(self) -> SessionFolder:
        """What the session keeps on this host, outside the log."""
        return SessionFolder.of(self.session.session.id)

    @property
    def ledger(self) -> LedgerEntry:
        return LedgerEntry(self.folder, self.key)

    async def mask(self, *, fresh: bool = False) -> Mask:
        """Every result passes through it. A tool needs it only to mask text before cutting it."""
        if self.call.mask is None or fresh:
            options, cwd = self.session.options, self.session.session.cwd
            root = Path(cwd) if cwd and (self.opened or not options.workspace) else None
            self.call.mask = await asyncio.to_thread(
                current_mask, self.services.settings, options, root, self.folder
            )
        return self.call.mask

    async def show(self, text: str) -> None:
        """Stream output to whoever watches. It is not logged, and the model does not see it."""
        call, session = self.call, self.session
        if text and (mask := await self.mask()):
            data = call.unshown + text.encode(errors="replace")
            ready = len(data) - mask.unfinished(data)
            text, call.unshown = mask.data(data[:ready]).decode(errors="replace"), data[ready:]
        call.tail = (call.tail + text)[-200:]
        if text and call.request and call.streamed < MAX_STREAMED_CHARS:
            where = {"stream": self.key, "call_id": self.call_id, "turn": session.turn, "step": session.step}
            frame = Frame(kind="output", text=text, offset=call.streamed, **where)
            call.streamed += len(text)
            await self.store.publish(session.session.id, [frame])

    async def through(self, point: Hook, innermost: Callable[[], Awaitable[T]]) -> T:
        """Run a waterfall whose listeners take their own context and `next`."""
        chain = list(self.listeners(point))

        def run(index: int) -> Awaitable[T]:
            if index == len(chain):
                return innermost()
            entry, listener = chain[index]
            return listener(replace(self, entry=entry), lambda: run(index + 1))

        return await run(0)

    async def with_workspace(self) -> Self:
        if not (providers := self.marked(ProvidesWorkspace)):
            raise SetupError("this session has no workspace provider: add the plugin `local` to its preset")
        entry, _, provide = providers[-1]
        opened = await self.through(WORKSPACE, lambda: provide(replace(self, entry=entry)))
        return replace(self, opened=MaskingWorkspace(opened, replace(self, opened=opened).mask))

    @property
    def _request(self) -> RunTool:
        if self.call.request is None:
            raise SetupError(f"{self.call.name} is not a tool call, so it has no key")
        return self.call.request
