"""Each session's latest folded view. It is a cache, which a worker can make again from the log."""

from ..core.segments import Head
from .database import Sql
from .seal import Seal

TABLE = """TABLE views (
    session TEXT PRIMARY KEY, digest TEXT NOT NULL, seq BIGINT NOT NULL, data {bytes} NOT NULL)"""


def put(sql: Sql, seal: Seal, session: str, head: Head, data: bytes) -> None:
    """Nothing is kept of a session that has been removed meanwhile."""
    sql.run(
        """INSERT INTO views SELECT id, ?, ?, ? FROM sessions WHERE id = ?
        ON CONFLICT (session)
        DO UPDATE SET digest = excluded.digest, seq = excluded.seq, data = excluded.data""",
        head.digest,
        head.seq,
        seal.close(data, "view", head.digest),
        session,
    )


def get(sql: Sql, seal: Seal, session: str) -> tuple[Head, bytes] | None:
    for digest, seq, data in sql.rows("SELECT digest, seq, data FROM views WHERE session = ?", session):
        return Head(digest=digest, seq=seq), seal.open(data, "view", digest)
    return None
