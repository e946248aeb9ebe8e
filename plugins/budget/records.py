"""What a session has spent, and what is left of its budgets."""

from dataclasses import dataclass
from datetime import UTC, datetime

from ...plugin import Adjustable, Fold, Folded, Price, SessionState, ToolError
from ...plugin import events as ev

BUDGET = "BUDGET"
"""The code of a turn that a budget ended."""
TICK_MS = 60_000
MAX_GAP_MS = 90_000
"""A timed agent at work logs something every `TICK_MS`, so a longer gap is a sleeping or dead machine."""


class Tick(ev.Body, type="budget/tick"):
    """The agent is still at work."""


class Delegating(ev.Body, type="budget/delegating"):
    """Subagents of a timed agent have begun to work, or the last of them has ended."""

    active: bool
    awaiting: bool | None = None
    """The step waits for nothing but subagents, which only wait themselves."""


class Pausing(ev.Body):
    """The base of an event after which a step only waits, so that the time does not count as work."""

    until: int
    """When the wait ends at the latest, in milliseconds since the epoch."""


class Unpausing(ev.Body):
    """The base of an event that ends such a wait."""


def moment(ms: int) -> str:
    """The end of a wait, for people."""
    return f"{datetime.fromtimestamp(ms / 1000, UTC):%Y-%m-%d %H:%M:%S} UTC"


class Spending(Folded):
    worked_ms: int = 0
    """Time in turns up to the last event, less the waits, and while subagents work."""
    last_time: int = 0
    in_turn: bool = False
    delegating: bool = False
    awaiting: bool = False
    questions: list[str] = []
    paused: bool = False
    stopped: bool = False
    """A budget ended the last turn."""
    reconfigured: bool = False
    """The options have changed since then."""

    @property
    def working(self) -> bool:
        return self.delegating or (self.in_turn and not (self.questions or self.paused or self.awaiting))

    def worked_by(self, now_ms: int) -> int:
        gap = min(max(now_ms - self.last_time, 0), MAX_GAP_MS)
        return self.worked_ms + (gap if self.working else 0)

    def apply(self, event: ev.Event) -> None:
        self.worked_ms, self.last_time = self.worked_by(event.time), event.time
        match event.body:
            case ev.TurnStart():
                self.in_turn, self.stopped = True, False
            case ev.TurnEnd(reason=reason):
                self.in_turn, self.stopped, self.reconfigured = False, reason.code == BUDGET, False
            case Delegating(active=active, awaiting=awaiting):
                self.delegating, self.awaiting = active, bool(awaiting)
            case Pausing():
                self.paused = True
            case Unpausing() | ev.StepEnd():
                self.paused = False
            case ev.PersonAsked(id=id):
                self.questions.append(id)
            case ev.PersonAnswered(id=id):
                self.questions = [other for other in self.questions if other != id]
            case ev.SessionConfigured() | ev.SessionOpened():
                self.reconfigured = True
            case ev.EndSeed(inherited=True):
                self.worked_ms, self.stopped, self.delegating, self.awaiting = 0, False, False, False


@dataclass(frozen=True)
class Meter:
    name: str
    option: str
    spent: float | None
    """None when it is not known."""
    limit: float | None

    @property
    def left(self) -> float | None:
        return None if self.limit is None else self.limit - (self.spent or 0)

    @property
    def used_up(self) -> bool:
        return self.left is not None and self.left <= 0

    def __str__(self) -> str:
        spent = "unknown" if self.spent is None else self._amount(self.spent)
        return f"{self.name}: {spent}" + ("" if self.limit is None else f" of {self._amount(self.limit)}")

    def _amount(self, value: float) -> str:
        digits, unit = (1, " s") if self.option == "timeout" else (6, "")
        return f"{value:,.{digits}f}".rstrip("0").rstrip(".") + unit


def meters(state: SessionState, worked_ms: int, price: Price | None = None) -> tuple[Meter, ...]:
    """Once tokens were spent at an unknown price, all of them count at the model's present one."""
    options, price = state.options, price or (state.context.price if state.context else None)
    cost = price.of(state.usage) if state.cost is None and price else state.cost
    return (
        Meter("steps", "max_steps", state.steps, options.max_steps),
        Meter("tokens", "max_tokens", state.usage.total_tokens, options.max_tokens),
        Meter("cost", "max_cost", cost, options.max_cost),
        Meter("time", "timeout", worked_ms / 1000, options.timeout),
    )


def clock_of(fold: Fold) -> Spending:
    return next((state for state in fold.plugins.values() if isinstance(state, Spending)), Spending())


def why_stopped(meter: Meter) -> str:
    return f"the budget is used up ({meter})"


def remaining(fold: Fold) -> Adjustable:
    """What is left of each budget, for a subagent: `options.adjusted(remaining(fold))`.

    Raises `ToolError` if one of them is used up.
    """
    found = meters(fold.session, clock_of(fold).worked_ms)
    for meter in found:
        if meter.used_up:
            raise ToolError(why_stopped(meter), code=BUDGET)
    return Adjustable.model_validate({meter.option: meter.left for meter in found})
