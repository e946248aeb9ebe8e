"""The session log as the workflow writes it: events apply at once and are stored in batches."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn

from temporalio import workflow

from ..core import blobs, surface
from ..core.activity_types import APPEND_LOG, Append, Appended
from ..core.events import Body, Event, Notice, Replace, SessionClosed, SurfaceBody, UserMessage
from ..core.fold import FOLD, Fold
from ..core.logs import warn
from ..core.messages import Message
from ..core.records import check_nesting
from ..core.segments import Head, Segment, Writer
from ..core.wire import Status
from . import hooks
from .activities import Activities, ActivityFailed
from .growth import Growth
from .scope import Scope

REPLAY = "replay"
"""The source of a notice that a replay gave other events than the log has."""
_MAX_EVENT_NESTING = 150
MAX_UNSTORED = 256
"""Whoever has more events than this to emit lets the store catch up, which also lets the workflow yield."""

Carrier = Callable[[Append], Awaitable[Appended]]
"""A local activity that stores a segment before its own work."""


def now_ms() -> int:
    """The workflow's time, in milliseconds since 1970."""
    return workflow.time_ns() // 1_000_000


def new_id() -> str:
    """A random id that is the same on every replay."""
    return f"{workflow.random().getrandbits(64):016x}"


class Log:
    def __init__(self, fold: Fold, head: Head | None, listeners: hooks.Hooks, activities: Activities) -> None:
        self.fold = fold
        self.state = fold.session
        self.head = head
        """The end of what is durable."""
        self.stalled: str | None = None
        self.crowded = False
        """The run's history has reached its limits, or should be replaced for another reason."""
        self.refolded = False
        """The run began from state that no longer fits the code, so each replay must fold the log."""
        self.differed = False
        """A replay gave other events than the log has, so the next run must not trust this one's state."""
        self._differs_at: int | None = None
        self._hooks = listeners
        self._activities = activities
        self._pending: list[Event] = []
        self._blobs: blobs.Blobs = {}
        self._carrier: Carrier | None = None
        self._appending = False
        self._growth = Growth()

    @property
    def durable(self) -> bool:
        return self._stored() == self.fold.session.next_seq

    @property
    def behind(self) -> bool:
        return self.fold.session.next_seq - self._stored() >= MAX_UNSTORED

    @property
    def needs_carrier(self) -> bool:
        """Events wait, and nothing is about to store them but the writer's next append."""
        return bool(self._pending) and not (self._appending or self._carrier)

    def emit(
        self,
        body: Body,
        *,
        replace: Replace | None = None,
        cites: tuple[int, ...] = (),
        time: int | None = None,
    ) -> Event:
        """Add an event, or raise and change nothing. A message joins the end of the surface by default."""
        state = self.fold.session
        op = replace or ("append" if isinstance(body, SurfaceBody | UserMessage) else None)
        event = Event.of(body, state.next_seq, now_ms() if time is None else time, op, cites)
        surface.check(state.nodes, event)
        # What cannot be written and read back must be refused now, while its author can hear of it.
        check_nesting(event.to_json(), _MAX_EVENT_NESTING)
        self._hooks.veto(hooks.CHECK_EVENT, event)
        self.fold.apply(event)
        self._pending.append(event)
        self._hooks.emit(hooks.EVENT, event)
        return event

    def fit(self, message: Message, limit: int = blobs.INLINE_BYTES) -> Message:
        """Give a message an id, and move its large content to blobs that are stored with the next events."""
        return blobs.offload(message.replace(id=message.id or new_id()), self._blobs, limit)

    async def flush(self, scope: Scope | None = None) -> Head:
        """Wait until everything emitted so far is durable, or raise `Cancelled`."""
        length = self.fold.session.next_seq
        await (scope or Scope()).wait(lambda: self._stored() >= length)
        assert self.head is not None
        return self.head

    async def flush_through(self, carrier: Carrier, scope: Scope) -> None:
        """As `flush`, for a log that `needs_carrier`. If the carrier fails, the usual attempts follow."""
        self._carrier = carrier
        try:
            await self.flush(scope)
        finally:
            if self._carrier is carrier:
                self._carrier = None

    async def write(self, describe: Callable[[], tuple[Status, int]]) -> NoReturn:
        """Store what is pending whenever the workflow has nothing else to do, one segment at a time.

        `describe` gives the status and the number of signals applied, as of the last event.
        """
        while True:
            await workflow.wait_condition(lambda: bool(self._pending))
            request = self._take(*describe())
            self._appending = True
            appended = await self._append(request)
            self._appending = False
            if appended.seq != request.segment.events[-1].seq:
                raise workflow.NondeterminismError(
                    f"this replay reached event {request.segment.events[-1].seq} where the run had reached "
                    f"{appended.seq}, so the code or a plugin has changed. Go back to the earlier version, "
                    f"or go on from the log: perdure recover {request.header.id}"
                )
            self.head = appended.head
            self._report(appended)
            self.crowded = bool(appended.crowded) or self.differed
            if workflow.unsafe.is_replaying() and not self.differed and self._differs_at is None:
                self._compare(request.segment, appended)

    def _compare(self, replayed: Segment, stored: Appended) -> None:
        if stored.content and stored.content != replayed.content:
            self._differs_at = replayed.events[0].seq

    def _report(self, appended: Appended) -> None:
        notices = [Notice(source=FOLD, text=text) for text in appended.faults or ()]
        if appended.differs_at is not None:
            self.differed, self._differs_at = True, None
            text = (
                "Perdure or a plugin has changed, and would no longer write this session's log as it stands "
                f"from event {appended.differs_at}. The log counts, so the agent rebuilds its state from it."
            )
            notices.append(Notice(source=REPLAY, text=text))
        for notice in notices if self.fold.session.last_type != SessionClosed.event_type else ():
            try:
                self.emit(notice)
            except Exception:
                warn("a notice could not be logged", text=notice.text, exc_info=True)

    def _stored(self) -> int:
        return self.head.seq + 1 if self.head else 0

    def _take(self, status: Status, signals_applied: int) -> Append:
        info, state = workflow.info(), self.fold.session
        length = info.get_current_history_length()
        request = Append(
            header=state.session,
            segment=Segment(parent=self.head.digest if self.head else None, events=tuple(self._pending)),
            writer=Writer(run_id=info.run_id, history_length=length, signals_applied=signals_applied),
            status=status,
            blobs={digest: data.decode() for digest, data in self._blobs.items()},
            crowded=self._outgrown() or self.refolded,
            faults=tuple(filter(None, self.fold.faults.values())),
            differs_at=self._differs_at,
        )
        self._pending, self._blobs = [], {}
        return request

    def _outgrown(self) -> bool:
        """What it took to load the session does not count, since the next run would need it too."""
        info, growth = workflow.info(), self._growth
        suggested = info.is_continue_as_new_suggested() and growth.bytes > growth.bytes_before // 2
        outdated = info.is_target_worker_deployment_version_changed()
        return growth.fills_a_run(self.state.options) or suggested or outdated

    async def _append(self, request: Append) -> Appended:
        carrier, self._carrier, waited = self._carrier, None, 0.0
        if carrier:
            with suppress(ActivityFailed):
                return await carrier(request)
        while True:
            try:
                appended = await self._activities.try_local(APPEND_LOG, request)
            except ActivityFailed as error:
                self.stalled = f"the log cannot be stored: {error}"
                workflow.set_current_details("**Stalled:** the log cannot be stored. Trying again.")
                warn("the log cannot be stored", session=request.header.id, error=str(error))
                # Waits grow with the stall, so that even one of days does not fill the history.
                delay = min(max(1.0, waited / 10), 300.0)
                waited += delay
                await workflow.sleep(delay, summary="waiting for the store")
            else:
                self.stalled = None
                return appended
