"""What is kept about a folder, beside git's objects. Paths are bytes, relative to the folder."""

import time

from pydantic import BaseModel, ConfigDict

from .git import LINK, Stored


class Kept(BaseModel):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64", defer_build=True)


class Version(Kept):
    mode: int
    """As `stat` gives it, with all the permission bits. A link has none."""
    blob: str

    @property
    def stored(self) -> Stored:
        return git_mode(self.mode), self.blob


class Edit(Kept):
    path: bytes
    before: Version | None
    after: Version | None


class Place(Kept):
    """A point in a session's log."""

    seq: int
    turn: int
    step: int


class Author(Kept):
    key: str
    tool: str
    places: dict[str, Place]
    """Where its session was, and each session that delegated to that one in the same folder."""


class GoingOn(Kept):
    """A call that has returned while its program is still at work."""

    author: Author
    since: float
    seconds: int

    def lasts_until(self, next: Author) -> bool:
        ours = self.author.places
        same_turn = all(place.turn == ours[id].turn for id, place in next.places.items() if id in ours)
        return same_turn and time.time() < self.since + self.seconds


class Entry(Kept):
    """What one call, undo or redo changed. The user's own edits lie between entries."""

    author: Author
    edits: list[Edit]
    before: str
    """The whole folder, as a tree."""
    after: str
    undoes: dict[bytes, list[int]] | None = None
    """For an undo: by path, the entries whose edits it takes back."""
    redoes: int | None = None
    """For a redo: the undo that it takes back."""
    conflicts: dict[bytes, str] = {}


class Snapshot(Kept):
    """The folder as it was last seen."""

    tree: str
    index: str
    """The file in which git has the `stat` of each."""
    usual_modes: dict[int, int] = {}
    """What git's modes stand for in this folder."""
    modes: dict[bytes, int] = {}
    """Those that differ."""
    recent: dict[bytes, int] = {}
    """The ctime of files that had just changed. Git compares whole seconds, so it could miss a `chmod`."""
    skipped: set[bytes] = set()
    """Too large, or unreadable."""

    def version(self, path: bytes, stored: Stored | None) -> Version | None:
        if stored is None:
            return None
        mode, blob = stored
        return Version(mode=self.modes.get(path, self.usual_modes.get(mode, mode)), blob=blob)


class State(Kept):
    snapshot: Snapshot | None = None
    entries: int = 0
    """A journal entry counts only once this number covers it."""
    problem: str | None = None
    """Why the last look at the folder failed."""
    retry_at: float = 0
    cut_short: list[str] = []
    """The keys of the last calls that were cancelled, whose commands can outlast them for a moment."""
    going_on: GoingOn | None = None


def git_mode(mode: int) -> int:
    return LINK if mode == LINK else 0o100755 if mode & 0o100 else 0o100644


def shown(path: bytes) -> str:
    return path.decode(errors="backslashreplace")
