"""The store, on either database."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial

from ..core.errors import PerdureError
from ..core.events import Event, SessionHeader
from ..core.records import digest_of
from ..core.segments import Head, Segment, Writer
from ..core.stream import Frame
from ..core.wire import Status
from . import blobs as blob_table
from . import branches, claims, live, pruning
from .appending import HeadMove, SegmentWrite
from .base import Hit, StoredSession
from .branches import Span
from .database import Backend, Row, Sql, now
from .live import Listeners, Subscription
from .seal import Seal
from .search import Search

_SESSIONS = """SELECT id, digest, seq, run_id, history_length, signals_applied, updated_at, header, status
    FROM sessions"""


class SqlStore:
    """Implements `Store`, which has the contract of each method."""

    def __init__(self, backend: Backend, listeners: Listeners, seal: Seal) -> None:
        self.backend = backend
        self.seal = seal
        self._log = backend.log
        # Whoever shares a SQLite store shares its machine, so a claim need not wait for the disk.
        self._claims = backend.live if backend.dialect == "sqlite" else backend.log
        self._listeners = listeners
        self._swept_at = 0

    async def append(
        self,
        header: SessionHeader,
        segment: Segment,
        writer: Writer,
        status: Status,
        blobs: Mapping[str, bytes],
    ) -> Head:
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
        most = 2**62 if limit is None else max(limit, 0)
        return await self._select(f"{_SESSIONS} ORDER BY updated_at DESC, run DESC LIMIT ?", most)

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

    async def seek(self, head: Head, seq: int) -> Head:
        return await self._log.read(lambda sql: branches.seek(sql, head, seq))

    async def shared_length(self, one: Head, other: Head) -> int:
        if one.digest == other.digest:
            return min(one.seq, other.seq) + 1
        return await self._log.read(lambda sql: branches.shared_length(sql, one, other))

    async def put_blobs(self, blobs: Mapping[str, bytes]) -> None:
        if blobs:
            await self._log.write(
                lambda sql: blob_table.put(sql, self.seal, blobs, ahead=True), key=min(blobs)
            )

    async def get_blob(self, digest: str) -> bytes:
        data = await self._log.read(lambda sql: blob_table.get(sql, self.seal, digest))
        if data is None:
            raise PerdureError(f"the store has no blob {digest}", code="UNKNOWN_BLOB")
        return data

    async def claim(self, session: str, key: str, ledger: str) -> bool:
        return await self._claims.write(lambda sql: claims.claim(sql, session, key, ledger), key=session)

    async def publish(self, session: str, frames: Sequence[Frame]) -> None:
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
        with self._listeners.including(subscription):
            self.backend.watch()
            yield subscription

    async def search(self, text: str, *, limit: int = 20) -> list[Hit]:
        return await Search(self.backend, self.seal).find(text, limit)

    async def remove(self, id: str) -> None:
        await self._log.write(lambda sql: pruning.remove_session(sql, self.seal, id))
        await self.backend.live.write(lambda sql: live.drop(sql, id), key=id)
        await self._claims.write(lambda sql: claims.drop(sql, id), key=id)
        await self.backend.scrub()

    async def was_removed(self, id: str) -> bool:
        query, digest = "SELECT 1 FROM removals WHERE digest = ?", digest_of(id.encode())
        return bool(await self._log.read(lambda sql: sql.rows(query, digest)))

    async def collect_garbage(self, *, older_than: float = 7 * 86400) -> None:
        """Each deletion is a short transaction that checks again, so agents can go on meanwhile."""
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
