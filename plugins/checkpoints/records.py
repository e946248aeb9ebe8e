"""Reviewing and undoing an agent's changes: what is asked of the workspace, and what it answers."""

from typing import Literal

from pydantic import Field

from ...plugin import Blob, Effect, Record, Typed

NOTICES = "checkpoints"
"""The key in a result's `meta` under which the workspace lists what the user should know."""
STALE = "STALE"
"""The code of an undo that was refused because the changes are no longer those that were shown."""
NOT_AS_SHOWN = "the changes are no longer those that were shown, so nothing was undone. Look at them again"
UNCERTAIN = "These changed while the agent was at work, but someone else may have changed them:"


class Config(Typed):
    max_files: int = Field(default=1_000_000, gt=0)
    """The most new or changed files that one checkpoint takes. The first takes the whole folder."""
    max_bytes: int = Field(default=512 * 2**20, gt=0)
    """The same for their total size. What the repository already has may be 16 times as large."""
    max_file_bytes: int = Field(default=20 * 2**20, gt=0)
    """A larger file gets no copy, unless a file tool changes it."""
    max_ignored_bytes: int = Field(default=4 * 2**20, gt=0)
    """The same for a file that git ignores."""
    max_listing_seconds: float = Field(default=30, gt=0)
    """A folder that takes longer to list is too large."""


class Selection(Record):
    to: int | None = None
    """Only the changes of calls after this seq."""
    turn: int | None = None
    """Only those of this turn."""
    paths: tuple[str, ...] = ()
    """Only these files and folders: absolute, or relative to the session's folder."""


class Hunk(Record):
    id: str
    text: str
    """As in a unified diff, from its `@@` line on."""


class Change(Record):
    id: str = ""
    """Names it to `undo`, for as long as it stays as it is."""
    uncertain: bool = False
    """Someone else may have made it, so it is undone only if it is named or confirmed."""
    conflict: str | None = None
    """Why it cannot be undone."""

    def _marks(self) -> str:
        return f"  [cannot be undone: {self.conflict}]" if self.conflict else ""


class FileChange(Change):
    path: str
    """Absolute if it is outside the working folder."""
    status: Literal["added", "modified", "deleted", "renamed"]
    old_path: str | None = None
    added: int | None = None
    """Lines. None for a binary file."""
    removed: int | None = None
    old_mode: str | None = None
    """In octal, as git writes it but with all the permission bits: 100640, or 120000 for a link."""
    new_mode: str | None = None
    hunks: tuple[Hunk, ...] = ()
    hidden: str | None = None
    """Why its lines are not shown."""
    in_patch: bool = True

    def line(self) -> str:
        size = "binary" if self.added is None else f"+{self.added} -{self.removed}"
        changed = self.old_mode and self.new_mode and self.old_mode != self.new_mode
        modes = f", mode {self.old_mode} -> {self.new_mode}" if changed else ""
        name = f"{self.old_path} -> {self.path}" if self.old_path else self.path
        return f"{self.status:<8}  {name}  ({size}{modes}){self._marks()}"


class GitChange(Change):
    """To a branch, a tag, a stash, HEAD, the index or the repository as a whole."""

    name: str
    what: str

    def line(self) -> str:
        return f"git       {self.name}: {self.what}{self._marks()}"


class Conflict(Record):
    path: str
    reason: str


class Checkpoint(Record):
    """A call that changed files."""

    seq: int
    """Undoing to any earlier seq takes it back."""
    turn: int
    step: int
    tool: str
    files: int


class Changes(Record):
    """What undo would take back."""

    files: tuple[FileChange, ...] = ()
    git: tuple[GitChange, ...] = ()
    lost: tuple[Conflict, ...] = ()
    """What the agent changed that has no copy."""
    checkpoints: tuple[Checkpoint, ...] = ()
    patch: Blob | None = None
    fingerprint: str = ""
    """With this, `undo` takes back exactly this list or nothing."""
    problem: str | None = None
    """Why the patch is missing, or must not be applied."""

    def summary(self) -> str:
        changes = (*self.files, *self.git)
        lines = [change.line() for change in changes if not change.uncertain]
        lines += [f"lost      {each.path}: {each.reason}" for each in self.lost]
        if doubtful := [change.line() for change in changes if change.uncertain]:
            lines += [UNCERTAIN, *doubtful]
        return "\n".join(lines) or "The agent has changed no files."


class Undone(Record):
    restored: tuple[str, ...] = ()
    git: tuple[str, ...] = ()
    """The parts of the repository that were set back."""
    conflicts: tuple[Conflict, ...] = ()
    """What was left as it is, because a later change is in the way."""
    uncertain: tuple[str, ...] = ()
    """What was left as it is, because it was neither named nor confirmed."""
    lost: tuple[Conflict, ...] = ()

    @property
    def complete(self) -> bool:
        return not (self.conflicts or self.uncertain or self.lost)

    def summary(self) -> str:
        lines = [f"restored  {name}" for name in (*self.restored, *self.git)]
        lines += [f"conflict  {each.path}: {each.reason}" for each in self.conflicts]
        lines += [f"lost      {each.path}: {each.reason}" for each in self.lost]
        lines += [f"left      {name}: it may be someone else's change" for name in self.uncertain]
        return "\n".join(lines) or "There was nothing to take back."


class Revert(Selection):
    id: str
    """Makes a repeated attempt harmless."""
    redo: bool = False
    """Take back the last undo instead."""
    only: tuple[str, ...] = ()
    """The ids of changes and hunks."""
    uncertain: bool = False
    expect: str | None = None


class Report(Record):
    whole: Blob
    """`Changes` or `Undone` as JSON, which can be too large for history."""
    summary: str
    """Its first lines, for a person."""
    touched: str = ""
    """The first of the files that were rewritten, for the model."""


class Line(Record):
    path: str
    number: int


class Origin(Record):
    """The call that wrote a line. There is no session if it was none of this one's."""

    session: str | None = None
    seq: int = 0
    turn: int = 0
    step: int = 0
    tool: str = ""
    time: int = 0
    """When the change was recorded, in milliseconds since the epoch."""
    uncertain: bool = False


REVIEW = Effect("review_changes", Selection, Report)
REVERT = Effect("revert_changes", Revert, Report)
BLAME = Effect("blame_line", Line, Origin)
