"""The live channel: frames kept for a short while, and subscribers woken when there is news."""

import asyncio
import threading
from collections.abc import Generator, Sequence
from contextlib import contextmanager, suppress

from ..core.errors import StoreUnavailable
from ..core.stream import Frame
from .database import Database, Sql, now
from .seal import Seal

RETAINED_BYTES = 4 * 1024 * 1024
"""Past this, a session's oldest frames go, except for the `start` of its reply."""
_TRIM_EVERY_BYTES = 256 * 1024
FINISHED_MS = 30_000
"""How long subscribers have to read a finished reply's frames."""
ABANDONED_MS = 86_400_000
FOLLOWERS = "TABLE IF NOT EXISTS followers (session TEXT PRIMARY KEY, until BIGINT NOT NULL)"
FOLLOW_MS = 60_000
"""A subscriber says again within half of this that it is there."""


class Subscription:
    def __init__(self, database: Database, seal: Seal, session: str) -> None:
        self.session = session
        self._database = database
        self._seal = seal
        self._loop = asyncio.get_running_loop()
        self._news = asyncio.Event()
        self._news.set()
        self._cursor: int | None = None

    def wake(self) -> None:
        """Any thread may call this."""
        with suppress(RuntimeError):  # The subscriber's loop has closed.
            self._loop.call_soon_threadsafe(self._news.set)

    async def next(self, timeout: float | None = None) -> list[Frame]:
        """Wait until the session's head moves, frames arrive or `timeout` seconds pass.

        The first call returns at once, with the frames of whatever is streaming now.
        """
        try:
            async with asyncio.timeout(timeout):
                await self._news.wait()
        except TimeoutError:
            return []
        self._news.clear()
        try:
            self._cursor, frames = await self._database.read(self._fetch)
        except StoreUnavailable:
            return []  # The frames are still there at the next wake-up, and the log has the whole reply.
        except asyncio.CancelledError:
            self._news.set()
            raise
        return frames

    def _fetch(self, sql: Sql) -> tuple[int, list[Frame]]:
        cursor = self._cursor
        rows = sql.rows(
            "SELECT id, data FROM frames WHERE session = ? AND id > ? ORDER BY id", self.session, cursor or 0
        )
        frames = [Frame.model_validate_json(self._seal.open(data, "frame", self.session)) for _, data in rows]
        if cursor is None:
            finished = {frame.stream for frame in frames if frame.kind == "end"}
            frames = [frame for frame in frames if frame.stream not in finished]
        return rows[-1][0] if rows else cursor or 0, frames


class Listeners:
    """This process's subscriptions, shared between event loops and the backend's threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_session: dict[str, set[Subscription]] = {}

    @contextmanager
    def including(self, subscription: Subscription) -> Generator[None]:
        session = subscription.session
        with self._lock:
            self._by_session.setdefault(session, set()).add(subscription)
        try:
            yield
        finally:
            with self._lock:
                self._by_session[session].remove(subscription)
                if not self._by_session[session]:
                    del self._by_session[session]

    def sessions(self) -> list[str]:
        with self._lock:
            return list(self._by_session)

    def wake(self, session: str) -> None:
        with self._lock:
            for subscription in self._by_session.get(session, ()):
                subscription.wake()


def publish(sql: Sql, seal: Seal, session: str, frames: Sequence[Frame]) -> None:
    latest = sql.rows("SELECT id, total FROM frames WHERE session = ? ORDER BY id DESC LIMIT 1", session)
    id, total = latest[0] if latest else (0, 0)
    before = total
    for frame in frames:
        if frame.kind == "start":
            drop(sql, session)
        # An id is a time in microseconds, so it keeps rising when earlier frames are gone.
        id = max(id + 1, now() * 1000)
        data = seal.close(frame.to_json(), "frame", session)
        total += len(data)
        sql.run(
            "INSERT INTO frames VALUES (?, ?, ?, ?, ?, ?)", session, id, frame.kind, frame.stream, total, data
        )
    if total // _TRIM_EVERY_BYTES > before // _TRIM_EVERY_BYTES:
        sql.run(
            "DELETE FROM frames WHERE session = ? AND total < ? AND kind <> 'start'",
            session,
            total - RETAINED_BYTES,
        )
    sql.announce(session)


def follow(sql: Sql, session: str) -> None:
    statement = (
        "INSERT INTO followers VALUES (?, ?) ON CONFLICT (session) DO UPDATE SET until = excluded.until"
    )
    sql.run(statement, session, now() + FOLLOW_MS)


def is_followed(sql: Sql, session: str) -> bool:
    return bool(sql.rows("SELECT 1 FROM followers WHERE session = ? AND until > ?", session, now()))


def drop(sql: Sql, session: str) -> None:
    sql.run("DELETE FROM frames WHERE session = ?", session)


def sweep(sql: Sql, abandoned_ms: int = ABANDONED_MS) -> None:
    """Delete the frames of finished replies, and those that nobody finished."""
    sql.run("DELETE FROM followers WHERE until < ?", now())
    sql.run(
        """DELETE FROM frames WHERE id < ?
        OR (session, stream) IN (SELECT session, stream FROM frames WHERE kind = 'end' AND id < ?)""",
        (now() + 1 - abandoned_ms) * 1000,
        (now() + 1 - FINISHED_MS) * 1000,
    )
