"""Which folders a person can grant, and the repositories in them that stay guarded."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from ....plugin import config_folder, paths
from .git import Repository, repository_of
from .layout import TMP
from .spelling import lies_in

SEARCHED_DEPTH = 3
SEARCHED_FOLDERS = 2000
_OF_THE_SYSTEM = tuple(map(Path, ("/dev", "/proc", "/sys", "/run", "/var/run")))


def objection(folder: Path, secrets: Sequence[Path], roots: Sequence[Path]) -> str | None:
    """Why no approval makes this real path writable."""
    if any(lies_in(folder, secret) for secret in secrets):
        return f"{folder} holds credentials or Perdure's own state"
    if not os.path.isdir(folder):  # noqa: PTH112 - never raises
        return f"{folder} is not a folder. Name one that exists"
    if any(lies_in(wide.resolve(), folder) for wide in (Path.home(), TMP)):
        return f"{folder} is too wide. Name a folder inside it"
    ours = (config_folder().resolve(), paths.cache().resolve())
    if any(lies_in(folder, place) for place in (*ours, *_OF_THE_SYSTEM)) and not lies_in(
        folder, Path("/run/media")
    ):
        return f"{folder} belongs to Perdure or to the system"
    if roots and not any(map(folder.is_relative_to, roots)):
        return f"the worker's workspace_roots do not include {folder}"
    if above := git_folder_around(folder.parent):
        return f"{folder} is a part of the repository {above}, whose hooks and config stay read-only"
    return None


def protected_inside(folder: Path, secrets: Sequence[Path]) -> Path | None:
    kept = (*secrets, config_folder().resolve(), paths.cache().resolve())
    return next((path for path in kept if folder in path.parents and os.access(path, os.F_OK)), None)


def git_folder_around(path: Path) -> Path | None:
    return next((above for above in (*reversed(path.parents), path) if _is_git_folder(above)), None)


def repositories_in(folder: Path) -> Iterator[Repository]:
    """Bare ones too. The nearest are found first, and the search is bounded."""
    level, left = [folder], SEARCHED_FOLDERS
    for _ in range(SEARCHED_DEPTH + 1):
        below = list[Path]()
        for path in level:
            if _is_git_folder(path):
                yield Repository(path, path, path)
                continue
            if os.path.lexists(path / ".git") and (found := repository_of(path)):
                yield found
            below += islice(_subfolders(path), max(0, left - len(below)))
        level, left = below, left - len(below)


def _subfolders(folder: Path) -> Iterator[Path]:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.name not in (".git", "node_modules") and entry.is_dir(follow_symlinks=False):
                yield Path(entry.path)


def _is_git_folder(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("HEAD", "objects", "refs"))  # noqa: PTH110
