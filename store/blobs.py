"""Blobs, and which events cite them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from .database import Sql, now
from .seal import Seal

_DIGEST = re.compile(r"[0-9a-f]{32}")


def cited(data: Any) -> Iterator[str]:
    """The digest of every `{"digest", "size"}` object in some JSON data."""
    pending = [data]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            digest = value.get("digest")
            if "size" in value and isinstance(digest, str) and _DIGEST.fullmatch(digest):
                yield digest
            pending.extend(value.values())
        elif isinstance(value, list | tuple):
            pending.extend(value)


def put(sql: Sql, seal: Seal, blobs: Mapping[str, bytes], *, ahead: bool) -> None:
    """`ahead` says that the event which cites them is yet to come.

    Ages have a table of their own, so that refreshing one does not write the content again.
    """
    renewal = "put_at = excluded.put_at" + (", put_again_at = excluded.put_at" if ahead else "")
    for digest in sorted(blobs):  # One order for all writers, so that they cannot deadlock.
        sql.run(
            f"INSERT INTO blob_ages VALUES (?, ?, 0) ON CONFLICT (digest) DO UPDATE SET {renewal}",
            digest,
            now(),
        )
        sql.run(
            "INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING",
            digest,
            seal.close(blobs[digest], "blob", digest),
        )


def cite(sql: Sql, strand: int, seq: int, digest: str) -> None:
    sql.run("INSERT INTO citations VALUES (?, ?, ?) ON CONFLICT DO NOTHING", strand, seq, digest)


def get(sql: Sql, seal: Seal, digest: str) -> bytes | None:
    rows = sql.rows("SELECT data FROM blobs WHERE digest = ?", digest)
    return seal.open(rows[0][0], "blob", digest) if rows else None
