"""What is remembered of a worktree. It lies in Perdure's home, and outlives the session."""

from pathlib import Path
from typing import Self

from ....plugin import Record, file_name, overwrite, paths, read_if_there


class Origin(Record):
    home: str | None = None
    """The working tree that its work belongs in. None is the repository's main one."""
    files: str | None = None
    """A git tree of its files when it was forked, or last merged."""
    home_had_them: bool = False
    brought: tuple[str, ...] = ()
    """The files that merges have written at home."""
    bringing: tuple[str, ...] = ()
    """Those of a merge that has not ended."""
    removing: bool = False
    """Its removal has begun. That counts only once the folder has left its place."""

    @classmethod
    def of(cls, worktree: Path) -> Self | None:
        data = read_if_there(_place(worktree))
        return cls.model_validate_json(data) if data else None

    def save(self, worktree: Path) -> None:
        overwrite(_place(worktree), self.to_json())


def _place(worktree: Path) -> Path:
    return paths.home() / "worktrees" / file_name(str(worktree))
