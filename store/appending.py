"""Adding a segment to the tree, and moving its session's head."""

from collections.abc import Mapping
from typing import NamedTuple

from ..core.errors import PerdureError
from ..core.events import SessionHeader
from ..core.records import digest_of
from ..core.segments import Head, Segment, Writer
from ..core.wire import Status
from . import blobs
from .database import Sql, now
from .seal import Seal
from .strands import UnknownHead


class _Stored(NamedTuple):
    strand: int
    first: int
    last: int
    session: str | None
    strand_end: int


class Append:
    """One append, encoded before its transaction begins. The usual one is three statements."""

    def __init__(
        self,
        seal: Seal,
        header: SessionHeader,
        segment: Segment,
        writer: Writer,
        status: Status,
        blobs: Mapping[str, bytes],
    ) -> None:
        self._first = _first_seq(segment)
        encoded = segment.to_json()
        self.head = Head(digest=digest_of(encoded), seq=segment.events[-1].seq)
        self._data = seal.close(encoded, "segment", self.head.digest)
        self._header = seal.close(header.to_json(), "header", header.id)
        self._status = seal.close(status.to_json(), "status", header.id)
        self._seal, self._session, self._segment, self._writer = seal, header.id, segment, writer
        self._blobs = blobs
        self._may_cite = b'"digest"' in encoded

    def __call__(self, sql: Sql) -> None:
        blobs.put(sql, self._seal, self._blobs, ahead=False)
        self._move_head(sql, self._store_segment(sql))
        sql.announce(self._session)

    def _store_segment(self, sql: Sql) -> int:
        digest, last = self.head.digest, self.head.seq
        rows = sql.rows(
            """SELECT s.digest, s.strand, s.first_seq, s.last_seq, t.session,
                (SELECT MAX(last_seq) FROM segments WHERE strand = s.strand)
            FROM segments s JOIN strands t ON t.id = s.strand WHERE s.digest IN (?, ?)""",
            digest,
            self._segment.parent,
        )
        known = {row[0]: _Stored(*row[1:]) for row in rows}
        if (stored := known.get(digest)) and stored.last == last:
            return stored.strand
        # If it is there but shorter, a removal cut it down to what a fork needs.
        strand = stored.strand if stored else self._strand_after(sql, known.get(self._segment.parent))
        sql.run(
            """INSERT INTO segments VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (digest) DO UPDATE
            SET last_seq = excluded.last_seq, size = excluded.size, data = excluded.data""",
            *(digest, strand, self._first, last, now(), len(self._data), self._data),
        )
        for event in self._segment.events if self._may_cite else ():
            for blob in set(blobs.cited(event.data)):
                sql.run(
                    "INSERT INTO citations VALUES (?, ?, ?) ON CONFLICT DO NOTHING", strand, event.seq, blob
                )
        return strand

    def _strand_after(self, sql: Sql, parent: _Stored | None) -> int:
        if parent is None and self._segment.parent is not None:
            raise UnknownHead(f"segment {self._segment.parent}, which session {self._session} goes on from")
        if not (parent.first < self._first <= parent.last + 1 if parent else self._first == 0):
            raise _invalid(f"it starts at event {self._first}, which does not follow from its parent")
        if parent and parent.session == self._session and parent.strand_end == parent.last == self._first - 1:
            return parent.strand
        [(strand,)] = sql.rows(
            "INSERT INTO strands (session, parent, first_seq, indexed_to) VALUES (?, ?, ?, ?) RETURNING id",
            *(self._session, parent.strand if parent else None, self._first, self._first),
        )
        return strand

    def _move_head(self, sql: Sql, strand: int) -> None:
        writer, session = self._writer, self._session
        columns = "strand, digest, seq, history_length, signals_applied, updated_at, header, status"
        progress = (writer.history_length, writer.signals_applied, now())
        values = (strand, self.head.digest, self.head.seq, *progress, self._header, self._status)
        if sql.run(
            f"""UPDATE sessions SET ({columns}) = (?, ?, ?, ?, ?, ?, ?, ?)
            WHERE id = ? AND run_id = ? AND (history_length, seq) <= (?, ?)""",
            *(*values, session, writer.run_id, writer.history_length, self.head.seq),
        ):
            return
        sql.run(
            "INSERT INTO runs (session, run_id) VALUES (?, ?) ON CONFLICT DO NOTHING", session, writer.run_id
        )
        [(run,)] = sql.rows("SELECT id FROM runs WHERE session = ? AND run_id = ?", session, writer.run_id)
        sql.run("DELETE FROM sessions WHERE id = ? AND run < ?", session, run)
        sql.run(
            f"""INSERT INTO sessions ({columns}, id, run, run_id) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
            ON CONFLICT DO NOTHING""",
            *(*values, session, run, writer.run_id),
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
