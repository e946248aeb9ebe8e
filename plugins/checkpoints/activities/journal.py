"""What is kept about a session's folders, beside git's objects.

A path is bytes: relative inside the working folder, and otherwise absolute. Under `.git` it stands for
a part of the repository, as `repository.py` lists.
"""

import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from .git import LINK, Stored


class Kept(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)

    def packed(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()


class Version(Kept):
    mode: int
    """As `stat` gives it, with all the permission bits. A link has none."""
    blob: str
    """With the mode 0 it is no blob, but the value of a part of a repository."""

    @property
    def stored(self) -> Stored:
        return git_mode(self.mode), self.blob


class Edit(Kept):
    path: bytes
    before: Version | None
    after: Version | None
    uncertain: bool = False
    """Someone else may have made it, or part of it."""
    ignored: bool = False
    """Git ignores the file, so it may hold secrets."""
    origins: dict[bytes, str] = {}
    """The files that were moved to this path, and the blob that each had."""
    base: str = ""
    """For an entry of the index: the commit that was checked out before."""


class Place(Kept):
    """A point in a session's log."""

    seq: int
    turn: int
    step: int


class Author(Kept):
    key: str
    tool: str
    places: dict[str, Place]
    """Where each session was that delegated to the call's in the same folder, and last, that one."""
    called_at: Place | None = None
    """If the call had returned, and left a program that made the change."""
    unwatched: bool = True
    """The call may change files in ways that leave no evidence."""


class Entry(Kept):
    """What one call, undo or redo changed. The user's own edits lie between entries."""

    author: Author
    edits: list[Edit]
    before: str
    """The whole working folder, as a tree."""
    after: str
    lost: dict[bytes, str] = {}
    """What changed and has no copy, and why."""
    undoes: dict[bytes, list[int]] | None = None
    """For an undo: by path, the entries whose edits it takes back."""
    redoes: int | None = None
    """For a redo: the undo that it takes back."""
    conflicts: dict[bytes, str] = {}
    unconfirmed: list[bytes] = []
    """For an undo: what it left because that is uncertain."""


class Snapshot(Kept):
    """A folder as it was last seen. Its paths start at that folder."""

    tree: str
    index: str
    """The file in which git has the `stat` of each."""
    index_lags: bool = False
    """The index has an earlier tree."""
    usual_modes: dict[int, int] = {}
    """What git's modes stand for in this folder."""
    modes: dict[bytes, int] = {}
    """Those that differ."""
    recent: dict[bytes, int] = {}
    """The ctime of files that had just changed. Git compares whole seconds, so it could miss a `chmod`."""
    ignored: dict[bytes, int] = {}
    """The sizes of the files in the tree that git ignores."""
    ever_ignored: set[bytes] = set()
    """Those of earlier trees too, unless git has stopped ignoring them."""
    unkept: dict[bytes, str] = {}
    """What has no copy, with a stamp that changes when the file does. A folder ends in a slash."""

    def version(self, path: bytes, stored: Stored | None) -> Version | None:
        if stored is None:
            return None
        mode, blob = stored
        return Version(mode=self.modes.get(path, self.usual_modes.get(mode, mode)), blob=blob)


class Repository(Kept):
    """The user's repository as it was last seen whole. Its folders are relative to the one looked at."""

    top: bytes
    own: bytes
    common: bytes
    mirror: str
    stamp: str = ""
    values: dict[bytes, str] = {}
    head: str = ""
    index: str | None = None
    """As a tree."""
    unmerged: dict[bytes, str] = {}
    """The files in conflict, which the tree lacks. Each has a line for each side: mode, blob and stage."""
    index_stamp: str = ""
    broken: bool = False
    mirrored: bool = True


class Area(Kept):
    """The working folder, or one that was added."""

    snapshot: Snapshot | None = None
    repository: Repository | None = None
    searched: bool = False
    """The repository around the folder has been looked for."""
    problem: str | None = None
    """Why the last look at the folder failed."""
    retry_at: float = 0


class State(Area):
    entries: int = 0
    """A journal entry counts only once this number covers it."""
    root: bytes = b""
    repository_since: int = 0
    """Earlier entries are about a repository that the session has left."""
    added: dict[bytes, Area] = {}


def git_mode(mode: int) -> int:
    return LINK if mode == LINK else 0o100755 if mode & 0o100 else 0o100644


def absolute(root: Path, path: bytes) -> bytes:
    return os.path.normpath(os.path.join(os.fsencode(root), path))  # noqa: PTH118


def journal_path(root: Path, path: bytes) -> bytes:
    """The inverse of `absolute`."""
    return (path + b"/").removeprefix(os.fsencode(root).rstrip(b"/") + b"/")[:-1]


def shown(path: bytes) -> str:
    return path.decode(errors="backslashreplace")
