"""Linux's word on which files of a folder have changed, so that a look need not list them all.

The kernel queues a notification within the call that makes the change, so reading the queue misses none
that is complete. It says nothing of a write through a hard link elsewhere, or to a file that stays mapped.
"""

import os
import re
import sys
import threading
from collections import OrderedDict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .disk import is_direct

if sys.platform == "linux":
    from inotify_simple import INotify, flags

MAX_ROOTS = 16
"""A user has 128 queues by default, and editors need some."""
SHARE_OF_WATCHES = 4
"""A worker takes at most one part in this many of the user's watches."""
MAX_NAMES = 10_000
_LOCAL_DISKS = frozenset(b"ext2 ext3 ext4 xfs btrfs f2fs zfs bcachefs tmpfs overlay".split())
"""On any other, a change can come from another machine, which this kernel would not hear of."""


@dataclass(frozen=True)
class Bookmark:
    """A moment in a folder's notifications."""

    era: object
    count: int


class Unwatchable(Exception):
    pass


class Notifications:
    """Of one folder. All the sessions that work in it share them."""

    def __init__(self, root: bytes) -> None:
        self._root, self._lock = root, threading.Lock()
        self._queue: INotify | None = None
        self._skipped: frozenset[bytes] | None = None
        self._identity: tuple[int, int] | None = None
        self.folders: dict[int, bytes] = {}
        """By watch. Each ends in a slash, apart from the root's, which is empty."""
        self._begin_era()

    def since(self, mark: Bookmark | None, skipped: Collection[bytes]) -> tuple[Bookmark, list[bytes] | None]:
        """Now, and the files that changed after `mark`. None if more than files did, or there is no telling.

        Nothing in the `skipped` folders is watched.
        """
        with self._lock:
            try:
                if not is_direct(self._root + b"/"):
                    raise Unwatchable
                found = os.stat(self._root)  # noqa: PTH116
                if (self._skipped, self._identity) != (skipped, identity := (found.st_dev, found.st_ino)):
                    self._skipped, self._identity = frozenset(skipped), identity
                    self._start()
                self._read()
            except (OSError, Unwatchable):
                self._stop()
            now = Bookmark(self._era, self._count)
            if self._queue is None or mark is None or mark.era is not now.era:
                return now, None
            return now, [path for path, count in self._changed.items() if count > mark.count]

    def close(self) -> None:
        with self._lock:
            self._stop()

    def _begin_era(self) -> None:
        """Whoever last looked before this must list the folder whole."""
        self._era, self._count, self._changed = object(), 0, dict[bytes, int]()

    def _start(self) -> None:
        self._stop()
        if sys.platform == "linux" and _is_on_local_disks(self._root):
            self._queue = INotify()
            self._watch(b"")

    def _stop(self) -> None:
        self._begin_era()
        if self._queue is not None:
            # Closing a queue waits for the kernel's next grace period.
            threading.Thread(target=self._queue.close, daemon=True).start()
        self._queue, self.folders = None, {}

    def _read(self) -> None:
        appeared: set[bytes] = set()
        for event in self._queue.read(timeout=0) if self._queue is not None else ():
            folder, name = self.folders.get(event.wd, b""), os.fsencode(event.name)
            root_is_gone = event.mask & flags.IGNORED and self.folders.pop(event.wd, None) == b""
            if root_is_gone or event.mask & (flags.Q_OVERFLOW | flags.UNMOUNT):
                self._start()
                return
            if not name or event.mask & flags.ISDIR or len(self._changed) > MAX_NAMES:
                self._begin_era()
                appeared |= {folder + name + b"/"} if name and name != b".git" else set()
            else:
                self._changed[folder + name] = self._count = self._count + 1
        for folder in appeared:
            # Through a link, the watch of another folder would get this name.
            if is_direct(self._root + b"/" + folder[:-1]):
                self._watch(folder)

    def _watch(self, top: bytes) -> None:
        """A folder is watched before it is listed, so that no folder made meanwhile is passed over."""
        assert self._queue is not None and self._skipped is not None
        wanted = flags.MODIFY | flags.CLOSE_WRITE | flags.ATTRIB | flags.CREATE | flags.DELETE
        wanted |= flags.MOVED_FROM | flags.MOVED_TO | flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
        room = _most_watches() - sum(len(each.folders) for each in [*_watched.values()] if each is not self)
        waiting = [top]
        while waiting:
            if (folder := waiting.pop()) in self._skipped:
                continue
            if len(self.folders) >= room:
                raise Unwatchable
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                path = (self._root + b"/" + folder).rstrip(b"/")
                self.folders[self._queue.add_watch(path, wanted)] = folder
                with os.scandir(path) as entries:
                    inside = [each.name for each in entries if each.is_dir(follow_symlinks=False)]
                waiting += [folder + name + b"/" for name in inside if name != b".git"]


_watched: OrderedDict[Path, Notifications] = OrderedDict()
_lock = threading.Lock()


def notifications_of(root: Path) -> Notifications:
    with _lock:
        found = _watched[root] = _watched.pop(root, None) or Notifications(os.fsencode(root))
        oldest = _watched.popitem(last=False)[1] if len(_watched) > MAX_ROOTS else None
    if oldest:
        oldest.close()
    return found


def _most_watches() -> int:
    return int(Path("/proc/sys/fs/inotify/max_user_watches").read_text()) // SHARE_OF_WATCHES


def _is_on_local_disks(root: bytes) -> bool:
    """The folder, and whatever is mounted in it."""
    rows = (line.split() for line in Path("/proc/self/mounts").read_bytes().splitlines())
    kinds = {_unescaped(place).rstrip(b"/") + b"/": kind for _, place, kind, *_ in rows}
    holder = max((place for place in kinds if (root + b"/").startswith(place)), key=len, default=b"")
    inside = [place for place in kinds if place.startswith(root + b"/")]
    return _LOCAL_DISKS.issuperset(map(kinds.get, [holder, *inside]))


def _unescaped(place: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), place)
