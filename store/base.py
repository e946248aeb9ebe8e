"""What every log store does."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from typing import Protocol

from ..core.events import Event, SessionHeader
from ..core.records import Record
from ..core.segments import Head, Segment, Writer
from ..core.stream import Frame
from ..core.wire import Status


class StoredSession(Record):
    header: SessionHeader
    head: Head
    writer: Writer
    """Who wrote the head."""
    status: Status
    """As of the head."""
    updated_at: int


class Hit(Record):
    session: str
    seq: int
    type: str
    snippet: str


@dataclass(frozen=True)
class Rewind:
    """The events from `seq` on were on a dead branch. Drop them: their replacements follow."""

    seq: int


class Subscription(Protocol):
    async def next(self, timeout: float | None = None) -> list[Frame]:
        """Wait until the session's head moves, frames arrive or `timeout` seconds pass.

        The first call returns at once, with the frames of whatever is streaming now.
        """
        ...


class Store(Protocol):
    """Every method raises `StoreUnavailable` when the store is full, locked or out of reach."""

    async def append(
        self,
        header: SessionHeader,
        segment: Segment,
        writer: Writer,
        status: Status,
        blobs: Mapping[str, bytes],
    ) -> Head:
        """Store a segment and its blobs durably, and return its head. Repeating it is harmless.

        The session's head and status move to it unless they come from a later write, by (run,
        history length, seq). Runs are ordered by when the store first saw them.
        """
        ...

    async def session(self, id: str) -> StoredSession | None: ...

    async def sessions(self, *, limit: int | None = None) -> list[StoredSession]:
        """Most recently updated first."""
        ...

    def read(self, head: Head, *, start: int = 0, stop: int | None = None) -> AsyncGenerator[Event]:
        """The events with `start <= seq < stop` on the branch that ends at `head`, in order.

        It holds a bounded number at a time, and does not visit segments before `start`.
        """
        ...

    async def seek(self, head: Head, seq: int) -> Head:
        """The point `seq` on the branch that ends at `head`."""
        ...

    async def shared_length(self, one: Head, other: Head) -> int:
        """How many events two branches have in common, at a cost that grows only with their difference."""
        ...

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None: ...

    async def get_blob(self, digest: str) -> bytes:
        """Raises `PerdureError` with the code `UNKNOWN_BLOB` if there is none."""
        ...

    async def claim(self, session: str, key: str, ledger: str) -> bool:
        """Give a call to the first ledger that asks for it. True if that is this one."""
        ...

    async def publish(self, session: str, frames: Sequence[Frame]) -> None:
        """Send frames on the live channel, as far as possible: this never raises.

        A `start` frame drops the session's earlier frames.
        """
        ...

    def subscribe(self, session: str) -> AbstractAsyncContextManager[Subscription]: ...

    async def search(self, text: str, *, limit: int = 20) -> list[Hit]:
        """Find text in any language in the messages of live branches, newest first."""
        ...

    async def remove(self, id: str) -> None:
        """Delete a session, keeping the segments and blobs that other sessions need."""
        ...

    async def was_removed(self, id: str) -> bool:
        """Tells a removed session from one that this store never had. It stays true if the id is reused."""
        ...

    async def collect_garbage(self, *, older_than: float = 7 * 86400) -> None:
        """Delete dead branches, unused blobs and stale frames that are this many seconds old."""
        ...

    async def close(self) -> None: ...
