"""Applying signals, in the order they came. One that cannot be applied is logged with the reason."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

from pydantic import TypeAdapter
from temporalio import workflow

from ..core import wire
from ..core.activity_types import Signal
from ..core.errors import PerdureError
from ..core.events import Answer, SessionConfigured, SignalRejected, Target
from ..core.logs import warn
from ..core.options import Adjustable
from ..core.records import explain, shorten
from .guard import invoke_now
from .hooks import Undo, register
from .inbox import DuplicateMessage

if TYPE_CHECKING:
    from .agent import Agent


@cache
def _reader(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class Signals:
    """Holds signals back until the session is loaded, while the log is behind, and while a run is ending."""

    def __init__(self) -> None:
        self.applied = 0
        """How many signals of this run's own history have been applied. Below 0, inherited ones remain."""
        self.passive = {"close", "cancel"}
        """The signals that are no reason to resume a session that is closing."""
        self._waiting: deque[Signal] = deque()
        self._handlers: list[tuple[str, Any, Callable[[Any], object]]] = []
        self._agent: Agent | None = None
        self._paused = True

    @property
    def waiting(self) -> tuple[Signal, ...]:
        return tuple(self._waiting)

    @property
    def want_more(self) -> bool:
        """Whether a signal is waiting that a closing session should be resumed for."""
        return any(signal.name not in self.passive for signal in self._waiting)

    def on(self, name: str, kind: Any, handler: Callable[[Any], object]) -> Undo:
        """Handle a signal, whose argument is validated as `kind` first."""
        return register(self._handlers, (name, kind, handler))

    def receive(self, signal: Signal) -> None:
        self._waiting.append(signal)
        self._drain()

    def open(self, agent: "Agent", earlier: Iterable[Signal]) -> None:
        """Apply what earlier runs left unapplied, and then this run's own."""
        self._agent = agent
        for name, (kind, handler) in VERBS.items():
            self.on(name, kind, partial(handler, agent))
        inherited = list(earlier)
        self._waiting.extendleft(reversed(inherited))
        self.applied = -len(inherited)
        self.resume()

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._drain()

    async def work_off_backlog(self) -> NoReturn:
        """Thousands can pile up while no worker runs, and the SDK gives the workflow 2 s at a stretch."""
        while True:
            await workflow.wait_condition(self._can_apply)
            self._drain()

    def _can_apply(self) -> bool:
        agent = self._agent
        return bool(
            agent and self._waiting and not (self._paused or agent.driver.disposed or agent.log.behind)
        )

    def _drain(self) -> None:
        while self._agent and self._can_apply():
            self.applied += 1
            self._apply(self._agent, self._waiting.popleft())

    def _apply(self, agent: "Agent", signal: Signal) -> None:
        try:
            handlers = [(kind, handler) for name, kind, handler in self._handlers if name == signal.name]
            if not handlers:
                known = ", ".join(sorted({name for name, _, _ in self._handlers}))
                raise PerdureError(f"there is no such signal. The signals are: {known}")
            if signal.problem:
                raise PerdureError(signal.problem)
            for kind, handler in handlers:
                invoke_now(handler, _reader(kind).validate_python(signal.argument))
        except DuplicateMessage:
            pass
        except Exception as error:
            _reject(agent, signal, error)


def _reject(agent: "Agent", signal: Signal, error: Exception) -> None:
    named = signal.argument
    if isinstance(named, dict) and signal.name == "send":
        named = named.get("message")
    id = named.get("id") if isinstance(named, dict) else None
    rejected = SignalRejected(
        signal=shorten(signal.name, 200),
        reason=explain(error),
        message_id=shorten(id, 200) if isinstance(id, str) else None,
    )
    try:
        agent.log.emit(rejected)
    except Exception:
        warn("a rejected signal could not be logged", session=agent.id, signal=rejected.signal, exc_info=True)


def _verb(target: Target, *, wakeup: bool) -> Callable[["Agent", wire.Prompt], object]:
    return lambda agent, prompt: agent.send(prompt.to_message(), target, wakeup=wakeup)


def _send(agent: "Agent", send: wire.Send) -> None:
    agent.send(send.message.to_message(), send.target, wakeup=send.wakeup)


def _replace(agent: "Agent", change: wire.ReplaceQueued) -> None:
    _require_queued(agent, change.id)
    if change.message:
        agent.inbox.replace(change.id, change.message.to_message())
    if change.target:
        agent.inbox.move((change.message and change.message.id) or change.id, change.target)
        agent.driver.wake()


def _remove(agent: "Agent", queued: wire.RemoveQueued) -> None:
    _require_queued(agent, queued.id)
    agent.inbox.remove(queued.id)


def _require_queued(agent: "Agent", id: str) -> None:
    if not agent.inbox.find(id):
        raise PerdureError(f"the message {id!r} is no longer queued")


def _configure(agent: "Agent", changes: Adjustable) -> None:
    if (options := agent.state.options.adjusted(changes)) != agent.state.options:
        agent.log.emit(SessionConfigured(options=options))


def _relocate(agent: "Agent", place: wire.Relocate) -> None:
    agent.commands.run(wire.Command(name="relocate", args=place.cwd))


VERBS: dict[str, tuple[Any, Callable[["Agent", Any], object]]] = {
    "followup": (wire.PromptLike, _verb("next-turn", wakeup=True)),
    "steer": (wire.PromptLike, _verb("next-step", wakeup=True)),
    "inject": (wire.PromptLike, _verb("next-step", wakeup=False)),
    "send": (wire.Send, _send),
    "cancel": (wire.CancelLike | None, lambda agent, request: agent.driver.cancel(request or wire.Cancel())),
    "replace": (wire.ReplaceQueued, _replace),
    "remove": (wire.RemoveLike, _remove),
    "answer": (Answer | str, lambda agent, answer: agent.people.answer(answer)),
    "command": (wire.CommandLike, lambda agent, command: agent.commands.run(command)),
    "compact": (Any, lambda agent, _: agent.commands.run(wire.Command(name="compact"))),
    "relocate": (wire.RelocateLike, _relocate),
    "configure": (Adjustable, _configure),
    "close": (Any, lambda agent, _: agent.driver.dispose()),
}


def prepare_readers() -> None:
    """Build the validators ahead of time, outside any workflow task."""
    for kind, _ in VERBS.values():
        _reader(kind)
