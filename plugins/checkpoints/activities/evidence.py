"""What the agent's commands are known to have written between two looks, from their `WriteLog`s.

Perdure adds lines of its own to a log: `by AUTHOR` when a call starts the command or types into it, and
`shared` when a person takes over its terminal.
"""

import errno
import fcntl
import os
import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .disk import status_of
from .journal import Author, Kept, Place

FileState = tuple[int, ...]
"""The ctime, inode, size, mtime and mode. Empty for no file."""
_DISPLACED = (0, 0, 0, 0, 0)
LAST_EXIT_SECONDS = 1
TICK_NS = 2 * 10**7
"""The clock that stamps files can be this far behind."""


class Span(Kept):
    """The time in which a command had a file, or a whole folder."""

    path: bytes
    author: Author
    shared: bool
    began: int
    ended: int | None = None
    before: FileState = ()
    after: FileState = ()
    folder: bool = False
    source: bytes = b""
    """Where a folder was moved from."""
    renamed_from: bytes = b""
    """The same for a file."""

    def explains(self, ctime: int) -> bool:
        """For a file in this folder. One that was moved in at an instant brought older files with it."""
        is_late_enough = self.began == self.ended or ctime >= self.began - TICK_NS
        return not self.source and is_late_enough and ctime <= (self.ended or 0)


class Reading(Kept):
    """How far one log has been read."""

    offset: int = 0
    control: bytes = b""
    author: Author | None = None
    shared: bool = False
    watched: bool = False
    spans: list[Span] = []
    """Those that the next look still needs."""


class LastLook(Kept):
    """It changes with each look, so it is not synced. Without it, more is uncertain."""

    began: int = 0
    ended: int = 0
    logs: dict[str, Reading] = {}
    places: dict[str, Place] = {}
    """Each session's latest call."""


class Verdict(NamedTuple):
    author: Author
    uncertain: bool


def opening_lines(control: Path, author: Author) -> bytes:
    return b"control %s\n%s" % (os.fsencode(control).hex().encode(), author_line(author))


def author_line(author: Author) -> bytes:
    return b"by %s\n" % author.packed()


class Evidence:
    def __init__(self, folder: Path, last: LastLook) -> None:
        """Make it before the folders are scanned, and call `read` afterwards."""
        self.last, self.began = last, time.time_ns()
        self.unwatched: list[Author] = []
        """Those whose commands could change any file unseen."""
        self._logs = {file: last.logs.get(file.name, Reading()) for file in sorted(folder.glob("*"))}
        self._over = {file for file, reading in self._logs.items() if self._is_over(file, reading)}
        self._files: dict[bytes, list[Span]] = {}
        self._folders: dict[bytes, list[Span]] = {}

    def read(self) -> None:
        for file, reading in self._logs.items():
            _read_on(file, reading)
            if reading.author and not reading.watched:
                self.unwatched.append(reading.author)
        spans = (span for reading in self._logs.values() for span in reading.spans if self._is_news(span))
        for span in sorted(spans, key=lambda span: span.began):
            (self._folders if span.folder else self._files).setdefault(span.path, []).append(span)

    def close(self) -> LastLook:
        """What the next look starts from. The logs of commands that have ended are deleted."""
        for file in self._over:
            file.unlink(missing_ok=True)
        logs = {file.name: reading for file, reading in self._logs.items() if file not in self._over}
        for reading in logs.values():
            reading.spans = [span for span in reading.spans if (span.ended or self.began) >= self.began]
        return LastLook(began=self.began, ended=time.time_ns(), logs=logs, places=self.last.places)

    def judge(self, path: bytes, *, existed: bool) -> Verdict | None:
        """Whose change a file's is, if a command wrote it. `existed` is about the last look."""
        spans, around = self._history_of(path)
        if not (spans or around):
            return None
        found = status_of(path)
        now = (
            (found.st_ctime_ns, found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode)
            if found
            else ()
        )
        if spans:
            alone = self._is_unbroken(spans, now, existed=existed, moved=bool(around))
        else:
            alone = not now or now[0] <= self.last.began or any(span.explains(now[0]) for span in around)
        latest = max(spans + around, key=lambda span: span.began)
        return Verdict(latest.author, not alone or any(span.shared for span in spans + around))

    def origins(self, path: bytes, until: float = float("inf")) -> dict[bytes, bool]:
        """The earlier names of what is at a path, and whether nobody else wrote it under each."""
        spans, around = self._history_of(path, until)
        moves = [(span.renamed_from, span.began) for span in spans if span.renamed_from]
        moves += [(span.source + path[len(span.path) :], span.began) for span in around if span.source]
        found: dict[bytes, bool] = {}
        for source, time_ns in moves:
            its, moved = self._history_of(source, time_ns)
            alone = not its or self._is_unbroken(its, its[-1].after, existed=False, moved=bool(moved))
            for name, intact in (self.origins(source, time_ns) | {source: alone}).items():
                found[name] = intact and found.get(name, True)
        return found

    def wrote(self, path: bytes) -> Verdict | None:
        """As `judge`, for a file such as a lock, which says nothing by its own state."""
        return Verdict(spans[-1].author, spans[-1].shared) if (spans := self._files.get(path)) else None

    def through_a_link(self, path: bytes) -> Verdict | None:
        """For a file that a command wrote under another of its names."""
        if (found := status_of(path)) and found.st_nlink > 1:
            same = (span for span in self.spans() if span.before[1:2] == (found.st_ino,))
            return next((Verdict(span.author, True) for span in same), None)
        return None

    def spans(self) -> Iterator[Span]:
        """Those that began since the last look."""
        every = (span for each in (self._files, self._folders) for spans in each.values() for span in spans)
        return (span for span in every if max(span.began, span.folder * (span.ended or 0)) >= self.last.began)

    def placed(self, author: Author, open_calls: Collection[str]) -> Author:
        """What a program writes after its call has returned belongs to where the session is by then."""
        if author.key in open_calls:
            return author
        latest = self.last.places
        places = {
            id: max(at, latest.get(id, at), key=lambda place: place.seq) for id, at in author.places.items()
        }
        return author.model_copy(update={"places": places, "called_at": [*author.places.values()][-1]})

    def _is_over(self, file: Path, reading: Reading) -> bool:
        with file.open("rb") as opened:
            try:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False  # Its command is being started.
        _read_on(file, reading)
        control, deadline = Path(os.fsdecode(reading.control)), time.monotonic() + LAST_EXIT_SECONDS
        # A supervisor stays for a moment after its command, and the next look would then suspect it.
        while (lives := _is_read(control)) and not reading.watched and _has_just_exited(control):
            if time.monotonic() > deadline:
                break
            time.sleep(0.002)
        return not lives

    def _is_news(self, span: Span) -> bool:
        """A write's end can be logged after the look that saw its result."""
        if span.folder or span.began >= self.last.began or span.ended is None:
            return (span.ended or self.began) >= self.last.began
        return span.after == _DISPLACED or (bool(span.after) and span.after[0] > self.last.began)

    def _history_of(self, path: bytes, until: float = float("inf")) -> tuple[list[Span], list[Span]]:
        """The file's own spans, also from before its folder was moved, and those of the folders around it."""
        spans, around, folder = [s for s in self._files.get(path, ()) if s.began < until], list[Span](), path
        while self._folders and (folder := folder.rpartition(b"/")[0]):
            for span in (span for span in self._folders.get(folder, ()) if span.began < until):
                around.append(span)
                if span.source:
                    spans += self._history_of(span.source + path[len(folder) :], span.began)[0]
        return sorted(spans, key=lambda span: span.began), around

    def _is_unbroken(self, spans: list[Span], now: FileState, *, existed: bool, moved: bool) -> bool:
        """Whether the spans lead from the file as it was last seen to the file as it is."""

        def follows(one: FileState, other: FileState) -> bool:
            return one[1:] == other[1:] or (moved and not (one and other))

        first = last = spans[0]
        as_seen = first.before[0] <= self.last.began if first.before else moved or not existed
        if not (as_seen or first.began < self.last.ended):
            return False
        for span in spans[1:]:
            if last.ended is not None and last.ended <= span.began and not follows(last.after, span.before):
                return False
            last = max(last, span, key=lambda each: each.ended or float("inf"))
        if any(span.after == _DISPLACED for span in spans):
            return False
        return last.ended is None or follows(last.after, now) or last.ended >= self.began


def _read_on(file: Path, reading: Reading) -> None:
    with file.open("rb") as opened:
        opened.seek(reading.offset)
        *lines, _ = opened.read().split(b"\n")
    unended = {span.path: span for span in reading.spans if span.ended is None}
    for line in lines:
        reading.offset += len(line) + 1
        word, _, rest = line.partition(b" ")
        try:
            _take(reading, unended, word, rest)
        except (ValueError, IndexError):  # A full disk or a power cut has torn the line.
            reading.watched = False


def _take(reading: Reading, unended: dict[bytes, Span], word: bytes, rest: bytes) -> None:
    if word == b"control":
        reading.control = bytes.fromhex(rest.decode())
    elif word == b"by":
        reading.author, reading.shared = Author.model_validate_json(rest), False
    elif word == b"shared":
        reading.shared = True
    elif word in (b"watched", b"lost"):
        reading.watched = word == b"watched"
    elif reading.author:
        when, name, *more = rest.decode().split()
        at, path = int(when), bytes.fromhex(name)
        if word in (b"ended", b"displaced"):
            if span := unended.pop(path, None):
                span.ended, span.after = at, tuple(map(int, more)) if word == b"ended" else _DISPLACED
            return
        if word == b"renamed":
            if span := unended.get(bytes.fromhex(more[0])):
                span.renamed_from = path
            return
        span = Span(
            path=path, author=reading.author, shared=reading.shared, began=at, folder=word != b"began"
        )
        reading.spans.append(span)
        if word == b"began":
            span.before, unended[path] = tuple(map(int, more)), span
        elif word == b"within":
            span.ended = int(more[0])
        else:
            span.ended = at
            arrival = {"path": bytes.fromhex(more[0]), "source": path}
            reading.spans.append(span.model_copy(update=arrival))


def _is_read(fifo: Path) -> bool:
    try:
        os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno not in (errno.ENXIO, errno.ENOENT, errno.EISDIR)
    return True


def _has_just_exited(control: Path) -> bool:
    with suppress(OSError):
        return time.time() - control.with_name("exit").lstat().st_mtime < LAST_EXIT_SECONDS
    return False
