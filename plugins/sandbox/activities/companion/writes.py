"""Logs when each of a command's writes begins and ends, in the format that `WriteLog` states.

The end is what inotify next reports for that name. An event of another kind is someone else's.
inotify does not say whose close it is, so for a file that has long been open, /proc is asked.
"""

# Importing pathlib and contextlib would double the start-up time of every command.
# ruff: noqa: PTH114, PTH115, PTH123, PTH208

import ctypes
import os
import stat
import struct
import time

MODIFIED_METADATA, CLOSED, MOVED_OUT, MOVED_IN, CREATED, DELETED = 4, 8, 64, 128, 256, 512
ENDINGS = MODIFIED_METADATA | CLOSED | MOVED_OUT | MOVED_IN | CREATED | DELETED
SUCCESS = {"rename": MOVED_OUT, "remove": DELETED, "make": CREATED, "alter": MODIFIED_METADATA}
KEEP_TARGET = 1
MAX_LOG_BYTES = 256 * 2**20
MAX_IDLE_FOLDERS = 500
BRIEF_NS = 10**9
"""A call other than `open` is over by then, though it failed and so nothing was reported."""
LONG_OPEN_NS = 10**8

libc = ctypes.CDLL(None, use_errno=True)


class Writes:
    def __init__(self, log: dict) -> None:
        self.endings = -1
        """inotify's descriptor, once there has been a write."""
        self._roots = tuple(root.rstrip(b"/") + b"/" for root in log["roots"])
        self._summarised = [b"/%s/" % name for name in log["summarised"]]
        self._log, self._room = log["file"], MAX_LOG_BYTES
        self._opened: dict[bytes, int] = {}
        self._opened_at: dict[bytes, int] = {}
        self._unchecked: dict[bytes, int] = {}
        """When each was last opened or closed. An open can fail, and inotify can report two closes as one."""
        self._brief: dict[bytes, tuple[int, int]] = {}
        """When any other call began, and the event with which it succeeds."""
        self._folders: dict[int, bytes] = {}
        self._summaries: dict[bytes, int] = {}
        self._file, self._next_check = -1, 0
        self._say(b"watched")

    def begin(self, kind: str, paths: list[bytes], flags: int) -> None:
        if kind == "alter" or (kind == "open" and not flags & (os.O_NOFOLLOW | os.O_EXCL)):
            is_link = paths[0].startswith(self._roots) and os.path.islink(paths[0])
            # Some of the calls that alter a file follow a link, and some do not.
            paths = [*paths * (kind == "alter"), os.path.realpath(paths[0])] if is_link else paths
        if not (ours := [path for path in paths if path.startswith(self._roots) and self._in_detail(path)]):
            return
        found = _look(paths[0])
        makes = kind == "make" or (kind == "open" and flags & os.O_CREAT)
        must_be_new = kind == "make" or (kind == "open" and flags & os.O_EXCL)
        is_taken = kind == "rename" and flags & KEEP_TARGET and _look(paths[1])
        if is_taken or (must_be_new if found else not makes):
            return  # It will fail.
        if found and stat.S_ISDIR(found.st_mode):
            now, names = time.time_ns(), [path.hex().encode() for path in paths]
            if kind == "rename" and paths[0] in ours:
                self._say(b"moved %d %s %s" % (now, *names))
            elif kind == "rename":
                self._say(b"within %d %s %d" % (now, names[1], now))
            return
        for path in ours:
            if self._brief.pop(path, None):  # The last call failed, or changed nothing that is reported.
                self._end(path)
            if path not in self._opened:
                self._watch(path.rpartition(b"/")[0])
                self._state(b"began", path, found if path == paths[0] else _look(path))
            if kind == "open":
                self._opened_at.setdefault(path, time.time_ns())
                self._opened[path] = self._opened.get(path, 0) + 1
                self._unchecked[path] = time.time_ns()
            else:
                success = MOVED_IN if kind == "rename" and path != paths[0] else SUCCESS[kind]
                self._brief[path] = time.time_ns(), success
        if kind == "rename":
            self._say(b"renamed %d %s %s" % (time.time_ns(), *(path.hex().encode() for path in paths)))

    def patience(self) -> int | None:
        """How many milliseconds `catch_up` can wait."""
        return BRIEF_NS // 10**6 if self._brief or self._unchecked else None

    def catch_up(self) -> None:
        for path, event in self._events():
            if path in self._brief and not event & self._brief[path][1]:
                if event & MODIFIED_METADATA:
                    continue
                del self._brief[path]
                if path not in self._opened:
                    self._displace(path)
            if self._brief.pop(path, None):
                if event & (MOVED_OUT | MOVED_IN | DELETED):
                    self._opened.pop(path, None)
            elif path not in self._opened or event & (CREATED | MODIFIED_METADATA):
                continue
            elif not event & CLOSED:
                del self._opened[path]
                self._opened_at.pop(path, None)
                self._displace(path)
                continue
            elif self._is_anothers_close(path):
                self._displace(path)
                self._state(b"began", path, _look(path))
                continue
            if event & CLOSED and (left := self._opened.pop(path, 1) - 1):
                self._opened[path], self._unchecked[path] = left, time.time_ns()
            self._end(path)
        for path in [path for path, (since, _) in self._brief.items() if since < time.time_ns() - BRIEF_NS]:
            del self._brief[path]
            self._end(path)
        self._end_the_unheld()

    def end_all(self) -> None:
        self.catch_up()
        for path in {*self._opened, *self._brief}:
            self._state(b"ended", path, _look(path))

    def lose_track(self) -> None:
        self._say(b"lost")
        self._roots, self._room = (), 0

    def _in_detail(self, path: bytes) -> bool:
        for name in self._summarised:
            if path.endswith(name[:-1]):
                break  # It is not inside, and may be a file.
            at = path.find(name)
            folder = path[: at + len(name)]
            if at >= 0 and not any(root.startswith(folder) for root in self._roots):
                if (now := time.time_ns()) > self._summaries.get(folder, 0):
                    self._summaries[folder] = until = now + BRIEF_NS
                    self._say(b"within %d %s %d" % (now, folder[:-1].hex().encode(), until))
                return False
        return True

    def _watch(self, folder: bytes) -> None:
        """If the kernel has no room for it, a file counts as open until the command ends."""
        if self.endings < 0:
            self.endings = libc.inotify_init1(os.O_NONBLOCK)
        if len(self._folders) > MAX_IDLE_FOLDERS + len(self._opened) + len(self._brief):
            busy = {path.rpartition(b"/")[0] for path in (*self._opened, *self._brief)}
            for number in [number for number, each in self._folders.items() if each not in busy]:
                libc.inotify_rm_watch(self.endings, number)
                del self._folders[number]
        self._folders[libc.inotify_add_watch(self.endings, folder, ENDINGS)] = folder

    def _events(self) -> list[tuple[bytes, int]]:
        events = []
        try:
            while self.endings >= 0:
                data, at = os.read(self.endings, 65536), 0
                while at < len(data):
                    number, event, _, size = struct.unpack_from("iIII", data, at)
                    name, at = data[at + 16 : at + 16 + size].rstrip(b"\0"), at + 16 + size
                    events.append((self._folders.get(number, b"") + b"/" + name, event))
        except BlockingIOError:
            pass
        return events

    def _end(self, path: bytes) -> None:
        if path not in self._opened:
            self._opened_at.pop(path, None)
            self._unchecked.pop(path, None)
            self._state(b"ended", path, _look(path))

    def _end_the_unheld(self) -> None:
        """Otherwise, for as long as a job ran, whatever the user wrote to such a file would be the job's."""
        if not self._unchecked or (now := time.time_ns()) < self._next_check:
            return
        self._next_check = now + BRIEF_NS // 2
        due = {path for path, since in self._unchecked.items() if since < now - BRIEF_NS // 2}
        self._unchecked = {path: since for path, since in self._unchecked.items() if path not in due}
        if (due := due & self._opened.keys()) and (processes := _descendants()):
            for path in due - _open_for_writing(processes) - _mapped(processes):
                del self._opened[path]
                self._end(path)

    def _is_anothers_close(self, path: bytes) -> bool:
        """It would be the command's last, and yet the command still has the file."""
        is_long = self._opened_at.get(path, 0) < time.time_ns() - LONG_OPEN_NS
        return self._opened[path] == 1 and is_long and path in _open_for_writing(_descendants())

    def _displace(self, path: bytes) -> None:
        self._say(b"displaced %d %s" % (time.time_ns(), path.hex().encode()))

    def _state(self, word: bytes, path: bytes, found: os.stat_result | None) -> None:
        line = b"%s %d %s" % (word, time.time_ns(), path.hex().encode())
        if found:
            state = (found.st_ctime_ns, found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode)
            line += b" %d %d %d %d %d" % state
        self._say(line)
        if 0 < self._room < 65536:
            self.lose_track()

    def _say(self, line: bytes) -> None:
        """A full disk must not stop the command."""
        try:
            if self._file < 0:
                self._file = os.open(self._log, os.O_WRONLY | os.O_APPEND)
            if self._room > 0:
                self._room -= os.write(self._file, line + b"\n")
        except OSError:
            return


def _descendants() -> list[bytes]:
    """Their folders in /proc. There are none if the kernel does not tell."""
    found = [b"/proc/self"]
    for process in found:
        for thread in _inside(process + b"/task"):
            found += [b"/proc/" + child for child in _read(thread + b"/children").split()]
    return found[1:]


def _open_for_writing(processes: list[bytes]) -> set[bytes]:
    found: set[bytes] = set()
    for link in (link for process in processes for link in _inside(process + b"/fd")):
        try:
            if os.lstat(link).st_mode & stat.S_IWUSR:
                found.add(os.readlink(link))
        except OSError:
            continue
    return found


def _mapped(processes: list[bytes]) -> set[bytes]:
    lines = (line for process in processes for line in _read(process + b"/maps").splitlines())
    return {line.split(maxsplit=5)[-1] for line in lines if b"s " in line[:40]}


def _read(path: bytes) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


def _inside(folder: bytes) -> list[bytes]:
    try:
        return [folder + b"/" + name for name in os.listdir(folder)]
    except OSError:
        return []


def _look(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None
