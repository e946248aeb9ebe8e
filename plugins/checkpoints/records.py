"""Reviewing and undoing an agent's changes: what is asked of the workspace, and what it answers."""

from typing import Literal

from pydantic import Field

from ...plugin import Blob, Effect, Record, Typed

NOTICES = "checkpoints"
"""The key in a result's `meta` under which the workspace lists what the user should know."""


class Config(Typed):
    max_files: int = Field(default=50_000, gt=0)
    """The most new or changed files that one checkpoint takes. The first takes the whole folder."""
    max_bytes: int = Field(default=512 * 2**20, gt=0)
    """The same for their total size."""
    max_file_bytes: int = Field(default=20 * 2**20, gt=0)
    """A larger file is left out."""
    max_listing_seconds: float = Field(default=10, gt=0)
    """A folder that takes longer to list is too large."""


class Selection(Record):
    to: int | None = None
    """Only the changes of calls after this seq."""
    paths: tuple[str, ...] = ()
    """Only these files and folders: absolute, or relative to the session's folder."""


class FileChange(Record):
    path: str
    status: Literal["added", "modified", "deleted"]
    added: int | None = None
    """Lines. None for a binary file."""
    removed: int | None = None
    old_mode: str | None = None
    """In octal, as git writes it but with all the permission bits: 100640, or 120000 for a link."""
    new_mode: str | None = None


class Checkpoint(Record):
    """A call that changed files."""

    seq: int
    """Undoing to any earlier seq takes it back."""
    turn: int
    step: int
    tool: str
    files: int


class Changes(Record):
    files: tuple[FileChange, ...] = ()
    checkpoints: tuple[Checkpoint, ...] = ()
    patch: Blob | None = None
    problem: str | None = None
    """Why the latest changes may be missing."""

    def summary(self) -> str:
        def line(file: FileChange) -> str:
            size = "binary" if file.added is None else f"+{file.added} -{file.removed}"
            changed = file.status == "modified" and file.old_mode != file.new_mode
            modes = f", mode {file.old_mode} -> {file.new_mode}" if changed else ""
            return f"{file.status:<8}  {file.path}  ({size}{modes})"

        return "\n".join(map(line, self.files)) or "The agent has changed no files."


class Conflict(Record):
    path: str
    reason: str


class Undone(Record):
    restored: tuple[str, ...] = ()
    conflicts: tuple[Conflict, ...] = ()
    """Files that were left as they are."""

    def summary(self) -> str:
        lines = [f"restored  {path}" for path in self.restored]
        lines += [f"conflict  {conflict.path}: {conflict.reason}" for conflict in self.conflicts]
        return "\n".join(lines) or "There was nothing to take back."


class Revert(Selection):
    id: str
    """Makes a repeated attempt harmless."""
    redo: bool = False
    """Take back the last undo instead."""


class Report(Record):
    whole: Blob
    """`Changes` or `Undone` as JSON, which can be too large for history."""
    summary: str
    """Its first lines, for a person."""
    touched: str = ""
    """The first of the files that were rewritten, for the model."""


REVIEW = Effect("review_changes", Selection, Report)
REVERT = Effect("revert_changes", Revert, Report)
