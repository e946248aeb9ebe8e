"""Applying signals, in the order they came. One that cannot be applied is logged with the reason."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, NoReturn

from pydantic import TypeAdapter
from temporalio import workflow

from ..core.activity_types import Signal
from ..core.errors import PerdureError
from ..core.events import SignalRejected
from ..core.logs import warn
from ..core.records import explain, shorten
from .driver import Driver
from .guard import invoke_now
from .hooks import Undo, register
from .inbox import DuplicateMessage
from .log import Log


@cache
def reader_of(kind: Any) -> TypeAdapter[Any]:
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

    def open(self, log: Log, driver: Driver, earlier: Iterable[Signal]) -> None:
        """Apply what earlier runs left unapplied, and then this run's own."""
        self._log, self._driver = log, driver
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
        return bool(self._waiting) and not (self._paused or self._driver.disposed or self._log.behind)

    def _drain(self) -> None:
        while self._can_apply():
            self.applied += 1
            self._apply(self._waiting.popleft())

    def _apply(self, signal: Signal) -> None:
        try:
            handlers = [(kind, handler) for name, kind, handler in self._handlers if name == signal.name]
            if not handlers:
                known = ", ".join(sorted({name for name, _, _ in self._handlers}))
                raise PerdureError(f"there is no such signal. The signals are: {known}")
            if signal.problem:
                raise PerdureError(signal.problem)
            for kind, handler in handlers:
                invoke_now(handler, reader_of(kind).validate_python(signal.argument))
        except DuplicateMessage:
            pass
        except Exception as error:
            _reject(self._log, signal, error)


def _reject(log: Log, signal: Signal, error: Exception) -> None:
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
        log.emit(rejected)
    except Exception:
        warn(
            "a rejected signal could not be logged",
            session=log.state.session.id,
            signal=rejected.signal,
            exc_info=True,
        )
