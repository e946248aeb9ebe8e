"""How the log is stored: immutable segments, each naming its parent by digest."""

from .events import Event
from .records import Record, digest_of


class Head(Record):
    """A point in a log: the event `seq`, which lies in the segment `digest`."""

    digest: str
    seq: int


class Segment(Record):
    parent: str | None = None
    """Where a fork cuts its parent, this segment's first seq hides the rest of that one."""
    events: tuple[Event, ...]

    @property
    def head(self) -> Head:
        return Head(digest=digest_of(self.to_json()), seq=self.events[-1].seq)

    @property
    def content(self) -> str:
        """A short digest of the events without their times, which a replay does not reproduce exactly."""
        times = {"time": True, "data": {"held_ms"}}
        timeless = self.model_dump_json(exclude_none=True, exclude={"events": {"__all__": times}})
        return digest_of(timeless.encode())[:12]


class Writer(Record):
    """Which workflow task wrote a segment."""

    run_id: str
    history_length: int
    signals_applied: int
    """How many of the signals in this run's history the log accounts for.

    Below 0 it accounts for none, nor for that many of the last that the run took over from earlier ones.
    """
