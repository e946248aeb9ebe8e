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
    exact: bool = False
    """Only what has changed since `files` is its work, whatever has become of those files at home."""
    reserved_for: str | None = None
    """The session for which it was made ahead of time."""
    copied: tuple[str, ...] = ()
    """What it was given that git leaves out, and when, in nanoseconds."""
    copied_at: int = 0
    variables: dict[str, str] = {}
    """Those of the environment that commands in it get with other values."""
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
