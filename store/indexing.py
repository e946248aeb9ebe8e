"""The index of texts. It catches up when someone searches, so appends never pay for it."""

from collections.abc import AsyncGenerator
from functools import partial
from typing import NamedTuple

from . import blobs, branches, text
from .branches import Span, UnknownHead
from .database import Backend, Sql
from .rewinds import dropped_by
from .seal import Seal

_BATCH_CHARS = 500_000
"""About how much is indexed in one transaction, which appends may have to wait for."""


class Place(NamedTuple):
    time: int
    seq: int
    strand: int


class Batch(NamedTuple):
    span: Span
    last_digest: str
    texts: list[tuple[Place, str]]
    """Folded."""
    rewinds: list[tuple[Place, range]]


async def unindexed(backend: Backend, seal: Seal) -> AsyncGenerator[Batch]:
    """All that the index lacks. For an encrypted store that is everything."""
    for span in await backend.log.read(_loose_ends):
        while batch := await backend.log.read(partial(_batch, seal=seal, span=span)):
            yield batch
            span = span._replace(start=batch.span.stop)


async def catch_up(backend: Backend, seal: Seal) -> None:
    async for batch in unindexed(backend, seal):
        await backend.log.write(partial(_index, batch=batch), key="search index")


def _loose_ends(sql: Sql) -> list[Span]:
    rows = sql.rows(
        """SELECT * FROM (
            SELECT id, indexed_to, (SELECT MAX(last_seq) + 1 FROM segments WHERE strand = strands.id) AS stop
            FROM strands) AS ends
        WHERE indexed_to < stop"""
    )
    return [Span(*row) for row in rows]


def _batch(sql: Sql, seal: Seal, span: Span) -> Batch | None:
    """The start of a span. None when it is empty or has just been removed."""
    if span.start >= span.stop:
        return None
    try:
        events = branches.events(sql, seal, span)
    except UnknownHead:
        return None
    texts: list[tuple[Place, str]] = []
    rewinds: list[tuple[Place, range]] = []
    size, stop = 0, span.start
    for event in events:
        stop, place = event.seq + 1, Place(event.time, event.seq, span.strand)
        if dropped := dropped_by(event):
            rewinds.append((place, dropped))
        if folded := text.fold(text.searchable(event, partial(blobs.get, sql, seal))):
            texts.append((place, folded))
        if (size := size + len(folded)) > _BATCH_CHARS:
            break
    last = branches.segment_at(sql, span.strand, stop - 1)
    return Batch(span._replace(stop=stop), last.digest, texts, rewinds) if last else None


def _index(sql: Sql, batch: Batch) -> None:
    """Does nothing if another search got there first, or the events were deleted since they were read."""
    strand, start, stop = batch.span
    if sql.run(
        """UPDATE strands SET indexed_to = ? WHERE id = ? AND indexed_to >= ? AND indexed_to < ?
        AND EXISTS (SELECT 1 FROM segments WHERE digest = ? AND last_seq >= ?)""",
        *(stop, strand, start, stop, batch.last_digest, stop - 1),
    ):
        said = [(*place, folded, None) for place, folded in batch.texts]
        for row in (*said, *((*place, "", dropped.start) for place, dropped in batch.rewinds)):
            sql.run(
                """INSERT INTO texts (time, seq, strand, folded, rewound_to) VALUES (?, ?, ?, ?, ?)
                ON CONFLICT DO NOTHING""",
                *row,
            )
