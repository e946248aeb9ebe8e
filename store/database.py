"""What the store's logic asks of a database. The logic is plain blocking SQL, run on threads."""

import time
from collections.abc import Callable, Sequence
from typing import Any, Literal, Protocol, TypeVar

T = TypeVar("T")
Row = tuple[Any, ...]
Dialect = Literal["sqlite", "postgres"]


class Sql(Protocol):
    """A connection. Statements mark their parameters with `?`."""

    def rows(self, statement: str, *values: Any) -> list[Row]: ...

    def run(self, statement: str, *values: Any) -> int:
        """Returns how many rows changed."""
        ...

    def announce(self, session: str) -> None:
        """Wake the session's subscribers when the transaction commits."""
        ...


class Database(Protocol):
    async def read(self, work: Callable[[Sql], T]) -> T: ...

    async def write(self, work: Callable[[Sql], T], *, key: str | None = None) -> T:
        """Do `work` in a transaction. It may be rolled back and called again.

        Writes with the same key take turns, and one with no key excludes all others.
        """
        ...


class Backend(Protocol):
    @property
    def dialect(self) -> Dialect: ...

    @property
    def name(self) -> str:
        """Where the store is, without any password."""
        ...

    @property
    def log(self) -> Database: ...

    @property
    def live(self) -> Database:
        """Holds the frames, and does not wait for the disk."""
        ...

    def has_schema(self, sql: Sql) -> bool: ...

    def containing(self, terms: Sequence[str]) -> tuple[str, list[str]]:
        """A condition, and its values, for the rows of `texts` that contain every term."""
        ...

    def watch(self) -> None:
        """Start waking listeners for what other processes write, if that has not begun."""
        ...

    async def scrub(self) -> None:
        """Clear what deleted rows left in the database's files, as far as it allows."""
        ...

    async def close(self) -> None: ...


def now() -> int:
    """Milliseconds since the epoch."""
    return time.time_ns() // 1_000_000
