"""The workflow's hooks: their names, what listeners get and may answer, and how they are run."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, TypeVar

from ..core.errors import Failure
from ..core.extension import Hook
from ..core.logs import warn
from ..core.messages import Content, Message
from ..core.requests import RetryPolicy
from .guard import invoke, invoke_now

T = TypeVar("T")
Next = Callable[[], Awaitable[T]]
"""A waterfall listener's last argument: the rest of the chain."""
Undo = Callable[[], None]
"""Takes a registration back."""

CREATED = Hook("agent/created", "serial")
"""`(source: "startup" | "resume")`, before any input is claimed."""
PRE_STEP = Hook("agent/pre-step", "waterfall")
"""`(step: PreStep, next) -> Enter | Reject`"""
REQUEST = Hook("agent/request", "waterfall")
"""`(step: Step, next) -> CallConfig`"""
REQUEST_ERROR = Hook("agent/request-error", "waterfall")
"""`(error: RequestError, next) -> "retry" | None`"""
TURN_STARTING = Hook("agent/turn-starting", "serial")
"""`(turn: int)`, before the turn claims input and its first prompt and tools are assembled."""
TURN_STOPPING = Hook("agent/turn-stopping", "serial")
"""`(turn: int)`. Steer the agent to keep the turn going."""
STATUS = Hook("agent/status", "emit")
"""`(status: "idle" | "running")`"""
INSERTED = Hook("agent/inbox/inserted", "emit")
"""`(message: Message)`"""
CLAIMED = Hook("agent/inbox/claimed", "emit")
"""`(message: Message, turn: int)`"""
DISCARDED = Hook("agent/inbox/discarded", "emit")
"""`(message: Message)`"""
ERROR = Hook("agent/error", "emit")
"""`(step: Step, error: Exception)`"""
DISPOSED = Hook("agent/disposed", "emit")
"""`(agent: Agent)`"""

PRE_EXECUTE = Hook("tools/pre-execute", "waterfall")
"""`(call: Call, next) -> Allow | Deny | Ask`"""
APPROVAL = Hook("tools/approval", "waterfall")
"""`(call: Call, ask: Ask, next) -> Approval`"""
GUARD = Hook("tools/guard", "veto")
"""`(call: Call)`. Raise `ToolError` to deny a call that was allowed."""
EXECUTE = Hook("tools/execute", "waterfall")
"""`(call: Call, next) -> ToolOutput`"""
POST_EXECUTE = Hook("tools/post-execute", "waterfall")
"""`(call: Call, output: ToolOutput, next) -> Accept | Block`"""
RESULT = Hook("tools/result", "emit")
"""`(call: Call, output: ToolOutput)`"""

CHECK_EVENT = Hook("log/check", "veto")
"""`(event: Event)`. Raise to keep it out of the log."""
EVENT = Hook("log/event", "emit")
"""`(event: Event)`, once it is applied. To act on it, start a task with `agent.spawn`."""


@dataclass(frozen=True)
class Step:
    turn: int
    step: int


@dataclass(frozen=True)
class Enter:
    """Run the step with these messages."""

    messages: tuple[Message, ...]
    starts_request_series: bool = False


@dataclass(frozen=True)
class Reject:
    """End the turn without running the step."""

    reason: str | None = None
    code: str | None = None


Decision = Enter | Reject
"""Whether a step runs, and with which messages."""


@dataclass(frozen=True)
class PreStep(Step):
    """A step that is about to run."""

    messages: tuple[Message, ...]
    """What was claimed from the inbox."""
    owed: bool
    """The model called tools, so this step runs even with no messages."""

    def add(self, decision: Decision, *messages: Message) -> Decision:
        """Add context to a step that will run anyway, without ever causing one."""
        if isinstance(decision, Enter) and (decision.messages or self.owed):
            return replace(decision, messages=(*decision.messages, *messages))
        return decision


@dataclass(frozen=True)
class RequestError(Step):
    provider: str
    failure: Failure
    policy: RetryPolicy


@dataclass(frozen=True)
class Allow:
    """Let a call run."""


@dataclass(frozen=True)
class Deny:
    """Refuse a call, and tell the model why."""

    reason: str


@dataclass(frozen=True)
class Ask:
    """Let a call run only if a person approves."""

    reason: str | None = None
    grant: str = ""
    """What an answer for the whole session allows. By default, this tool for this reason."""


Approval = Literal["allowed-once", "rejected", "cancelled", "unavailable"]

UNCHANGED: Any = object()


@dataclass(frozen=True)
class Accept:
    """Accept a result, with either its content or its value replaced if given."""

    content: tuple[Content, ...] | None = None
    value: Any = UNCHANGED
    contexts: tuple[Message, ...] = ()


@dataclass(frozen=True)
class Block:
    """Turn a result into an error."""

    feedback: str
    contexts: tuple[Message, ...] = ()


def register(items: list[T], item: T) -> Undo:
    def undo() -> None:
        items[:] = [other for other in items if other is not item]

    items.append(item)
    return undo


class Hooks:
    """One agent's listeners."""

    def __init__(self) -> None:
        self._listeners: dict[Hook, list[Callable[..., Any]]] = {}

    def on(self, hook: Hook, listener: Callable[..., Any]) -> Undo:
        return register(self._listeners.setdefault(hook, []), listener)

    def emit(self, hook: Hook, *arguments: Any) -> None:
        for listener in self._of(hook):
            try:
                invoke_now(listener, *arguments)
            except Exception:
                warn("a listener failed", hook=hook.name, exc_info=True)

    def veto(self, hook: Hook, *arguments: Any) -> None:
        for listener in self._of(hook):
            invoke_now(listener, *arguments)

    async def serial(self, hook: Hook, *arguments: Any, despite: tuple[type[Exception], ...] = ()) -> None:
        """An exception in `despite` ends only the listener that raised it."""
        for listener in self._of(hook):
            with suppress(*despite):
                await invoke(listener, *arguments)

    async def waterfall(self, hook: Hook, *arguments: Any, default: Callable[[], T | Awaitable[T]]) -> T:
        listeners = self._of(hook)

        async def run_from(index: int) -> T:
            if index == len(listeners):
                return await invoke(default)
            return await invoke(listeners[index], *arguments, lambda: run_from(index + 1))

        return await run_from(0)

    def _of(self, hook: Hook) -> tuple[Callable[..., Any], ...]:
        return tuple(self._listeners.get(hook, ()))
