"""Finding text. The index catches up when someone searches, so appends never pay for it."""

import heapq
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from ..core.errors import TooLarge
from ..core.events import Event
from ..core.records import Record
from . import blobs, branches, text
from .branches import Span, UnknownHead
from .database import Backend, Sql
from .seal import Seal

MAX_QUERY_CHARS = 1000
MAX_TERMS = 100
_BATCH_CHARS = 500_000
"""About how much is indexed in one transaction, which appends may have to wait for."""
_CANDIDATES = 500


class Hit(Record):
    session: str
    seq: int
    type: str
    snippet: str


class _Place(NamedTuple):
    time: int
    seq: int
    strand: int


class _Batch(NamedTuple):
    span: Span
    last_digest: str
    texts: list[tuple[_Place, str]]


class Search:
    def __init__(self, backend: Backend, seal: Seal) -> None:
        self._backend = backend
        self._seal = seal

    async def find(self, query: str, limit: int) -> list[Hit]:
        terms = _terms(query)
        if not terms or limit <= 0:
            return []
        # An index would give away the text of an encrypted store.
        found = await (self._scan(terms, limit) if self._seal.cipher else self._look_up(terms, limit))
        return await self._backend.log.read(lambda sql: list(self._hits(sql, found, terms)))

    async def _look_up(self, terms: Sequence[str], limit: int) -> list[tuple[_Place, str]]:
        log = self._backend.log
        for span in await log.read(_unindexed):
            while batch := await log.read(partial(self._batch, span=span)):
                await log.write(partial(_index, batch=batch), key="search index")
                span = span._replace(start=batch.span.stop)
        return await log.read(partial(self._newest_indexed, terms=terms, limit=limit))

    def _newest_indexed(self, sql: Sql, terms: Sequence[str], limit: int) -> list[tuple[_Place, str]]:
        condition, values = self._backend.containing(terms)
        found: list[tuple[_Place, str]] = []
        before = _Place(2**62, 0, 0)
        while True:
            rows = sql.rows(
                f"""SELECT time, seq, strand FROM texts WHERE {condition} AND (time, seq, strand) < (?, ?, ?)
                ORDER BY time DESC, seq DESC, strand DESC LIMIT ?""",
                *(*values, *before, _CANDIDATES),
            )
            for before in map(_Place._make, rows):
                if session := branches.session_showing(sql, before.strand, before.seq):
                    found.append((before, session))
                    if len(found) == limit:
                        return found
            if len(rows) < _CANDIDATES:
                return found

    async def _scan(self, terms: Sequence[str], limit: int) -> list[tuple[_Place, str]]:
        def live(sql: Sql, places: list[_Place]) -> list[tuple[_Place, str]]:
            shown = ((place, branches.session_showing(sql, place.strand, place.seq)) for place in places)
            return [(place, session) for place, session in shown if session]

        log = self._backend.log
        found: list[tuple[_Place, str]] = []
        for span in await log.read(_unindexed):
            while batch := await log.read(partial(self._batch, span=span)):
                if places := [
                    place for place, folded in batch.texts if all(term in folded for term in terms)
                ]:
                    found = heapq.nlargest(limit, found + await log.read(partial(live, places=places)))
                span = span._replace(start=batch.span.stop)
        return found

    def _batch(self, sql: Sql, span: Span) -> _Batch | None:
        """The folded texts at the start of a span. None when it is empty or has just been removed."""
        if span.start >= span.stop:
            return None
        try:
            events = branches.events(sql, self._seal, span)
        except UnknownHead:
            return None
        texts: list[tuple[_Place, str]] = []
        size, stop = 0, span.start
        for event in events:
            stop = event.seq + 1
            if folded := text.fold(self._text(sql, event)):
                texts.append((_Place(event.time, event.seq, span.strand), folded))
            if (size := size + len(folded)) > _BATCH_CHARS:
                break
        last = branches.segment_at(sql, span.strand, stop - 1)
        return _Batch(span._replace(stop=stop), last.digest, texts) if last else None

    def _text(self, sql: Sql, event: Event) -> str:
        return text.searchable(event, partial(blobs.get, sql, self._seal))

    def _hits(self, sql: Sql, found: list[tuple[_Place, str]], terms: Sequence[str]) -> Iterator[Hit]:
        for (_, seq, strand), session in found:
            try:
                [event] = branches.events(sql, self._seal, Span(strand, seq, seq + 1))
            except UnknownHead:
                continue
            yield Hit(
                session=session, seq=seq, type=event.type, snippet=text.snippet(self._text(sql, event), terms)
            )


def _terms(query: str) -> list[str]:
    if len(query) > MAX_QUERY_CHARS:
        raise TooLarge(f"the search text is {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    terms = text.fold(query.encode(errors="replace").decode()).split()
    if len(terms) > MAX_TERMS:
        raise TooLarge(f"the search text has {len(terms)} words; the limit is {MAX_TERMS}")
    return terms


def _unindexed(sql: Sql) -> list[Span]:
    rows = sql.rows(
        """SELECT * FROM (
            SELECT id, indexed_to, (SELECT MAX(last_seq) + 1 FROM segments WHERE strand = strands.id) AS stop
            FROM strands) AS ends
        WHERE indexed_to < stop"""
    )
    return [Span(*row) for row in rows]


def _index(sql: Sql, batch: _Batch) -> None:
    """Does nothing if another search got there first, or the events were deleted since they were read."""
    strand, start, stop = batch.span
    if sql.run(
        """UPDATE strands SET indexed_to = ? WHERE id = ? AND indexed_to >= ? AND indexed_to < ?
        AND EXISTS (SELECT 1 FROM segments WHERE digest = ? AND last_seq >= ?)""",
        *(stop, strand, start, stop, batch.last_digest, stop - 1),
    ):
        for place, folded in batch.texts:
            sql.run(
                "INSERT INTO texts (time, seq, strand, folded) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING",
                *(*place, folded),
            )
