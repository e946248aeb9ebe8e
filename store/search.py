"""Finding text in the messages of live branches."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from ..core.errors import TooLarge
from ..core.excerpts import fair_share
from ..core.records import Record
from . import blobs, branches, indexing, text
from .branches import Span, UnknownHead
from .database import Backend, Sql
from .indexing import Place
from .seal import Seal
from .showing import Showing, Shown

MAX_QUERY_CHARS = 1000
MAX_TERMS = 100
MAX_HITS = 10_000
_RECENT = 2000
"""How many of the newest matches are tried first, which for a common word saves fetching them all."""


class Hit(Record):
    session: str
    seq: int
    type: str
    snippet: str
    dropped: bool = False
    """A rewind has taken it out of the conversation."""


class Matches(Record):
    """What a search found in one session."""

    session: str
    total: int
    """How many of its messages match."""
    hits: tuple[Hit, ...]
    """Those that were asked for, newest first."""


class Found(Record):
    total: int
    """How many sessions match."""
    sessions: tuple[Matches, ...]
    """Those that were asked for. The one with the newest match is first."""


@dataclass(frozen=True)
class Query:
    """A search whose hits are grouped by session."""

    text: str
    start: int = 0
    limit: int = 20
    """How many sessions, after the first `start`."""
    skip: int = 0
    hits: int = 3
    """How many hits of each, after its first `skip`."""
    within: Collection[str] | None = None
    """Only these sessions, with all that they inherited."""
    dropped: bool = True
    """Also what a rewind has dropped."""
    room: int = MAX_HITS
    """The most hits in all. The sessions share it, and each has at least one."""
    mask: Callable[[str], str] | None = None
    """A message is shown as this leaves it, and only if it still matches. The totals do not heed it."""


_Match = tuple[Place, Shown]


class Search:
    def __init__(self, backend: Backend, seal: Seal) -> None:
        self._backend = backend
        self._seal = seal

    async def newest(self, query: str, limit: int) -> list[Hit]:
        terms = _terms(query)
        if not terms or limit <= 0:
            return []
        matches = [] if self._seal.cipher else await self._matches(terms, None, limit + _RECENT)
        if len(matches) < limit:
            matches = await self._matches(terms, None)
        return await self._backend.log.read(lambda sql: list(islice(self._hits(sql, matches, terms), limit)))

    async def by_session(self, query: Query) -> Found:
        terms = _terms(query.text)
        groups: dict[str, list[_Match]] = defaultdict(list)
        for place, shown in await self._matches(terms, query.within) if terms else ():
            if query.dropped or not shown.dropped:
                groups[shown.session].append((place, shown))

        stop = query.start + query.limit
        totals = [len(matches) for matches in islice(groups.values(), query.start, stop)]
        last = query.skip + min(query.hits, max(fair_share(totals, query.room), 1))

        def listed(sql: Sql) -> Iterator[Matches]:
            for session, matches in groups.items():
                if hits := tuple(islice(self._hits(sql, matches, terms, query.mask), query.skip, last)):
                    yield Matches(session=session, total=len(matches), hits=hits)

        page = await self._backend.log.read(lambda sql: tuple(islice(listed(sql), query.start, stop)))
        return Found(total=len(groups), sessions=page)

    async def _matches(
        self, terms: Sequence[str], within: Collection[str] | None, most: int | None = None
    ) -> list[_Match]:
        """Newest first. An index would give away the text of an encrypted store, so that is read whole."""
        places, rewinds = await (self._scan(terms) if self._seal.cipher else self._look_up(terms, most))

        def place_in_sessions(sql: Sql) -> list[_Match]:
            showing, newest = Showing(sql, rewinds, within), sorted(places, reverse=True)
            return [(place, shown) for place in newest if (shown := showing.of(place.strand, place.seq))]

        return await self._backend.log.read(place_in_sessions)

    async def _look_up(
        self, terms: Sequence[str], most: int | None
    ) -> tuple[list[Place], list[tuple[int, range]]]:
        condition, values = self._backend.containing(terms)
        bound = f"ORDER BY time DESC, seq DESC, strand DESC LIMIT {most:d}" if most else ""

        def read(sql: Sql) -> tuple[list[Place], list[tuple[int, range]]]:
            said = sql.rows(f"SELECT time, seq, strand FROM texts WHERE {condition} {bound}", *values)
            rewinds = sql.rows("SELECT strand, rewound_to, seq FROM texts WHERE rewound_to IS NOT NULL")
            return list(map(Place._make, said)), [(strand, range(to, seq)) for strand, to, seq in rewinds]

        await indexing.catch_up(self._backend, self._seal)
        return await self._backend.log.read(read)

    async def _scan(self, terms: Sequence[str]) -> tuple[list[Place], list[tuple[int, range]]]:
        places, rewinds = list[Place](), list[tuple[int, range]]()
        async for batch in indexing.unindexed(self._backend, self._seal):
            places += [place for place, folded in batch.texts if all(term in folded for term in terms)]
            rewinds += [(place.strand, dropped) for place, dropped in batch.rewinds]
        return places, rewinds

    def _hits(
        self,
        sql: Sql,
        matches: Iterable[_Match],
        terms: Sequence[str],
        mask: Callable[[str], str] | None = None,
    ) -> Iterator[Hit]:
        for (_, seq, strand), (session, dropped) in matches:
            try:
                [event] = branches.events(sql, self._seal, Span(strand, seq, seq + 1))
            except UnknownHead:
                continue
            said = text.searchable(event, partial(blobs.get, sql, self._seal))
            if snippet := text.snippet(mask(said) if mask else said, terms):
                yield Hit(session=session, seq=seq, type=event.type, snippet=snippet, dropped=dropped)


def _terms(query: str) -> list[str]:
    if len(query) > MAX_QUERY_CHARS:
        raise TooLarge(f"the search text is {len(query):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    terms = text.fold(query.encode(errors="replace").decode()).split()
    if len(terms) > MAX_TERMS:
        raise TooLarge(f"the search text has {len(terms)} words; the limit is {MAX_TERMS}")
    return terms
