"""A tool that an agent has, and one call of it, as hooks and workflow tools see them."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from pydantic import JsonValue

from ..core.extension import CallContext, Classifier
from ..core.messages import ToolCall
from ..core.requests import ToolSchema
from ..core.tools import ToolSpec, parse_arguments, summarize_call
from .continuation import Continuation
from .driver import Driver
from .guard import invoke_now
from .scope import Scope


class _Continuing(Protocol):
    """What a call needs of its agent."""

    driver: Driver
    continuation: Continuation


class Call(CallContext):
    """One tool call, as hooks and workflow tools see it."""

    def __init__(
        self, agent: _Continuing, key: str, block: ToolCall, *, parent: "Call | None" = None
    ) -> None:
        self.key = key
        """Unique, and steady across retries and runs. Derive the ids of what the call creates from it."""
        self.block = block
        self.parent = parent
        """The call of the program that made this one."""
        self.scope = Scope()
        """Cancelled with the turn, or when the call's time is up."""
        self.tool: Offered | None = None
        self.timeout_ms: int | None = None
        """A `tools/execute` listener may set a deadline here."""
        self.grants: dict[str, JsonValue] = {}
        """What hooks allow this call alone, by plugin. The activity receives it."""
        self.resumed = False
        """An earlier run was at this stage of the call when it continued as new."""
        self.executing = False
        self.alone = False
        """Nothing else of the step is in flight, so the run may continue as new in the middle of it."""
        self.held_ms: int | None = None  # How long its result was ready, and waited for other calls.
        self._agent = agent

    @property
    def name(self) -> str:
        return self.block.name

    @property
    def id(self) -> str:
        return self.block.id

    @property
    def arguments(self) -> JsonValue:
        """A fresh copy each time, so no hook can alter them. Past 256 KiB, long strings are cut here."""
        return parse_arguments(self.block.arguments)

    @property
    def summary(self) -> str:
        return summarize_call(self.name, self.arguments, self.tool.spec.summary if self.tool else None)

    async def checkpoint(self) -> None:
        """Let the run continue as new here if that is due.

        The next run starts this stage of the call again, with `resumed` set: the body, or the hooks
        before it. So whatever must not be repeated has to be in folded state by now.
        """
        if self.alone:
            progress = self._agent.driver.progress
            progress.executing, progress.grants = self.executing, self.grants
            await self._agent.continuation.checkpoint()

    async def wait(self, condition: Callable[[], object]) -> None:
        """Wait for as long as it takes, with a checkpoint whenever one is due. Raises `Cancelled`."""
        while True:
            await self.scope.wait(lambda: condition() or (self.alone and self._agent.continuation.possible))
            if condition():
                return
            await self.checkpoint()


@dataclass(frozen=True)
class Offered:
    """A tool that an agent has, as `agent.tools.add` takes it."""

    spec: ToolSpec
    body: Callable[[Call], Awaitable[object]] | None = None
    """For a tool that runs in the workflow. Any other runs as the activity of its name."""
    classify: Classifier | None = None

    @cached_property
    def schema(self) -> ToolSchema:
        return self.spec.for_model()

    def is_parallel(self, call: Call) -> bool:
        if self.classify is None:
            return self.spec.mode == "parallel"
        try:
            return invoke_now(self.classify, call.arguments) is True
        except Exception:
            return False
