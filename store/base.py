"""The log store, on either database."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial

from ..core.blobs import cited_by, restore
from ..core.errors import PerdureError
from ..core.events import Event, SessionHeader
from ..core.messages import Blob, Message
from ..core.records import Record, digest_of
from ..core.segments import Head, Segment, Writer
from ..core.stream import Frame
from ..core.wire import Status
from . import blobs as blob_table
from . import branches, claims, live, pruning, views
from .appending import HeadMove, SegmentWrite
from .branches import Span
from .database import Backend, Row, Sql, now
from .live import Listeners, Subscription
from .rewinds import dropped_by, is_dropped
from .seal import Seal
from .search import Found, Hit, Query, Search

_SESSIONS = """SELECT id, digest, seq, run_id, history_length, signals_applied, updated_at, header, status
    FROM sessions"""


class StoredSession(Record):
    """A session as the store last saw it."""

    header: SessionHeader
    head: Head
    writer: Writer
    """Who wrote the head."""
    status: Status
    """As of the head."""
    updated_at: int


@dataclass(frozen=True)
class Rewind:
    """The events from `seq` on were on a dead branch. Drop them: their replacements follow."""

    seq: int


class Store:
    """Every method raises `StoreUnavailable` when the store is full, locked or out of reach."""

    def __init__(self, backend: Backend, listeners: Listeners, seal: Seal) -> None:
        self.backend = backend
        self.seal = seal
        self._log = backend.log
        # Whoever shares a SQLite store shares its machine, so a claim need not wait for the disk.
        self._claims = backend.live if backend.dialect == "sqlite" else backend.log
        self._listeners = listeners
        self._swept_at = 0
        self._not_asking: set[Row] = set()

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
        place = SegmentWrite(self.seal, header.id, segment)
        move_head = HeadMove(self.seal, header, place.head, writer, status)

        def write(sql: Sql) -> None:
            blob_table.put(sql, self.seal, blobs, ahead=False)
            move_head(sql, place(sql), now())

        await self._log.write(write, key=header.id)
        return place.head

    async def session(self, id: str) -> StoredSession | None:
        found = await self._select(f"{_SESSIONS} WHERE id = ?", id)
        return found[0] if found else None

    async def sessions(self, *, limit: int | None = None) -> list[StoredSession]:
        """Most recently updated first."""
        most = 2**62 if limit is None else max(limit, 0)
        return await self._select(f"{_SESSIONS} ORDER BY updated_at DESC, run DESC LIMIT ?", most)

    async def count(self) -> int:
        """How many sessions there are."""
        return await self._log.read(lambda sql: sql.rows("SELECT COUNT(*) FROM sessions")[0][0])

    async def asking(self, asks: Callable[[Status], object]) -> list[StoredSession]:
        """Those whose last status `asks` for a person. Keep to one test, since it sees only changes."""

        def read(sql: Sql) -> list[StoredSession]:
            versions = set(sql.rows("SELECT id, digest, updated_at FROM sessions"))
            found: dict[Row, StoredSession] = {}
            for version in versions - self._not_asking:
                for stored in map(self._stored, sql.rows(f"{_SESSIONS} WHERE id = ?", version[0])):
                    if asks(stored.status):
                        found[version] = stored
            self._not_asking = versions - found.keys()
            return sorted(found.values(), key=lambda stored: -stored.updated_at)

        return await self._log.read(read)

    async def _select(self, statement: str, value: object) -> list[StoredSession]:
        return await self._log.read(lambda sql: [self._stored(row) for row in sql.rows(statement, value)])

    def _stored(self, row: Row) -> StoredSession:
        id, digest, seq, run_id, history_length, signals_applied, updated_at, header, status = row
        return StoredSession(
            header=SessionHeader.model_validate_json(self.seal.open(header, "header", id)),
            head=Head(digest=digest, seq=seq),
            writer=Writer(run_id=run_id, history_length=history_length, signals_applied=signals_applied),
            status=Status.model_validate_json(self.seal.open(status, "status", id)),
            updated_at=updated_at,
        )

    async def read(self, head: Head, *, start: int = 0, stop: int | None = None) -> AsyncGenerator[Event]:
        """The events with `start <= seq < stop` on the branch that ends at `head`, in order.

        It holds a bounded number at a time, and does not visit segments before `start`.
        """
        end = head.seq + 1 if stop is None else min(stop, head.seq + 1)
        if max(start, 0) >= end:
            return

        def begin(sql: Sql) -> tuple[list[Span], list[Event]]:
            spans = branches.spans(sql, head, max(start, 0), end)
            return spans, branches.events(sql, self.seal, spans[0])

        spans, events = await self._log.read(begin)
        for span in spans:
            while span.start < span.stop:
                events = events or await self._log.read(partial(branches.events, seal=self.seal, span=span))
                for event in events:
                    yield event
                span, events = span._replace(start=events[-1].seq + 1), []

    async def read_standing(self, head: Head, *, start: int = 0) -> AsyncGenerator[Event]:
        """As `read`, without the events that a rewind has dropped. It goes over the log twice."""
        rewinds = [dropped async for event in self.read(head, start=start) if (dropped := dropped_by(event))]
        async for event in self.read(head, start=start):
            if not is_dropped(event.seq, rewinds):
                yield event

    async def seek(self, head: Head, seq: int) -> Head:
        """The point `seq` on the branch that ends at `head`."""
        return await self._log.read(lambda sql: branches.seek(sql, head, seq))

    async def shared_length(self, one: Head, other: Head) -> int:
        """How many events two branches have in common, at a cost that grows only with their difference."""
        if one.digest == other.digest:
            return min(one.seq, other.seq) + 1
        return await self._log.read(lambda sql: branches.shared_length(sql, one, other))

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        if blobs:
            await self._log.write(
                lambda sql: blob_table.put(sql, self.seal, blobs, ahead=True), key=min(blobs)
            )

    async def get_blob(self, digest: str) -> bytes:
        """Raises `PerdureError` with the code `UNKNOWN_BLOB` if there is none."""
        data = await self._log.read(lambda sql: blob_table.get(sql, self.seal, digest))
        if data is None:
            raise PerdureError(f"the store has no blob {digest}", code="UNKNOWN_BLOB")
        return data

    async def keep(self, data: bytes) -> Blob:
        """Store one blob, and return its reference."""
        blob = Blob(digest=digest_of(data), size=len(data))
        await self.put_blobs({blob.digest: data})
        return blob

    async def keep_at(self, head: Head, data: bytes) -> Blob:
        """As `keep`, for a blob that the event at `head` cites from now on, and so is deleted with it."""
        blob = Blob(digest=digest_of(data), size=len(data))

        def write(sql: Sql) -> None:
            [span] = branches.spans(sql, head, head.seq, head.seq + 1)
            blob_table.put(sql, self.seal, {blob.digest: data}, ahead=False)
            blob_table.cite(sql, span.strand, head.seq, blob.digest)

        await self._log.write(write, key=blob.digest)
        return blob

    async def in_full(self, message: Message) -> Message:
        """The message with its whole text in place of previews. Images stay references."""
        return restore(message, {digest: await self.get_blob(digest) for digest in cited_by(message)})

    async def keep_view(self, session: str, head: Head, data: bytes) -> None:
        """Replace the session's cached view, as far as possible: this never raises."""
        with suppress(PerdureError):
            await self._log.write(lambda sql: views.put(sql, self.seal, session, head, data), key=session)

    async def last_view(self, session: str) -> tuple[Head, bytes] | None:
        return await self._log.read(lambda sql: views.get(sql, self.seal, session))

    async def claim(self, session: str, key: str, ledger: str) -> bool:
        """Give a call to the first ledger that asks for it. True if that is this one."""
        return await self._claims.write(lambda sql: claims.claim(sql, session, key, ledger), key=session)

    async def publish(self, session: str, frames: Sequence[Frame]) -> None:
        """Send frames on the live channel, as far as possible: this never raises.

        A `start` frame drops the session's earlier frames.
        """
        if not frames:
            return
        with suppress(PerdureError, ValueError):  # The second is text that cannot be encoded.
            await self.backend.live.write(
                lambda sql: live.publish(sql, self.seal, session, frames), key=session
            )
            if now() - self._swept_at >= live.FINISHED_MS:
                self._swept_at = now()
                await self.backend.live.write(live.sweep, key="sweep")

    @asynccontextmanager
    async def subscribe(self, session: str) -> AsyncGenerator[Subscription]:
        subscription = Subscription(self.backend.live, self.seal, session)

        async def announce() -> None:
            with suppress(PerdureError):  # The log has each reply in the end.
                await self.backend.live.write(lambda sql: live.follow(sql, session), key=session)

        async def keep_announcing() -> None:
            while True:
                await asyncio.sleep(live.FOLLOW_MS / 2000)
                await announce()

        await announce()
        announcing = asyncio.create_task(keep_announcing())
        try:
            with self._listeners.including(subscription):
                self.backend.watch()
                yield subscription
        finally:
            announcing.cancel()

    async def is_followed(self, session: str) -> bool:
        """Whether someone may be subscribed to it, in any process. This never raises."""
        with suppress(PerdureError):
            return await self.backend.live.read(lambda sql: live.is_followed(sql, session))
        return True

    async def search(self, text: str, *, limit: int = 20) -> list[Hit]:
        """Find text in any language in the messages of live branches, newest first."""
        return await Search(self.backend, self.seal).newest(text, limit)

    async def search_sessions(self, query: Query) -> Found:
        """As `search`, grouped by session, a page at a time."""
        return await Search(self.backend, self.seal).by_session(query)

    async def remove(self, id: str) -> None:
        """Delete a session, keeping the segments and blobs that other sessions need."""
        await self._log.write(lambda sql: pruning.remove_session(sql, self.seal, id))
        await self.backend.live.write(lambda sql: live.drop(sql, id), key=id)
        await self._claims.write(lambda sql: claims.drop(sql, id), key=id)
        await self.backend.scrub()

    async def was_removed(self, id: str) -> bool:
        """Tells a removed session from one that this store never had. It stays true if the id is reused."""
        query, digest = "SELECT 1 FROM removals WHERE digest = ?", digest_of(id.encode())
        return bool(await self._log.read(lambda sql: sql.rows(query, digest)))

    async def collect_garbage(self, *, older_than: float = 7 * 86400) -> None:
        """Delete dead branches, unused blobs and stale frames that are this many seconds old.

        Each deletion is a short transaction that checks again, so agents can go on meanwhile.
        """
        age = int(older_than * 1000)
        cutoff = now() - age
        for strand in await self._log.read(pruning.strands_with_loose_ends):
            dead_end = partial(pruning.drop_dead_end, seal=self.seal, strand=strand, cutoff=cutoff)
            await self._log.write(dead_end)
        for digest in await self._log.read(lambda sql: pruning.unused_blobs(sql, cutoff)):
            await self._log.write(partial(pruning.drop_unused_blob, digest=digest, cutoff=cutoff))
        await self.backend.live.write(lambda sql: live.sweep(sql, age), key="sweep")
        await self._claims.write(lambda sql: claims.sweep(sql, age), key="sweep")

    async def close(self) -> None:
        await self.backend.close()

    async def __aenter__(self) -> "Store":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
