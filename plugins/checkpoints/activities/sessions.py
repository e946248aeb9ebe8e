"""Which checkpoints a session uses. A subagent in its parent's folder shares the parent's."""

from pathlib import Path

from ....plugin import SessionFolder, Store
from ....plugin.events import SessionHeader
from ..records import Config
from .journal import Place
from .shadow import Shadow


async def open_shadow(
    store: Store, header: SessionHeader, workspace: str | None, limits: Config
) -> tuple[Shadow, dict[str, Place]]:
    """Also where each of the sessions above this one now is."""
    above: dict[str, Place] = {}
    while header.origin == "subagent" and header.parent_session and header.parent_session not in above:
        parent = await store.session(header.parent_session)
        if parent is None or (parent.header.cwd, parent.status.workspace) != (header.cwd, workspace):
            break
        header = parent.header
        above[header.id] = Place(seq=parent.head.seq, turn=parent.status.turn, step=parent.status.step)
    # The time tells it from a deleted session of the same id whose folder has not been swept yet.
    folder = SessionFolder.of(header.id).path / f"checkpoints-{header.created_at}"
    return Shadow(folder, Path(header.cwd or Path.cwd()), limits), above
