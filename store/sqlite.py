"""SQLite: one file for the log, synced at each commit, and one for frames, which is not."""

import asyncio
import json
import queue
import sqlite3
import threading
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import PerdureError, SetupError, StoreUnavailable
from . import claims
from .database import Dialect, Row, Sql, T
from .live import FOLLOWERS, Listeners
from .pool import Pool
from .schema import FRAMES

BUSY_SECONDS = 1.0
"""A write may wait this long for the batch ahead of it and again for its own, in a 3 s attempt."""
POLL_SECONDS = 0.015
_SETUP_SECONDS = 10.0
_READERS = 4
_MAX_BATCH = 256
_MAX_TRIGRAMS = 32


class _Connection:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.raw = connection
        self.announced: set[str] = set()

    def rows(self, statement: str, *values: Any) -> list[Row]:
        return self.raw.execute(statement, values).fetchall()

    def run(self, statement: str, *values: Any) -> int:
        return self.raw.execute(statement, values).rowcount

    def announce(self, session: str) -> None:
        self.announced.add(session)

    def close(self) -> None:
        self.raw.close()


class _Write(NamedTuple):
    work: Callable[[Sql], Any]
    done: Future[Any]


class _File:
    """One thread writes, committing together all that is waiting. Readers have threads of their own."""

    def __init__(self, path: Path, listeners: Listeners, setup: Sequence[str]) -> None:
        self._path = path
        self._listeners = listeners
        self._setup = setup
        self._readers = Pool(_READERS, self._connect)
        self._writer = Pool(1, self._connect)
        self._waiting: queue.SimpleQueue[_Write] = queue.SimpleQueue()

    async def read(self, work: Callable[[Sql], T]) -> T:
        return await self._readers.run(lambda: self.read_here(work))

    def read_here(self, work: Callable[[Sql], T]) -> T:
        with self._explained():
            return work(self._readers.connection())

    async def write(self, work: Callable[[Sql], T], *, key: str | None = None) -> T:
        done: Future[T] = Future()
        self._waiting.put(_Write(work, done))
        self._writer.submit(self._write_waiting)
        return await asyncio.wrap_future(done)

    def _write_waiting(self) -> None:
        waiting = [self._waiting.get() for _ in range(min(self._waiting.qsize(), _MAX_BATCH))]
        if batch := [write for write in waiting if write.done.set_running_or_notify_cancel()]:
            self._settle(batch)

    def _settle(self, batch: list[_Write]) -> None:
        began = False
        try:
            with self._explained():
                sql = self._writer.connection()
                sql.announced.clear()
                sql.run("BEGIN IMMEDIATE")
                began = True
                with sql.raw:
                    results = [write.work(sql) for write in batch]
        except Exception as error:
            if began and len(batch) > 1:  # One bad write must not fail the others.
                self._settle(batch[: len(batch) // 2])
                self._settle(batch[len(batch) // 2 :])
            else:
                for write in batch:
                    write.done.set_exception(error)
            return
        for write, result in zip(batch, results, strict=True):
            write.done.set_result(result)
        for session in sql.announced:
            self._listeners.wake(session)

    def _connect(self) -> _Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = sqlite3.connect(self._path, BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        try:
            # Not by opening the file ourselves: closing it would drop this process's locks on it.
            if self._path.stat().st_size == 0:
                self._path.chmod(0o600)
            for statement in ("PRAGMA journal_mode = WAL", "PRAGMA secure_delete = ON", *self._setup):
                _run_when_free(connection, statement)
        except BaseException:
            connection.close()
            raise
        return _Connection(connection)

    @contextmanager
    def _explained(self) -> Generator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise SetupError(f"{self._path} is damaged or is not a Perdure store: {error}") from error
            raise StoreUnavailable(f"the store at {self._path} is unavailable: {error}") from error

    async def empty_journal(self) -> None:
        """Old versions of pages stay in the write-ahead log until it is cut. A reader can put that off."""
        await self.read(lambda sql: sql.rows("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        self._writer.close()
        self._readers.close()


def _run_when_free(connection: sqlite3.Connection, statement: str) -> None:
    """SQLite does not wait for a lock when processes race to put a new file in WAL mode."""
    deadline = time.monotonic() + _SETUP_SECONDS
    while True:
        try:
            connection.execute(statement).fetchall()
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class Sqlite:
    dialect: Dialect = "sqlite"

    def __init__(self, path: Path, listeners: Listeners) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise SetupError(
                f"the store needs SQLite 3.35 or later; this Python has {sqlite3.sqlite_version}"
            )
        if (path := path.absolute()).is_dir():
            raise SetupError(f"{path} is a folder: a SQLite store is a file, such as {path / 'store.db'}")
        self.name = str(path)
        limit = "PRAGMA journal_size_limit = 16777216"
        self.log = _File(path, listeners, ("PRAGMA synchronous = FULL", "PRAGMA fullfsync = ON", limit))
        # NORMAL syncs only at checkpoints, and unlike OFF it leaves a sound file after a power cut.
        frames = ("PRAGMA synchronous = NORMAL", limit, f"CREATE {FRAMES.format(bytes='BLOB')}")
        tables = (f"CREATE {claims.TABLE}", f"CREATE {FOLLOWERS}")
        self.live = _File(path.with_name(f"{path.name}.live"), listeners, (*frames, *tables))
        self._listeners = listeners
        self._closed = False
        self._subscribed = threading.Event()
        self._polling: threading.Thread | None = None

    def has_schema(self, sql: Sql) -> bool:
        tables = {name for (name,) in sql.rows("SELECT name FROM sqlite_master")}
        if tables and "store_format" not in tables:
            raise SetupError(f"{self.name} is a database of some other program, not a Perdure store")
        return bool(tables)

    def containing(self, terms: Sequence[str]) -> tuple[str, list[str]]:
        conditions, values = ["instr(folded, ?)"] * len(terms), list(terms)
        trigrams = sorted({term[at : at + 3] for term in terms for at in range(len(term) - 2)})
        if trigrams:
            conditions.append("id IN (SELECT rowid FROM trigrams WHERE trigrams MATCH ?)")
            values.append(" ".join('"' + each.replace('"', '""') + '"' for each in trigrams[:_MAX_TRIGRAMS]))
        return " AND ".join(conditions), values

    def watch(self) -> None:
        self._subscribed.set()
        if self._polling is None and not self._closed:
            self._polling = threading.Thread(target=self._poll, name="store-poller", daemon=True)
            self._polling.start()

    def _poll(self) -> None:
        heads = _Watch(self.log, "SELECT digest || updated_at FROM sessions WHERE id = value")
        frames = _Watch(self.live, "SELECT MAX(id) FROM frames WHERE session = value")
        while not self._closed:
            self._subscribed.clear()
            sessions = self._listeners.sessions()
            for watch in (heads, frames):
                with suppress(PerdureError):
                    for session in watch.changed(sessions):
                        self._listeners.wake(session)
            if not self._closed:
                self._subscribed.wait(POLL_SECONDS if sessions else None)

    async def scrub(self) -> None:
        # The index forgets deleted rows as its parts merge. The number bounds the pages written.
        await self.log.write(
            lambda sql: sql.run("INSERT INTO trigrams (trigrams, rank) VALUES ('merge', -2000)")
        )
        await self.log.empty_journal()
        await self.live.empty_journal()

    async def close(self) -> None:
        self._closed = True
        self._subscribed.set()
        await asyncio.to_thread(self._close)

    def _close(self) -> None:
        if self._polling:
            self._polling.join()
        self.log.close()
        self.live.close()


class _Watch:
    """Tells which sessions have changed in a file. While nobody writes, it reads no table."""

    def __init__(self, file: _File, mark: str) -> None:
        self._file = file
        self._query = f"SELECT value, ({mark}) FROM (SELECT value FROM json_each(?))"
        self._seen: object = None
        self._marks: dict[str, object] = {}

    def changed(self, sessions: list[str]) -> list[str]:
        """A session that is new here counts as changed: it may have, since its subscriber looked."""
        state = (self._file.read_here(lambda sql: sql.rows("PRAGMA data_version")), sessions)
        if state == self._seen:
            return []
        marks = dict(self._file.read_here(lambda sql: sql.rows(self._query, json.dumps(sessions))))
        before, self._marks, self._seen = self._marks, marks, state
        return [
            session for session, mark in marks.items() if session not in before or before[session] != mark
        ]
