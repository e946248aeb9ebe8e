"""The sessions in an editor's history."""

from collections.abc import Iterable
from datetime import UTC, datetime

from acp import schema

from ...store.base import StoredSession
from ..cli.describe import describe_title
from ..starting import full_path

PAGE = 100


def page_of(
    sessions: Iterable[StoredSession], cwd: str | None, cursor: str | None
) -> schema.ListSessionsResponse:
    """Editors open a session with each panel, so those in which nothing was said are left out."""
    folder = cwd and full_path(cwd)
    found = [
        stored
        for stored in sessions
        if stored.header.origin != "subagent"
        and (stored.status.turn or stored.status.queued)
        and (not folder or folder in (stored.status.cwd, stored.header.cwd))
        and (not cursor or _position(stored) < cursor)
    ]
    page = sorted(found, key=_position, reverse=True)[:PAGE]
    return schema.ListSessionsResponse(
        sessions=[_listed(stored, cwd) for stored in page],
        next_cursor=_position(page[-1]) if len(found) > PAGE else None,
    )


def _position(stored: StoredSession) -> str:
    return f"{stored.updated_at:015} {stored.header.id}"


def _listed(stored: StoredSession, cwd: str | None) -> schema.SessionInfo:
    """It keeps the editor's spelling of the folder, which may be a link."""
    title = describe_title(stored.header, stored.status.title) or stored.header.id
    return schema.SessionInfo(
        session_id=stored.header.id,
        cwd=cwd or stored.status.cwd or "/",
        title=title,
        updated_at=datetime.fromtimestamp(stored.updated_at / 1000, UTC).isoformat(),
    )
