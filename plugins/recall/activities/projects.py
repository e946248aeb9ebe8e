"""Which folders are one project: a repository with its worktrees, or else a folder by itself."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_MAX_POINTER_BYTES = 4096


def in_project_of(own: str, folders: Iterable[str]) -> set[str]:
    project = _project(Path(own))
    # Where Perdure puts worktrees. One that has been deleted can no longer say whose it was.
    worktrees = Path(f"{project}.worktrees")

    def belongs(folder: Path) -> bool:
        return _project(folder) == project or (
            folder.is_relative_to(worktrees) and not os.path.lexists(folder)
        )

    return {folder for folder in set(folders) if folder and belongs(Path(folder))}


def _project(folder: Path) -> Path:
    for top in (folder, *folder.parents):
        # A repository of dotfiles does not make one project of all that is below it.
        if top in (Path.home(), top.parent):
            break
        if os.path.lexists(top / ".git"):
            return _main_checkout(top) or top
    return folder


def _main_checkout(top: Path) -> Path | None:
    """Of a linked worktree. An agent may write one end of the link, so both must agree."""
    with suppress(OSError, ValueError, RuntimeError):
        own = _pointed_at(top / ".git", "gitdir: ")
        if own.parent.name == "worktrees" and _pointed_at(own / "gitdir") == top.resolve() / ".git":
            shared = own.parent.parent
            return shared.parent if shared.name == ".git" else shared
    return None


def _pointed_at(pointer: Path, prefix: str = "") -> Path:
    if not pointer.is_file() or pointer.stat().st_size > _MAX_POINTER_BYTES:
        raise ValueError(f"{pointer} is no pointer of git's")
    return (pointer.parent / os.fsdecode(pointer.read_bytes()).rstrip("\r\n").removeprefix(prefix)).resolve()
