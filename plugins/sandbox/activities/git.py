"""The parts of a repository that a commit writes, and those through which git runs programs.

A command can write a `.git` file, so a pointer counts only if the repository points back.
"""

import os
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

RUNS_CODE = ("config", "config.worktree", "hooks", "commondir")
MAX_MODULE_DEPTH = 12
MAX_WORKTREES = 64
"""Each may cost a mount. Further ones are read-only."""


@dataclass(frozen=True)
class Repository:
    top: Path
    own: Path
    """The git folder of this working tree."""
    common: Path
    """The git folder that all of the repository's working trees share."""

    @property
    def project(self) -> Path:
        """The folder that stands for all of its working trees."""
        return self.common.parent if self.common.name == ".git" else self.common

    @property
    def commit_folders(self) -> list[Path]:
        """The least that a commit needs."""
        return [self.own, *(self.common / name for name in ("objects", "refs", "logs", "reftable"))]

    def guarded(self) -> Iterator[Path]:
        if self.own != self.top / ".git":
            yield self.top / ".git"
        if self.own != self.common:
            yield from (self.own / name for name in ("config.worktree", "commondir", "gitdir"))
        yield from (folder / name for folder in self._git_folders() for name in RUNS_CODE)

    def configs(self) -> list[Path]:
        return [folder / "config" for folder in self._git_folders()]

    def of_others(self, ours: Collection[Path]) -> list[Path]:
        """What belongs to the repository's other working trees, and to those that the user may yet add."""
        worktrees = self.common / "worktrees"
        if self.own != self.common:
            return [worktrees, self.common / "HEAD", self.common / "index"]
        return [worktrees] if worktrees.is_symlink() or {*worktrees.glob("*")} - {*ours} else []

    def worktrees_in(self, is_ours: Callable[[Path], bool]) -> list[Path]:
        """The git folders of the linked working trees that a session in the main one has."""
        entries = sorted(self.common.glob("worktrees/*")) if self.own == self.common else []
        real = (entry for entry in entries if os.path.realpath(entry) == str(entry))
        found = [entry for entry in real if (tree := _path_in(entry / "gitdir", r"(.+)")) and is_ours(tree)]
        return found[:MAX_WORKTREES]

    def _git_folders(self) -> list[Path]:
        return sorted({self.common, *_modules(self.common / "modules"), *_modules(self.own / "modules")})


def is_never_genuine(path: Path) -> bool:
    """Git writes `commondir` only for a linked worktree. Elsewhere it swaps in another config and hooks."""
    return path.name == "commondir" and path.parent.parent.name != "worktrees"


def is_config(path: Path) -> bool:
    return path.name == "config" and _is_git_folder(path.parent)


def repository_of(folder: Path) -> Repository | None:
    """A repository at the user's home counts only there: it holds dotfiles, and not this project."""
    for top in (folder, *folder.parents):
        if os.path.lexists(entry := top / ".git"):
            if entry.is_symlink() or (top != folder and top == Path.home()):
                return None
            return Repository(top, entry, entry) if entry.is_dir() else _pointed_to(top)
    return None


def _pointed_to(top: Path) -> Repository | None:
    own = _path_in(top / ".git", r"gitdir: (.+)")
    if own is None:
        return None
    if own.parent.name == "worktrees" and _path_in(own / "gitdir", r"(.+)") == top / ".git":
        common = own.parent.parent
    elif _path_in(own / "config", r"\s*worktree = (.+)") == top:
        common = own
    else:
        return None
    return Repository(top, own, common) if _is_git_folder(common) else None


def _path_in(file: Path, line: str) -> Path | None:
    if not file.is_file():
        return None
    with file.open("rb") as opened:
        found = re.search(f"(?m)^{line}$", os.fsdecode(opened.read(65536)))
    return Path(os.path.realpath(file.parent / found[1].strip())) if found and "\0" not in found[1] else None


def _is_git_folder(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def _modules(folder: Path, depth: int = 0) -> Iterator[Path]:
    if depth < MAX_MODULE_DEPTH and folder.is_dir() and not folder.is_symlink():
        if _is_git_folder(folder):
            yield folder
            yield from _modules(folder / "modules", depth + 1)
        else:
            for child in folder.iterdir():
                yield from _modules(child, depth + 1)
