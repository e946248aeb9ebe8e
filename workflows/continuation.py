"""Continue-as-new: when it is due, and handing the session to the next run."""

from typing import NoReturn

from temporalio import workflow

from ..core.activity_types import HAND_OVER, Nothing, Signal
from ..core.options import HistoryLimits
from ..core.records import Record
from ..core.segments import Head
from .activities import Activities
from .driver import Driver, Progress
from .log import Log, now_ms
from .signals import Signals
from .tasks import Tasks

_MAX_CARRY_BYTES = 1_800_000
"""Under Temporal's limit of 2 MB for a payload."""
_MAX_EVENTS = 9000
"""For signals that log nothing, and so never lead to an append. The server allows a run 10,000 signals."""
_MAX_SNAPSHOT_BYTES = 4_000_000
"""Compressing more would take too long for a workflow task."""


class Carry(Record):
    head: Head
    snapshot: str | None = None
    """Packed, since both the run that ends and the one that starts record it."""
    progress: Progress | None = None
    """None at rest."""
    signals: tuple[Signal, ...] = ()
    """Those that arrived during the hand-over."""
    once: bool = False
    first_turn: int = 0


class Continued(Record):
    """The input of a run that continues another."""

    continued: Carry


class Continuation:
    def __init__(
        self,
        log: Log,
        driver: Driver,
        tasks: Tasks,
        signals: Signals,
        activities: Activities,
        *,
        once: bool,
        first_turn: int,
    ) -> None:
        self.next_input: Continued | None = None
        """Set when the run should continue now, in this very workflow task."""
        self._log = log
        self._driver = driver
        self._tasks = tasks
        self._signals = signals
        self._activities = activities
        self._once, self._first_turn = once, first_turn
        self._handing_over = False
        self._idle_at: int | None = None

    @property
    def possible(self) -> bool:
        """Whether continuing is due, and nothing stands in its way."""
        due = (
            self._log.crowded
            or self._idle_at == self._log.state.next_seq
            or workflow.info().get_current_history_length() > _MAX_EVENTS
        )
        return due and not self._handing_over and self._unhindered()

    async def checkpoint(self) -> None:
        """Continue as new if possible, in which case this never returns.

        Signals are held back meanwhile and carried over, so a stream of them cannot keep the log
        from settling. The run ends on an activity's result, because a workflow task that both runs
        a local activity and continues is failed by every signal that arrives during it.
        """
        while self._handing_over:
            # A turn that starts during a hand-over at rest must claim nothing until that is decided.
            await workflow.wait_condition(lambda: not self._handing_over)
        if not self.possible:
            return
        self._handing_over = True
        await self._log.flush()
        self._signals.pause()
        phase, head = self._driver.phase, await self._log.flush()
        await self._activities.run(HAND_OVER, Nothing(), summary="continuing as new")
        settled = self._log.state.next_seq == head.seq + 1 and self._driver.phase == phase
        if settled and self._unhindered() and not self._activities.local_running:
            self.next_input = self._pack(head)
            if self.next_input:
                await workflow.wait_condition(lambda: False)
        self._handing_over = False
        self._signals.resume()

    async def notice_idleness(self) -> NoReturn:
        """Make a run due after a quiet hour, so that a resting agent has no history to replay."""
        state = self._log.state
        limit_ms = (state.options.history or HistoryLimits()).idle_seconds * 1000
        seen = state.next_seq if self._log.durable else -1
        while True:
            await workflow.wait_condition(lambda seen=seen: state.next_seq != seen)
            while seen != state.next_seq:
                seen = state.next_seq
                remaining_ms = max(state.last_time + limit_ms - now_ms(), 1000)
                await workflow.sleep(remaining_ms / 1000, summary="idle check")
            self._idle_at = seen

    def _unhindered(self) -> bool:
        driver = self._driver
        ending = driver.disposed or workflow.cancellation_reason() is not None
        return not (self._tasks.holds or ending or driver.winding_down)

    def _pack(self, head: Head) -> Continued | None:
        carry = Carry(
            head=head,
            snapshot=None if self._log.differed else self._log.fold.snapshot().pack(_MAX_SNAPSHOT_BYTES),
            progress=self._driver.progress if self._driver.phase == "running" else None,
            signals=self._signals.waiting,
            once=self._once,
            first_turn=self._first_turn,
        )
        for candidate in (carry, carry.replace(snapshot=None)):
            if len(candidate.to_json()) < _MAX_CARRY_BYTES:
                return Continued(continued=candidate)
        return None
