"""The checkpoints of one session: the last snapshot of each of its folders, and a journal of its changes.

The folders are looked at before and after each call that can change them. `attribution.py` decides whose
each difference is.
"""

import fcntl
import os
import time
from collections.abc import Collection, Generator, Iterable
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from filelock import FileLock

from ....plugin import GitFailed, TooLarge, explain, file_name, make_folder, overwrite, read_if_there, shorten
from ..records import Config
from . import disk, repository
from .attribution import Attribution
from .evidence import Evidence, LastLook
from .git import Git
from .ignoring import is_cache
from .journal import Area, Author, Edit, Entry, State, Version, journal_path, shown
from .patching import take_snapshot
from .repository import UsersGit
from .scanning import edits_between

PAUSE_FACTOR = 100
"""A folder that is too large is tried again after this many times as long as finding that out took."""


class Shadow:
    """It blocks, so use it from a thread. Other threads and processes may have one on the same folder."""

    def __init__(self, folder: Path, root: Path, limits: Config, added: Iterable[Path] = ()) -> None:
        self.git = Git(folder, root)
        self.logs = folder / "writes"
        self.state = self._saved = State()
        self.notices: list[str] = []
        """What the user should know of what this object has done."""
        self._limits, self._added = limits, [os.fsencode(path) for path in added]
        self._mark: BinaryIO | None = None

    @contextmanager
    def locked(self) -> Generator[None]:
        """`state` is loaded, and is saved if the block ends well."""
        for name in ("calls", "journal", "writes"):
            make_folder(self.git.folder / name)
        with FileLock(self.git.folder / "lock"):
            saved = read_if_there(self.git.folder / "state")
            self.state = State.model_validate_json(saved) if saved else State()
            self._saved = self.state.model_copy(deep=True)
            yield
            self.save()
            for index in self.git.folder.glob("index-*"):
                if index.name not in self._indexes():
                    index.unlink(missing_ok=True)

    def areas(self) -> dict[bytes, tuple[Git, Area]]:
        """By the prefix of their paths in the journal."""
        added = {
            root + b"/": (replace(self.git, root=Path(os.fsdecode(root))), area)
            for root, area in self.state.added.items()
        }
        return {b"": (self.git, self.state)} | added

    def repositories(self) -> dict[bytes, UsersGit]:
        return {
            at: UsersGit(git, area.repository) for at, (git, area) in self.areas().items() if area.repository
        }

    def begin(self, author: Author) -> None:
        """The call stays open until `end`. If it is left, or its worker dies, the next look closes it."""
        with self.locked():
            turns = [{id: at.turn for id, at in each.places.items()} for each in (author, self._last_look())]
            self.look(then=author, thorough=not turns[0].items() <= turns[1].items())
            if not (mark := self._mark_of(author)).exists():
                overwrite(mark, author.packed())
            self._mark = mark.open("rb")
            fcntl.flock(self._mark, fcntl.LOCK_SH)

    def end(self, author: Author) -> None:
        with self.locked():
            self.leave()
            self.look(author, thorough=False)
            self.git.pack_if_due()

    def leave(self) -> None:
        if self._mark:
            self._mark.close()

    @property
    def busy(self) -> bool:
        return any(map(_held, self._marks()))

    def open_log(self, file: Path) -> BinaryIO:
        """While it is open, a look takes its command for one that is yet to start, and not for over."""
        with FileLock(self.git.folder / "lock"):
            fcntl.flock(log := file.open("ab", buffering=0), fcntl.LOCK_SH)
        return log

    @property
    def tree(self) -> str:
        return self.state.snapshot.tree if self.state.snapshot else ""

    def keep(self, path: bytes) -> Version | None:
        """Copy a file as it is now. Raises `Unreadable`."""
        version, data = disk.read(path)
        if version:
            self.git.keep(data)
        return version

    def note(self, author: Author, path: bytes, before: Version | None, after: Version | None) -> None:
        """A file tool is about to make this change. It is journaled when the call is closed."""
        edit = Edit(path=journal_path(self.git.root, path), before=before, after=after)
        with _notes_of(self._mark_of(author)).open("ab") as notes:
            notes.write(b"\n" + edit.packed())
            notes.flush()
            os.fsync(notes.fileno())

    def look(
        self,
        ending: Author | None = None,
        *,
        then: Author | None = None,
        insist: bool = False,
        thorough: bool = True,
        explained: Collection[bytes] = (),
    ) -> None:
        """Take snapshots, and journal the agent's changes. `then` is a call that is about to begin.

        Unless `thorough`, it takes the kernel's word for what has changed.
        """
        self.git.create()
        state, marks = self.state, sorted(self._marks(), key=lambda mark: mark.stat().st_mtime_ns)
        calls = {mark: Author.model_validate_json(mark.read_bytes()) for mark in marks}
        calls |= {self._mark_of(ending): ending} if ending else {}
        closing = [mark for mark in calls if not (mark.exists() and _held(mark))]
        evidence, before = Evidence(self.logs, self._last_look()), self.tree
        self._follow_relocation()
        state.added = state.added | {root: Area() for root in self._added if root not in state.added}
        last = {at: area.model_copy() for at, (_, area) in self.areas().items()}
        recorded = [os.fsencode(users.common) for users in self.repositories().values()]
        for git, area in self.areas().values():
            if insist or time.time() >= area.retry_at:
                self._scan(git, area, at_rest=len(closing) == len(calls), thorough=thorough)
        evidence.read()
        noted = {mark: _noted(mark) for mark in calls}
        explained = {*explained, *(edit.path for edits in noted.values() for edit in edits)}
        found = Attribution(evidence, self.git.folder, self.git.root, [*calls.values()], explained)
        for mark in closing:
            found.of(calls[mark]).edits += map(self._with_privacy, noted[mark])
        for at, (git, area) in self.areas().items():
            self._compare(found, at, git, last[at], area)
        found.other_repositories(recorded)
        for each in found.findings.values():
            if each.edits or each.lost:
                entry = Entry(author=each.author, edits=each.edits, before=before, after=self.tree)
                self.append(entry.model_copy(update={"lost": each.lost}))
        self.save()
        looked = evidence.close()
        looked.places = looked.places | (then.places if then else {})
        overwrite(self.git.folder / "looked", looked.packed(), sync=False)
        for file in (*map(_notes_of, closing), *closing):
            file.unlink(missing_ok=True)

    def journal(self) -> list[Entry]:
        files = map(self.entry_path, range(self.state.entries))
        return [Entry.model_validate_json(file.read_bytes()) for file in files]

    def append(self, entry: Entry) -> None:
        self.rewrite(self.state.entries, entry)
        self.state.entries += 1

    def rewrite(self, number: int, entry: Entry) -> None:
        overwrite(self.entry_path(number), entry.packed())

    def entry_path(self, number: int) -> Path:
        return self.git.folder / "journal" / str(number)

    def save(self) -> None:
        if self.state == self._saved:
            return
        for name in self._indexes():
            with (self.git.folder / name).open("rb") as index:
                os.fsync(index.fileno())
        overwrite(self.git.folder / "state", self.state.packed())
        self._saved = self.state.model_copy(deep=True)

    def _follow_relocation(self) -> None:
        """A repository that did not move with the folder, as when a worktree is removed, is left behind."""
        state, root, users = self.state, os.fsencode(self.git.root), self.repositories().get(b"")
        if state.root not in (b"", root) and not (users and (users.own / "HEAD").exists()):
            state.repository = repository.find(self.git.root, first=True)
            state.repository_since = state.entries
            if users := self.repositories().get(b""):
                state.repository = users.look(self._limits.max_bytes, at_rest=True)
        state.root = root

    def _scan(self, git: Git, area: Area, *, at_rest: bool, thorough: bool) -> None:
        started, last = time.monotonic(), area.snapshot
        try:
            tracked = self._look_at_repository(git, area, at_rest=at_rest)
            common = area.repository and UsersGit(git, area.repository).common
            take = partial(take_snapshot, git, last, self._limits, tracked, common, thorough=thorough)
            try:
                area.snapshot = take()
            except GitFailed:  # A file changed while git read it.
                area.snapshot = take()
        except TooLarge as error:
            area.problem = f"{git.root} is too large, as {error}. List what is not needed in .gitignore"
            area.retry_at = time.time() + (time.monotonic() - started) * PAUSE_FACTOR
        except (GitFailed, OSError) as error:
            area.problem = explain(error)
        else:
            area.problem, area.retry_at = None, 0

    def _look_at_repository(self, git: Git, area: Area, *, at_rest: bool) -> list[bytes]:
        """Returns the tracked files that the last snapshot may lack."""
        last = area.repository or repository.find(git.root, first=not area.searched)
        area.searched = True
        if last is None:
            return []
        others = (each.common for each in self.repositories().values())
        if not area.repository and UsersGit(git, last).common in others:
            return []
        area.repository = UsersGit(git, last).look(self._limits.max_bytes, at_rest=at_rest)
        if area.repository.index_stamp == last.index_stamp and not area.problem:
            return []
        return UsersGit(git, area.repository).tracked_beyond(area.snapshot and area.snapshot.tree)

    def _compare(self, found: Attribution, prefix: bytes, git: Git, old: Area, new: Area) -> None:
        if new.problem:
            self.notices.append(
                f"Changes by commands are not being recorded for diff and undo: {new.problem}."
            )
        if problem := new.problem or old.problem:
            found.unrecorded(git.root, problem)
        elif old.snapshot and new.snapshot:
            seen, edits = old.snapshot, edits_between(git, old.snapshot, new.snapshot)
            if not old.searched:  # Release 0.1.0 took that snapshot, and passed over what is ignored.
                seen, edits = new.snapshot, [edit for edit in edits if not edit.ignored]
            found.files(git, edits, seen, new.snapshot)
        if new.snapshot and (large := self._newly_large(old, new)):
            limit = f"{self._limits.max_file_bytes:,} bytes"
            self.notices.append(f"Undo cannot restore what is unreadable or over {limit}: {large}")
        if old.repository and new.repository and old.repository != new.repository:
            users = UsersGit(git, old.repository)
            found.repository(prefix, users, users.edits_until(new.repository))

    def _newly_large(self, old: Area, new: Area) -> str:
        known, unkept = (area.snapshot.unkept if area.snapshot else {} for area in (old, new))
        sizes = {path: int(stamp.split()[0]) for path, stamp in unkept.items() if stamp and path not in known}
        large = sorted(path for path, size in sizes.items() if size > self._limits.max_file_bytes)
        return shorten(", ".join(map(shown, large[:50])), 500)

    def _with_privacy(self, edit: Edit) -> Edit:
        """A file that no snapshot has is an ignored one, or lies outside all the folders."""
        for prefix, (_, area) in self.areas().items():
            inside = edit.path.startswith(prefix) if prefix else edit.path[:1] != b"/"
            if inside and (seen := area.snapshot):
                path = edit.path.removeprefix(prefix)
                folders = tuple(each for each in seen.unkept if each.endswith(b"/"))
                private = path in seen.ever_ignored or path in seen.unkept or path.startswith(folders)
                if not (private or is_cache(path)):
                    return edit
        return edit.model_copy(update={"ignored": bool(self.state.snapshot)})

    def _last_look(self) -> LastLook:
        with suppress(ValueError):
            return LastLook.model_validate_json(read_if_there(self.git.folder / "looked") or b"")
        return LastLook()

    def _indexes(self) -> list[str]:
        return [area.snapshot.index for _, area in self.areas().values() if area.snapshot]

    def _mark_of(self, author: Author) -> Path:
        return self.git.folder / "calls" / file_name(author.key)

    def _marks(self) -> list[Path]:
        return list((self.git.folder / "calls").glob("[!.]*"))


def _notes_of(mark: Path) -> Path:
    return mark.with_name(f".{mark.name}.edits")


def _noted(mark: Path) -> list[Edit]:
    """One edit for each file, from its first version to its last. A crash may have torn a line."""
    edits: list[Edit] = []
    for line in (read_if_there(_notes_of(mark)) or b"").splitlines():
        with suppress(ValueError):
            edits.append(Edit.model_validate_json(line))
    joined = {edit.path: edit for edit in reversed(edits)}
    last = {edit.path: edit.after for edit in edits}
    return [
        e.model_copy(update={"after": last[path]}) for path, e in joined.items() if e.before != last[path]
    ]


def _held(mark: Path) -> bool:
    with mark.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
