"""PostgreSQL: one database for a fleet. Frames are in an unlogged table, and NOTIFY wakes subscribers."""

import asyncio
import re
import threading
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from typing import Any

import psycopg
from psycopg import errors
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.sql import Literal

from ..core.errors import PerdureError, SetupError, StoreUnavailable
from ..core.records import one_line
from .database import Dialect, Row, Sql, T
from .live import Listeners
from .pool import Pool

_CHANNEL = "perdure"
_LOG_LOCKS, _LIVE_LOCKS = 0x70657200, 0x70657201
_LISTEN_SECONDS = 0.2

_DEFAULTS = {
    "application_name": "perdure",
    "connect_timeout": "3",
    "keepalives_idle": "10",
    "keepalives_interval": "3",
    "tcp_user_timeout": "10000",
}
# A worker that is paused in a transaction must not hold its session's lock for long. And a plan
# made while a table was tiny must not go on scanning it.
_SETTINGS = """SET lock_timeout = '1s'; SET idle_in_transaction_session_timeout = '5s';
    SET enable_seqscan = off; SET jit = off; SET default_transaction_isolation = 'read committed';"""
_DURABLE = """SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""


class _Connection:
    def __init__(self, conninfo: str, durability: str) -> None:
        self.raw = psycopg.connect(conninfo, autocommit=True, client_encoding="utf8")
        self.announced: set[str] = set()
        self.script(_SETTINGS + durability)

    def script(self, statements: str) -> None:
        self.raw.execute(statements.encode(), prepare=False)

    def _execute(self, statement: str, values: Sequence[Any]) -> psycopg.Cursor[Row]:
        return self.raw.execute(statement.replace("?", "%s").encode(), values or None, binary=True)

    def rows(self, statement: str, *values: Any) -> list[Row]:
        return self._execute(statement, values).fetchall()

    def run(self, statement: str, *values: Any) -> int:
        return self._execute(statement, values).rowcount

    def announce(self, session: str) -> None:
        self.announced.add(session)

    def transact(self, locks: str, work: Callable[[Sql], T]) -> T:
        self.announced.clear()
        try:
            self.script(f"BEGIN; SELECT {locks}")
            result = work(self)
        except BaseException:
            with suppress(psycopg.Error):
                self.script("ROLLBACK")
            raise
        # After the commit: inside it, NOTIFY would make every session wait its turn for the disk.
        notices = (f"; NOTIFY {_CHANNEL}, {Literal(each).as_string(self.raw)}" for each in self.announced)
        self.script("COMMIT" + "".join(notices))
        return result

    def close(self) -> None:
        self.raw.close()


class _Tables:
    """Readers have connections of their own, so they never queue behind a writer that waits for a lock."""

    def __init__(self, name: str, connect: Callable[[], _Connection], size: int, locks: int) -> None:
        self._name = name
        self._locks = locks
        self._readers = Pool(size, connect)
        self._writers = Pool(size, connect)

    async def read(self, work: Callable[[Sql], T]) -> T:
        return await self._readers.run(lambda: self._attempt(self._readers, work))

    async def write(self, work: Callable[[Sql], T], *, key: str | None = None) -> T:
        locks = f"pg_advisory_xact_lock({self._locks})"
        if key is not None:
            turn = f"pg_advisory_xact_lock({self._locks}, {zlib.crc32(key.encode()) >> 1})"
            locks = f"pg_advisory_xact_lock_shared({self._locks}), {turn}"
        pool = self._writers
        return await pool.run(lambda: self._attempt(pool, lambda sql: sql.transact(locks, work)))

    def _attempt(self, pool: Pool[_Connection], work: Callable[[_Connection], T], again: bool = True) -> T:
        """A connection that died while idle, as in a restart, is replaced unseen.

        So is one to a standby, which a name can still lead to just after a failover.
        """
        sql = None
        try:
            sql = pool.connection()
            return work(sql)
        except psycopg.Error as error:
            if sql and (sql.raw.closed or isinstance(error, errors.ReadOnlySqlTransaction)):
                pool.discard_connection()
                if again:
                    return self._attempt(pool, work, again=False)
            raise _explained(self._name, error) from None

    def close(self) -> None:
        self._writers.close()
        self._readers.close()


def _explained(name: str, error: psycopg.Error) -> PerdureError:
    cause = one_line(error.diag.message_primary or str(error), 500)
    match error:
        case psycopg.DataError():
            return PerdureError(f"the store at {name} cannot hold this value: {cause}", code="INVALID_VALUE")
        case errors.InsufficientPrivilege() | errors.DuplicateTable() | errors.InvalidSchemaName():
            return SetupError(f"the store at {name} needs a schema of its own that it may write to: {cause}")
        case _:
            return StoreUnavailable(f"the store at {name} is unavailable: {cause}")


class Postgres:
    dialect: Dialect = "postgres"

    def __init__(self, url: str, listeners: Listeners) -> None:
        try:
            given = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except psycopg.Error:
            # The driver's message may quote the password.
            raise SetupError(
                "the store's URL is not of the form postgresql://USER:PASSWORD@HOST:PORT/DATABASE"
            ) from None
        port = f":{given['port']}" if "port" in given else ""
        self.name = f"postgresql://{given.get('host', '')}{port}/{given.get('dbname', '')}"
        conninfo = make_conninfo("", **(_DEFAULTS | given))
        self._unsynced = partial(_Connection, conninfo, "SET synchronous_commit = off")
        self.log = _Tables(self.name, partial(_Connection, conninfo, _DURABLE), 4, _LOG_LOCKS)
        self.live = _Tables(self.name, self._unsynced, 2, _LIVE_LOCKS)
        self._listeners = listeners
        self._closed = threading.Event()
        self._listening: threading.Thread | None = None

    def has_schema(self, sql: Sql) -> bool:
        [(encoding,)] = sql.rows("SELECT current_setting('server_encoding')")
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise SetupError(f"the database at {self.name} has the encoding {encoding}; the store needs UTF8")
        return bool(
            sql.rows(
                "SELECT 1 FROM pg_tables WHERE tablename = 'store_format' AND schemaname = current_schema"
            )
        )

    def containing(self, terms: Sequence[str]) -> tuple[str, list[str]]:
        patterns = ["%" + re.sub(r"[\\%_]", r"\\\g<0>", term) + "%" for term in terms]
        return " AND ".join(["folded LIKE ?"] * len(terms)), patterns

    def watch(self) -> None:
        if self._listening is None:
            self._listening = threading.Thread(target=self._listen, name="store-listener", daemon=True)
            self._listening.start()

    def _listen(self) -> None:
        while not self._closed.is_set():
            with suppress(psycopg.Error), closing(self._unsynced()) as sql:
                sql.script(f"LISTEN {_CHANNEL}")
                for session in self._listeners.sessions():  # For what happened while nobody listened.
                    self._listeners.wake(session)
                while not self._closed.is_set():
                    for notice in sql.raw.notifies(timeout=_LISTEN_SECONDS):
                        self._listeners.wake(notice.payload)
            self._closed.wait(_LISTEN_SECONDS)

    async def scrub(self) -> None:
        """The server's own vacuum reclaims deleted rows."""

    async def close(self) -> None:
        """The listener notices by itself, within moments."""
        self._closed.set()
        await asyncio.to_thread(self.log.close)
        await asyncio.to_thread(self.live.close)
