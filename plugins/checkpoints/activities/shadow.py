"""The checkpoints of one folder: its last snapshot, and a journal of what the agent changed.

The folder is looked at before and after each call that can change it. What differs belongs to the
agent if a call was open meanwhile, and to the user if none was. A call that leaves a program at work
counts as open until the next one, if that comes soon and in the same turn.
"""

import fcntl
import os
import time
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from ....plugin import GitFailed, TooLarge, explain, file_name, make_folder, overwrite, read_if_there, shorten
from ..records import Config
from .git import Git
from .journal import Author, Edit, Entry, GoingOn, Snapshot, State, shown
from .moved_files import moved_into_view
from .scanning import edits_between, scan

PAUSE_FACTOR = 100
"""A folder that is too large is tried again after this many times as long as finding that out took."""


class Shadow:
    """It blocks, so use it from a thread. Other threads and processes may have one on the same folder."""

    def __init__(self, folder: Path, root: Path, limits: Config) -> None:
        self.git = Git(folder, root)
        self.state = self._saved = State()
        self.notices: list[str] = []
        """What the user should know of what this object has done."""
        self._limits = limits
        self._mark: BinaryIO | None = None

    @contextmanager
    def locked(self) -> Generator[None]:
        """`state` is loaded, and is saved if the block ends well."""
        for name in ("calls", "journal"):
            make_folder(self.git.folder / name)
        with FileLock(self.git.folder / "lock"):
            saved = read_if_there(self.git.folder / "state")
            self.state = State.model_validate_json(saved) if saved else State()
            self._saved = self.state.model_copy()
            yield
            self.save()
            for index in self.git.folder.glob("index-*"):
                if not (self.state.snapshot and index.name == self.state.snapshot.index):
                    index.unlink(missing_ok=True)

    def begin(self, author: Author, *, cancelled: bool = False) -> None:
        """The call stays open until `end`. If it is left, or its worker dies, the next look closes it."""
        with self.locked():
            if (last := self.state.going_on) and last.lasts_until(author):
                overwrite(mark := self._mark_of(last.author), last.author.model_dump_json().encode())
                os.utime(mark, (last.since, last.since))
            self.look(author if cancelled and author.key in self.state.cut_short else None)
            if not (mark := self._mark_of(author)).exists():
                overwrite(mark, author.model_dump_json().encode())
            self._mark = mark.open("rb")
            fcntl.flock(self._mark, fcntl.LOCK_SH)

    def end(self, author: Author, *, cancelled: bool = False, goes_on_seconds: int = 0) -> None:
        with self.locked():
            if cancelled:
                self.state.cut_short = [*self.state.cut_short[-19:], author.key]
            self.leave()
            since = time.time()
            self.look(author)
            if goes_on_seconds:
                self.state.going_on = GoingOn(author=author, since=since, seconds=goes_on_seconds)

    def leave(self) -> None:
        if self._mark:
            self._mark.close()

    @property
    def busy(self) -> bool:
        return any(map(_held, self._marks()))

    def look(self, author: Author | None = None, *, insist: bool = False) -> Snapshot | None:
        """Take a snapshot, and journal what an open call changed. None if that failed."""
        state, marks = self.state, sorted(self._marks(), key=lambda mark: mark.stat().st_mtime_ns)
        if author is None and marks:
            author = Author.model_validate_json(marks[-1].read_bytes())
        last, unbroken, state.going_on = state.snapshot, state.problem is None, None
        now = self._scan() if insist or time.time() >= state.retry_at else None
        if now is None:
            self.notices.append(f"Changes are not being recorded for diff and undo: {state.problem}.")
        elif author and last and unbroken and (edits := self._edits(last, now, marks)):
            self.append(Entry(author=author, edits=edits, before=last.tree, after=now.tree))
            self.save()
        for mark in marks:
            if not _held(mark):
                mark.unlink()
        return now

    def journal(self) -> list[Entry]:
        files = map(self._entry_path, range(self.state.entries))
        return [Entry.model_validate_json(file.read_bytes()) for file in files]

    def append(self, entry: Entry) -> None:
        self.rewrite(self.state.entries, entry)
        self.state.entries += 1

    def rewrite(self, number: int, entry: Entry) -> None:
        overwrite(self._entry_path(number), entry.model_dump_json().encode())

    def save(self) -> None:
        if self.state == self._saved:
            return
        if self.state.snapshot:
            with (self.git.folder / self.state.snapshot.index).open("rb") as index:
                os.fsync(index.fileno())
        overwrite(self.git.folder / "state", self.state.model_dump_json().encode())
        self._saved = self.state.model_copy()

    def _edits(self, last: Snapshot, now: Snapshot, marks: list[Path]) -> list[Edit]:
        edits = edits_between(self.git, last, now)
        older = moved_into_view(self.git.root, edits, marks[0].stat().st_mtime_ns if marks else 0)
        if older:
            self.notices.append(f"Diff and undo leave out what came from an ignored place: {_listed(older)}")
        return [edit for edit in edits if edit.path not in older]

    def _scan(self) -> Snapshot | None:
        state, started = self.state, time.monotonic()
        last = state.snapshot
        try:
            try:
                now = scan(self.git, last, self._limits)
            except GitFailed:
                now = scan(self.git, last, self._limits)  # A file may have changed while git read it.
        except TooLarge as error:
            state.problem = f"{self.git.root} is too large, as {error}. List what is not needed in .gitignore"
            state.retry_at = time.time() + (time.monotonic() - started) * PAUSE_FACTOR
        except (GitFailed, OSError) as error:
            state.problem = explain(error)
        else:
            state.snapshot, state.problem, state.retry_at = now, None, 0
            if left_out := now.skipped - (last.skipped if last else set()):
                files, limit = _listed(left_out), f"{self._limits.max_file_bytes:,} bytes"
                self.notices.append(f"Diff and undo leave out what is unreadable or over {limit}: {files}")
            return now
        return None

    def _mark_of(self, author: Author) -> Path:
        return self.git.folder / "calls" / file_name(author.key)

    def _marks(self) -> list[Path]:
        return list((self.git.folder / "calls").glob("[!.]*"))

    def _entry_path(self, number: int) -> Path:
        return self.git.folder / "journal" / str(number)


def _listed(paths: set[bytes]) -> str:
    return shorten(", ".join(map(shown, sorted(paths)[:50])), 500)


def _held(mark: Path) -> bool:
    with mark.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
