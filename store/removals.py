"""Which sessions were removed, so that a host can tell them from sessions that this store never had."""

from typing import TYPE_CHECKING, cast

from ..core.records import digest_of
from .base import Store
from .database import Sql

if TYPE_CHECKING:
    from .sql import SqlStore


def record(sql: Sql, session: str) -> None:
    """Only a digest stays, since the id may itself say something."""
    sql.run("INSERT INTO removals VALUES (?) ON CONFLICT DO NOTHING", digest_of(session.encode()))


async def was_removed(store: Store, session: str) -> bool:
    """It stays true if the id is used again."""
    query, digest = "SELECT 1 FROM removals WHERE digest = ?", digest_of(session.encode())
    return bool(await cast("SqlStore", store).backend.log.read(lambda sql: sql.rows(query, digest)))
