"""The store's tables, its format version and the migrations between versions."""

import asyncio
import time
from collections.abc import Callable

from ..core.encryption import KEY_VARIABLE, Cipher, WrongKey
from ..core.errors import SetupError, StoreUnavailable
from . import claims, live, views
from .database import Backend, Dialect, Sql
from .seal import Seal

_MIGRATION_WAIT_SECONDS = 10

_TYPES: dict[Dialect, dict[str, str]] = {
    "sqlite": {"id": "INTEGER PRIMARY KEY AUTOINCREMENT", "bytes": "BLOB"},
    "postgres": {"id": "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY", "bytes": "BYTEA"},
}

_TABLES = (
    "CREATE TABLE store_format (version BIGINT NOT NULL, key_check {bytes})",
    """CREATE TABLE strands (
        id {id}, session TEXT, parent BIGINT, first_seq BIGINT NOT NULL, indexed_to BIGINT NOT NULL)""",
    "CREATE INDEX strands_by_parent ON strands (parent)",
    "CREATE INDEX strands_by_session ON strands (session)",
    """CREATE TABLE segments (
        digest TEXT PRIMARY KEY, strand BIGINT NOT NULL, first_seq BIGINT NOT NULL, last_seq BIGINT NOT NULL,
        stored_at BIGINT NOT NULL, size BIGINT NOT NULL, data {bytes} NOT NULL)""",
    "CREATE UNIQUE INDEX segments_in_order ON segments (strand, last_seq)",
    """CREATE TABLE sessions (
        id TEXT PRIMARY KEY, strand BIGINT NOT NULL, digest TEXT NOT NULL, seq BIGINT NOT NULL,
        run BIGINT NOT NULL, run_id TEXT NOT NULL, history_length BIGINT NOT NULL,
        signals_applied BIGINT NOT NULL, updated_at BIGINT NOT NULL,
        header {bytes} NOT NULL, status {bytes} NOT NULL)""",
    "CREATE INDEX sessions_by_strand ON sessions (strand)",
    "CREATE TABLE runs (id {id}, session TEXT NOT NULL, run_id TEXT NOT NULL, UNIQUE (session, run_id))",
    "CREATE TABLE removals (digest TEXT PRIMARY KEY)",
    "CREATE TABLE blobs (digest TEXT PRIMARY KEY, data {bytes} NOT NULL)",
    "CREATE TABLE blob_ages (digest TEXT PRIMARY KEY, put_at BIGINT NOT NULL, put_again_at BIGINT NOT NULL)",
    """CREATE TABLE citations (
        strand BIGINT NOT NULL, seq BIGINT NOT NULL, digest TEXT NOT NULL,
        PRIMARY KEY (strand, seq, digest))""",
    "CREATE INDEX citations_by_blob ON citations (digest)",
    """CREATE TABLE texts (
        id {id}, strand BIGINT NOT NULL, seq BIGINT NOT NULL, time BIGINT NOT NULL, folded TEXT NOT NULL,
        UNIQUE (strand, seq))""",
    "CREATE INDEX texts_by_time ON texts (time, seq, strand)",
)

FRAMES = """TABLE IF NOT EXISTS frames (
    session TEXT NOT NULL, id BIGINT NOT NULL, kind TEXT NOT NULL, stream TEXT NOT NULL,
    total BIGINT NOT NULL, data {bytes} NOT NULL, PRIMARY KEY (session, id))"""

_TEXT_REMOVED = """CREATE TRIGGER text_removed AFTER DELETE ON texts BEGIN
    INSERT INTO trigrams (trigrams, rowid, folded) VALUES ('delete', old.id, old.folded); END"""

_PARTICULAR: dict[Dialect, tuple[str, ...]] = {
    "sqlite": (
        """CREATE VIRTUAL TABLE trigrams USING fts5(
            folded, content=texts, content_rowid=id, detail=none, tokenize='trigram case_sensitive 1')""",
        """CREATE TRIGGER text_added AFTER INSERT ON texts BEGIN
            INSERT INTO trigrams (rowid, folded) VALUES (new.id, new.folded); END""",
        _TEXT_REMOVED,
    ),
    "postgres": (
        f"CREATE UNLOGGED {FRAMES}",
        f"CREATE {claims.TABLE}",
        # The index only makes search faster, so a server that cannot have it is still of use.
        """DO $$ BEGIN
            CREATE EXTENSION IF NOT EXISTS pg_trgm;
            CREATE INDEX trigrams ON texts USING gin (folded gin_trgm_ops);
        EXCEPTION WHEN insufficient_privilege OR undefined_file OR undefined_object OR feature_not_supported
        THEN NULL; END $$""",
    ),
}


def _create(sql: Sql, dialect: Dialect) -> None:
    for statement in (*_TABLES, *_PARTICULAR[dialect]):
        sql.run(statement.format(**_TYPES[dialect]))


def _index_afresh(sql: Sql, dialect: Dialect) -> None:
    """The next search fills the index again, with rewinds and without the runtime context."""
    # Through the trigger, SQLite would take each text apart once more.
    sqlite = (
        "DROP TRIGGER text_removed",
        "DELETE FROM texts",
        "INSERT INTO trigrams (trigrams) VALUES ('delete-all')",
        _TEXT_REMOVED,
    )
    for statement in sqlite if dialect == "sqlite" else ("TRUNCATE texts",):
        sql.run(statement)
    sql.run("UPDATE strands SET indexed_to = first_seq")
    sql.run("ALTER TABLE texts ADD COLUMN rewound_to BIGINT")
    sql.run("CREATE INDEX rewinds ON texts (strand, seq, rewound_to) WHERE rewound_to IS NOT NULL")


def _add_views_and_followers(sql: Sql, dialect: Dialect) -> None:
    sql.run(f"CREATE {views.TABLE.format(**_TYPES[dialect])}")
    if dialect == "postgres":  # SQLite has them in its second file.
        sql.run(f"CREATE UNLOGGED {live.FOLLOWERS}")


MIGRATIONS: list[Callable[[Sql, Dialect], None]] = [_create, _index_afresh, _add_views_and_followers]
"""Step n takes a store from version n to n + 1. A released step never changes."""


async def prepare(backend: Backend, cipher: Cipher | None, *, allow_plain: bool) -> Seal:
    """Bring the store to this version, all or nothing, and check the key."""

    def inspect(sql: Sql) -> tuple[int, bytes | None]:
        if not backend.has_schema(sql):
            return 0, None
        [(version, key_check)] = sql.rows("SELECT version, key_check FROM store_format")
        if version > len(MIGRATIONS):
            raise SetupError(
                f"the store at {backend.name} has format version {version}, and this Perdure reads "
                f"up to version {len(MIGRATIONS)}: upgrade Perdure",
                code="STORE_TOO_NEW",
            )
        return version, key_check

    def migrate(sql: Sql) -> bytes | None:
        version, key_check = inspect(sql)
        for step in MIGRATIONS[version:]:
            step(sql, backend.dialect)
        if version == 0:
            key_check = cipher.seal(b"", "the store") if cipher else None
            sql.run("INSERT INTO store_format VALUES (0, ?)", key_check)
        sql.run("UPDATE store_format SET version = ?", len(MIGRATIONS))
        return key_check

    # A store that is up to date opens without a write, so a full or locked one can still be read.
    version, key_check = await backend.log.read(inspect)
    deadline = time.monotonic() + _MIGRATION_WAIT_SECONDS
    while version < len(MIGRATIONS):
        try:
            version, key_check = len(MIGRATIONS), await backend.log.write(migrate)
        except StoreUnavailable:  # Another process may be migrating it.
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.1)
    return _seal(backend.name, key_check, cipher, allow_plain)


def _seal(name: str, key_check: bytes | None, cipher: Cipher | None, allow_plain: bool) -> Seal:
    if key_check is None:
        if cipher and not allow_plain:
            raise WrongKey(
                f"{KEY_VARIABLE} is set, but the store at {name} is not encrypted: "
                "unset it, or copy the sessions to a new store"
            )
        return Seal(None)
    if cipher is None:
        raise WrongKey(f"the store at {name} is encrypted: set {KEY_VARIABLE} to its key")
    try:
        cipher.open(key_check, "the store")
    except WrongKey:
        raise WrongKey(f"{KEY_VARIABLE} is not the key of the store at {name}") from None
    return Seal(cipher)
