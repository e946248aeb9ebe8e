"""Finding events in the tree of segments without walking it segment by segment.

A strand is a run of one session's segments, each going on from the end of the one before. A fork
or a second child of a segment starts a new strand. A branch is therefore a few ranges of seqs,
one in each strand on its way to the root, and each range is one scan of an index.
"""

from typing import NamedTuple

from ..core.errors import PerdureError
from ..core.events import Event
from ..core.segments import Head, Segment
from .database import Sql
from .seal import Seal

PAGE_SEGMENTS = 200
PAGE_BYTES = 1024 * 1024


class Span(NamedTuple):
    """The events with `start <= seq < stop` in one strand."""

    strand: int
    start: int
    stop: int


class Extent(NamedTuple):
    """A segment, and the seqs of its first and last event."""

    digest: str
    first: int
    last: int


class UnknownHead(PerdureError):
    code = "UNKNOWN_HEAD"

    def __init__(self, what: str) -> None:
        super().__init__(f"the store does not have {what}: it was removed, or belongs to another store")


def spans(sql: Sql, head: Head, start: int, stop: int) -> list[Span]:
    """Where the events from `start` to `stop` on a branch are, in order."""
    rows = sql.rows(
        """WITH RECURSIVE path (id, parent, first_seq) AS (
            SELECT t.id, t.parent, t.first_seq FROM segments s JOIN strands t ON t.id = s.strand
            WHERE s.digest = ? AND ? BETWEEN s.first_seq AND s.last_seq
            UNION ALL
            SELECT t.id, t.parent, t.first_seq FROM path p JOIN strands t ON t.id = p.parent
            WHERE p.first_seq > ?)
        SELECT id, first_seq FROM path ORDER BY first_seq""",
        head.digest,
        head.seq,
        start,
    )
    if not rows:
        raise _unknown(head)
    ends = [first for _, first in rows[1:]] + [head.seq + 1]
    found = (Span(id, max(first, start), min(end, stop)) for (id, first), end in zip(rows, ends, strict=True))
    return [span for span in found if span.start < span.stop]


def page(sql: Sql, seal: Seal, span: Span) -> dict[str, Segment]:
    """The first segments that a span touches, at least one, by digest."""
    rows = sql.rows(
        """SELECT s.digest, s.data FROM (
            SELECT digest, last_seq, SUM(size) OVER (ORDER BY last_seq) - size AS before FROM (
                SELECT digest, first_seq, last_seq, size FROM segments
                WHERE strand = ? AND last_seq >= ? ORDER BY last_seq LIMIT ?) AS following
            WHERE first_seq < ?) AS wanted
        JOIN segments s ON s.digest = wanted.digest WHERE before < ? ORDER BY wanted.last_seq""",
        span.strand,
        span.start,
        min(PAGE_SEGMENTS, span.stop - span.start),
        span.stop,
        PAGE_BYTES,
    )
    segments = {digest: decode(seal, digest, data) for digest, data in rows}
    if not rows or segments[rows[0][0]].events[0].seq > span.start:
        raise UnknownHead(f"event {span.start} of this log")
    return segments


def events(sql: Sql, seal: Seal, span: Span) -> list[Event]:
    """The first events of a span, at least one."""
    segments = page(sql, seal, span).values()
    return [event for segment in segments for event in segment.events if span.start <= event.seq < span.stop]


def decode(seal: Seal, digest: str, data: bytes) -> Segment:
    return Segment.model_validate_json(seal.open(data, "segment", digest))


def seek(sql: Sql, head: Head, seq: int) -> Head:
    if not 0 <= seq <= head.seq:
        raise PerdureError(f"there is no event {seq}: the log has events 0 to {head.seq}", code="UNKNOWN_SEQ")
    [span] = spans(sql, head, seq, seq + 1)
    if (found := segment_at(sql, span.strand, seq)) is None:
        raise _unknown(head)
    return Head(digest=found.digest, seq=seq)


def segment_at(sql: Sql, strand: int, seq: int) -> Extent | None:
    rows = sql.rows(
        """SELECT digest, first_seq, last_seq FROM segments
        WHERE strand = ? AND last_seq >= ? ORDER BY last_seq LIMIT 1""",
        strand,
        seq,
    )
    return Extent(*rows[0]) if rows and rows[0][1] <= seq else None


def shared_length(sql: Sql, one: Head, other: Head) -> int:
    """A branch that the store no longer has shares nothing, so whoever followed it starts again."""
    strands = dict(
        sql.rows("SELECT digest, strand FROM segments WHERE digest IN (?, ?)", one.digest, other.digest)
    )
    if one.digest not in strands or other.digest not in strands:
        return 0
    # A strand is numbered after its parent, so the higher of two cannot be the one they share.
    low, high = sorted((strands[head.digest], head.seq + 1) for head in (one, other))
    while low[0] != high[0]:
        rows = sql.rows("SELECT parent, first_seq FROM strands WHERE id = ? AND parent IS NOT NULL", high[0])
        if not rows:
            return 0
        low, high = sorted((low, rows[0]))
    return min(low[1], high[1])


def _unknown(head: Head) -> UnknownHead:
    return UnknownHead(f"event {head.seq} in segment {head.digest}")
