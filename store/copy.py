"""Copying sessions between stores: from SQLite to PostgreSQL, or into an encrypted store."""

from dataclasses import dataclass, field
from functools import partial

from ..core.segments import Segment
from . import blobs, branches
from .appending import HeadMove, SegmentWrite
from .base import Store, StoredSession
from .branches import Span
from .database import Sql

_BLOBS_AT_ONCE = 200


@dataclass
class Copied:
    """The ids of the source's sessions, by what became of them."""

    copied: list[str] = field(default_factory=list)
    current: list[str] = field(default_factory=list)
    """The target already had all of their events."""
    conflicting: list[str] = field(default_factory=list)
    """The target has a different log under the same id, which was left alone."""


async def copy_sessions(source: Store, target: Store) -> Copied:
    """Copy each session's live branch, and all blobs. Running it again copies only what is new.

    Segments keep their digests, so the heads that workflows hold are good in the target too.
    """
    sessions = await source.sessions()
    await _copy_blobs(source, target)
    result = Copied()
    for session in reversed(sessions):
        id = session.header.id
        present = await target.session(id)
        start = present.head.seq + 1 if present else 0
        if present and await target.shared_length(present.head, session.head) > session.head.seq:
            result.current.append(id)
        elif present and await source.shared_length(present.head, session.head) < start:
            result.conflicting.append(id)
        else:
            await _copy_session(source, target, session, start)
            result.copied.append(id)
    return result


async def _copy_blobs(source: Store, target: Store) -> None:
    def listed(sql: Sql, after: str) -> list[str]:
        query = "SELECT digest FROM blob_ages WHERE digest > ? ORDER BY digest LIMIT ?"
        return [digest for (digest,) in sql.rows(query, after, _BLOBS_AT_ONCE)]

    def missing(sql: Sql, digests: list[str]) -> list[str]:
        query = f"SELECT digest FROM blob_ages WHERE digest IN ({', '.join('?' * len(digests))})"
        return sorted(set(digests) - {digest for (digest,) in sql.rows(query, *digests)})

    async def store(batch: dict[str, bytes]) -> None:
        await target.backend.log.write(
            lambda sql: blobs.put(sql, target.seal, batch, ahead=False), key="copy"
        )

    after = ""
    while digests := await source.backend.log.read(partial(listed, after=after)):
        batch: dict[str, bytes] = {}
        for digest in await target.backend.log.read(partial(missing, digests=digests)):
            data = await source.backend.log.read(partial(blobs.get, seal=source.seal, digest=digest))
            if data is not None:
                batch[digest] = data
            if sum(map(len, batch.values())) > branches.PAGE_BYTES:
                await store(batch)
                batch = {}
        await store(batch)
        after = digests[-1]


async def _copy_session(source: Store, target: Store, session: StoredSession, start: int) -> None:
    head, id = session.head, session.header.id

    def read(sql: Sql, span: Span) -> tuple[str | None, int, dict[str, Segment]]:
        page = branches.page(sql, source.seal, span)
        [(owner, first)] = sql.rows("SELECT session, first_seq FROM strands WHERE id = ?", span.strand)
        return owner, first, page

    def write(sql: Sql, owner: str | None, first: int, page: dict[str, Segment]) -> None:
        for digest, segment in page.items():
            place = SegmentWrite(target.seal, owner, segment, digest=digest)
            place(sql, new_strand=segment.events[0].seq == first)

    def move_head(sql: Sql) -> None:
        [(strand,)] = sql.rows("SELECT strand FROM segments WHERE digest = ?", head.digest)
        move = HeadMove(target.seal, session.header, head, session.writer, session.status)
        move(sql, strand, session.updated_at)

    for span in await source.backend.log.read(lambda sql: branches.spans(sql, head, start, head.seq + 1)):
        while span.start < span.stop:
            owner, first, page = await source.backend.log.read(partial(read, span=span))
            await target.backend.log.write(
                partial(write, owner=owner, first=first, page=page), key=owner or id
            )
            span = span._replace(start=next(reversed(page.values())).events[-1].seq + 1)
    await target.backend.log.write(move_head, key=id)
