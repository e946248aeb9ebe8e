"""Which session a search lists an event under. Forks share events, and each is listed once."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from .database import Sql
from .rewinds import is_dropped


class Shown(NamedTuple):
    session: str
    dropped: bool


class _Branch(NamedTuple):
    session: str
    stop: int
    """Where it leaves the strand."""
    rewinds: list[range]


class Showing:
    def __init__(
        self, sql: Sql, rewinds: Iterable[tuple[int, range]], within: Collection[str] | None
    ) -> None:
        """`rewinds` has each one's strand, and what it dropped. Only the sessions `within` count."""
        dropped_in: dict[int, list[range]] = defaultdict(list)
        for strand, dropped in rewinds:
            dropped_in[strand].append(dropped)
        # Heads first: a strand is never younger than the head that rests on it.
        heads = sql.rows("SELECT id, strand, seq FROM sessions ORDER BY strand")
        strands = {row[0]: row[1:] for row in sql.rows("SELECT id, session, parent, first_seq FROM strands")}
        self._through: dict[int, list[_Branch]] = defaultdict(list)
        for session, strand, seq in heads:
            stop, own = seq + 1, list[range]()
            while strand in strands and (within is None or session in within):
                writer, parent, first = strands[strand]
                own += [dropped for dropped in dropped_in[strand] if dropped.stop < stop]
                branches = self._through[strand]
                branches.insert(0 if writer == session else len(branches), _Branch(session, stop, own))
                strand, stop = parent, first

    def of(self, strand: int, seq: int) -> Shown | None:
        """The session that wrote it, or else a fork. One in which it still stands comes first."""
        fallback = None
        for session, stop, rewinds in self._through.get(strand, ()):
            if seq < stop:
                if not (rewinds and is_dropped(seq, rewinds)):
                    return Shown(session, dropped=False)
                fallback = fallback or Shown(session, dropped=True)
        return fallback
