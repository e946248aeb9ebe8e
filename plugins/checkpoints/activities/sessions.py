"""Which checkpoints a session uses. A subagent in its parent's folder shares the parent's."""

import os
from collections.abc import Iterable
from pathlib import Path

from ....plugin import SessionFolder, Store, ToolContext
from ....plugin.events import SessionHeader
from ..records import Config
from .journal import Place
from .shadow import Shadow


async def shadow_of(ctx: ToolContext) -> tuple[Shadow, dict[str, Place]]:
    header, options = ctx.session.session, ctx.session.options
    names = [*(options.add_dirs or ()), *ctx.folder.granted()]
    return await open_shadow(ctx.store, header, options.workspace, ctx.config(Config), names)


async def open_shadow(
    store: Store, header: SessionHeader, workspace: str | None, limits: Config, added: Iterable[str] = ()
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
    root = Path(header.cwd or Path.cwd())
    folders = (Path(os.path.realpath(root / os.path.expanduser(name))) for name in added)  # noqa: PTH111
    return Shadow(folder, root, limits, [path for path in folders if _needs_checkpoints(path, root)]), above


def _needs_checkpoints(folder: Path, root: Path) -> bool:
    """A bare repository is granted for a push, which undo does not take back."""
    is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return folder.is_dir() and not (is_bare or folder.is_relative_to(root))
