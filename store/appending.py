"""Adding a segment to the tree, and moving a session's head.

Both encode when they are made, before the transaction begins. The usual append is three statements.
"""

from typing import NamedTuple

from ..core.errors import PerdureError
from ..core.events import SessionHeader
from ..core.records import digest_of
from ..core.segments import Head, Segment, Writer
from ..core.wire import Status
from . import blobs
from .branches import UnknownHead
from .database import Sql, now
from .seal import Seal


class _Stored(NamedTuple):
    strand: int
    first: int
    last: int
    session: str | None
    strand_end: int


class SegmentWrite:
    def __init__(self, seal: Seal, session: str | None, segment: Segment, *, digest: str = "") -> None:
        """A copy gives the `digest`, because a segment that a removal cut short keeps its old one."""
        self._first = _first_seq(segment)
        encoded = segment.to_json()
        self.head = Head(digest=digest or digest_of(encoded), seq=segment.events[-1].seq)
        self._data = seal.close(encoded, "segment", self.head.digest)
        self._session = session
        self._parent = segment.parent
        citing = segment.events if b'"digest"' in encoded else ()
        self._citations = {(event.seq, blob) for event in citing for blob in blobs.cited(event.data)}

    def __call__(self, sql: Sql, *, new_strand: bool = False) -> int:
        """Returns the strand that has the segment."""
        digest, last = self.head.digest, self.head.seq
        rows = sql.rows(
            """SELECT s.digest, s.strand, s.first_seq, s.last_seq, t.session,
                (SELECT MAX(last_seq) FROM segments WHERE strand = s.strand)
            FROM segments s JOIN strands t ON t.id = s.strand WHERE s.digest IN (?, ?)""",
            *(digest, self._parent or digest),
        )
        known = {row[0]: _Stored(*row[1:]) for row in rows}
        if (stored := known.get(digest)) and stored.last >= last:
            return stored.strand
        strand = stored.strand if stored else self._strand_after(sql, known.get(self._parent), new_strand)
        sql.run(
            """INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE
            SET last_seq = excluded.last_seq, size = excluded.size, data = excluded.data""",
            *(digest, strand, self._first, last, now(), len(self._data), self._data),
        )
        for seq, blob in self._citations:
            blobs.cite(sql, strand, seq, blob)
        return strand

    def _strand_after(self, sql: Sql, parent: _Stored | None, new_strand: bool) -> int:
        if parent is None and self._parent is not None:
            raise UnknownHead(f"segment {self._parent}, which session {self._session} goes on from")
        if not (parent.first < self._first <= parent.last + 1 if parent else self._first == 0):
            raise _invalid(f"it starts at event {self._first}, which does not follow from its parent")
        at_end = parent and parent.strand_end == parent.last == self._first - 1
        if parent and at_end and parent.session == self._session and not new_strand:
            return parent.strand
        [(strand,)] = sql.rows(
            "INSERT INTO strands (session, parent, first_seq, indexed_to) VALUES (?, ?, ?, ?) RETURNING id",
            *(self._session, parent.strand if parent else None, self._first, self._first),
        )
        return strand


class HeadMove:
    def __init__(self, seal: Seal, header: SessionHeader, head: Head, writer: Writer, status: Status) -> None:
        self._session = header.id
        self._head = head
        self._writer = writer
        self._header = seal.close(header.to_json(), "header", header.id)
        self._status = seal.close(status.to_json(), "status", header.id)

    def __call__(self, sql: Sql, strand: int, time: int) -> None:
        """Does nothing if the head is from a later write."""
        session, head, writer = self._session, self._head, self._writer
        columns = "strand, digest, seq, history_length, signals_applied, updated_at, header, status"
        progress = (writer.history_length, writer.signals_applied, time)
        values = (strand, head.digest, head.seq, *progress, self._header, self._status)
        sql.announce(session)
        if sql.run(
            f"""UPDATE sessions SET ({columns}) = (?, ?, ?, ?, ?, ?, ?, ?)
            WHERE id = ? AND run_id = ? AND (history_length, seq) <= (?, ?)""",
            *(*values, session, writer.run_id, writer.history_length, head.seq),
        ):
            return
        key = (session, writer.run_id)
        sql.run("INSERT INTO runs (session, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING", *key)
        [(run,)] = sql.rows("SELECT id FROM runs WHERE session = ? AND run_id = ?", *key)
        sql.run("DELETE FROM sessions WHERE id = ? AND run < ?", session, run)
        sql.run(
            f"""INSERT INTO sessions ({columns}, id, run_id, run) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO NOTHING""",
            *(*values, *key, run),
        )


def _first_seq(segment: Segment) -> int:
    if not segment.events:
        raise _invalid("it has no events")
    first = segment.events[0].seq
    if any(event.seq != seq for seq, event in enumerate(segment.events, first)):
        raise _invalid("its seqs are not consecutive")
    return first


def _invalid(reason: str) -> PerdureError:
    return PerdureError(f"cannot store a segment: {reason}", code="INVALID_SEGMENT")
