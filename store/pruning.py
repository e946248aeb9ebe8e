"""Deleting what no session needs. Whatever here writes must exclude all other writes."""

from ..core.records import digest_of
from . import branches
from .database import Sql, now
from .seal import Seal

IN_FLIGHT_MS = 86_400_000
"""A blob that was put a second time this recently may be on its way into another session's log."""

_UNCITED = "NOT EXISTS (SELECT 1 FROM citations c WHERE c.digest = blob_ages.digest)"


def remove_session(sql: Sql, seal: Seal, session: str) -> None:
    head = sql.rows("DELETE FROM sessions WHERE id = ? RETURNING strand", session)
    for table in ("runs", "views"):
        sql.run(f"DELETE FROM {table} WHERE session = ?", session)
    # Only a digest stays, since the id may itself say something.
    sql.run("INSERT INTO removals VALUES (?) ON CONFLICT DO NOTHING", digest_of(session.encode()))
    own = sql.rows("UPDATE strands SET session = NULL WHERE session = ? RETURNING id", session)
    for (strand,) in sorted({*head, *own}, reverse=True):
        _trim_orphans(sql, seal, strand)
    sql.announce(session)


def _trim_orphans(sql: Sql, seal: Seal, strand: int | None) -> None:
    """Cut a removed session's strand down to what others need, and then those that only it needed."""
    while rows := sql.rows("SELECT parent FROM strands WHERE id = ? AND session IS NULL", strand):
        assert strand is not None
        needed = _needed(sql, strand)
        _cut_segment(sql, seal, strand, needed)
        for digest in _drop_from(sql, strand, needed):
            drop_unused_blob(sql, digest, now() - IN_FLIGHT_MS, "put_again_at")
        if needed:
            return
        strand = rows[0][0]


def _needed(sql: Sql, strand: int) -> int:
    """The seq up to which heads and other strands rest on this one; 0 if none does."""
    [(needed,)] = sql.rows(
        """SELECT MAX(stop) FROM (
            SELECT seq + 1 AS stop FROM sessions WHERE strand = ?
            UNION ALL SELECT first_seq FROM strands WHERE parent = ?) AS uses""",
        strand,
        strand,
    )
    return needed or 0


def _cut_segment(sql: Sql, seal: Seal, strand: int, stop: int) -> None:
    """Drop the events that a fork hides in the segment it starts from. The segment keeps its name."""
    if (found := branches.segment_at(sql, strand, stop)) is None or found.first == stop:
        return
    digest, first, _ = found
    [(data,)] = sql.rows("SELECT data FROM segments WHERE digest = ?", digest)
    segment = branches.decode(seal, digest, data)
    data = seal.close(segment.replace(events=segment.events[: stop - first]).to_json(), "segment", digest)
    sql.run(
        "UPDATE segments SET last_seq = ?, size = ?, data = ? WHERE digest = ?",
        stop - 1,
        len(data),
        data,
        digest,
    )


def _drop_from(sql: Sql, strand: int, seq: int) -> set[str]:
    """Delete a strand's segments from `seq` on, and return the blobs that they cited."""
    sql.run("DELETE FROM segments WHERE strand = ? AND last_seq >= ?", strand, seq)
    sql.run("DELETE FROM texts WHERE strand = ? AND seq >= ?", strand, seq)
    sql.run("DELETE FROM strands WHERE id = ? AND first_seq >= ?", strand, seq)
    sql.run("UPDATE strands SET indexed_to = ? WHERE id = ? AND indexed_to > ?", seq, strand, seq)
    cited = sql.rows("DELETE FROM citations WHERE strand = ? AND seq >= ? RETURNING digest", strand, seq)
    return {digest for (digest,) in cited}


def strands_with_loose_ends(sql: Sql) -> list[int]:
    """Those that do not end at a head or at the start of another strand, and their ancestors."""
    rows = sql.rows(
        """WITH RECURSIVE loose (id, parent) AS (
            SELECT t.id, t.parent FROM strands t WHERE NOT EXISTS (
                SELECT 1 FROM sessions s WHERE s.strand = t.id
                AND s.seq = (SELECT MAX(last_seq) FROM segments WHERE strand = t.id))
            AND NOT EXISTS (
                SELECT 1 FROM strands c WHERE c.parent = t.id
                AND c.first_seq > (SELECT MAX(last_seq) FROM segments WHERE strand = t.id))
            UNION SELECT t.id, t.parent FROM loose l JOIN strands t ON t.id = l.parent)
        SELECT id FROM loose ORDER BY id DESC"""
    )
    return [id for (id,) in rows]


def drop_dead_end(sql: Sql, seal: Seal, strand: int, cutoff: int) -> None:
    """Delete the segments at the end of a strand that nothing rests on, if all are older than `cutoff`."""
    if sql.rows("SELECT 1 FROM strands WHERE id = ? AND session IS NULL", strand):
        _trim_orphans(sql, seal, strand)
        return
    last_needed = branches.segment_at(sql, strand, _needed(sql, strand) - 1)
    dead = last_needed.last + 1 if last_needed else 0
    [(newest,)] = sql.rows(
        "SELECT MAX(stored_at) FROM segments WHERE strand = ? AND last_seq >= ?", strand, dead
    )
    if newest is not None and newest <= cutoff:
        _drop_from(sql, strand, dead)


def unused_blobs(sql: Sql, cutoff: int) -> list[str]:
    return [
        row[0] for row in sql.rows(f"SELECT digest FROM blob_ages WHERE put_at <= ? AND {_UNCITED}", cutoff)
    ]


def drop_unused_blob(sql: Sql, digest: str, cutoff: int, age: str = "put_at") -> None:
    if sql.run(f"DELETE FROM blob_ages WHERE digest = ? AND {age} <= ? AND {_UNCITED}", digest, cutoff):
        sql.run("DELETE FROM blobs WHERE digest = ?", digest)
