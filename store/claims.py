"""Which host's ledger holds each effectful call, so that no other host runs it as well."""

from .database import Sql, now

TABLE = """TABLE IF NOT EXISTS claims (
    session TEXT NOT NULL, call_key TEXT NOT NULL, ledger TEXT NOT NULL, claimed_at BIGINT NOT NULL,
    PRIMARY KEY (session, call_key))"""


def claim(sql: Sql, session: str, key: str, ledger: str) -> bool:
    [(holder,)] = sql.rows(
        """INSERT INTO claims VALUES (?, ?, ?, ?)
        ON CONFLICT (session, call_key) DO UPDATE SET ledger = claims.ledger RETURNING ledger""",
        session,
        key,
        ledger,
        now(),
    )
    return holder == ledger


def drop(sql: Sql, session: str) -> None:
    sql.run("DELETE FROM claims WHERE session = ?", session)


def sweep(sql: Sql, age: int) -> None:
    """A session may be parked in mid-call for weeks, so age counts from its own latest claim."""
    latest = "SELECT session, MAX(claimed_at) FROM claims GROUP BY session"
    for session, at in sql.rows(f"{latest} HAVING MAX(claimed_at) - MIN(claimed_at) > ?", age):
        sql.run("DELETE FROM claims WHERE session = ? AND claimed_at < ?", session, at - age)
