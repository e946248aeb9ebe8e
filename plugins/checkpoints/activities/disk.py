"""One file as it is on disk. This runs outside the sandbox, so it follows no link."""

import ctypes
import os
import stat
import struct

from .git import LINK, blob_id
from .journal import Version

MAX_BYTES = 64 * 2**20
"""As much as a file tool can change."""
_AT_FDCWD, _NOFOLLOW, _BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80
_statx = getattr(ctypes.CDLL(None), "statx", None)


class Unreadable(Exception):
    """The file is there, but no copy of it can be made."""


def is_direct(path: bytes) -> bool:
    """Whether no link lies on the way to it."""
    folder = path.rpartition(b"/")[0] or b"/"
    return os.path.realpath(folder) == folder


def status_of(path: bytes) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def read(path: bytes) -> tuple[Version | None, bytes]:
    """Its version and content. A folder counts as no file."""
    if (found := status_of(path)) is None or not is_direct(path) or stat.S_ISDIR(found.st_mode):
        return None, b""
    try:
        if stat.S_ISLNK(found.st_mode):
            mode, data = LINK, os.readlink(path)  # noqa: PTH115
        elif stat.S_ISREG(found.st_mode) and found.st_size <= MAX_BYTES:
            with os.fdopen(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                mode, data = found.st_mode, file.read()
        else:
            raise Unreadable
    except OSError:
        raise Unreadable from None
    return Version(mode=mode, blob=blob_id(data)), data


def is_only_copy_since(path: bytes, time_ns: int) -> bool:
    """Whether the file is older than that, and so was not made but only brought into view."""
    if (found := status_of(path)) is None:
        return False
    # `cp -p` and `tar` give a new file an old mtime, and a rename gives an old one a new ctime.
    unchanged = found.st_nlink == 1 and found.st_mtime_ns < time_ns
    return unchanged and (_birth_ns(path) or found.st_ctime_ns) < time_ns


def _birth_ns(path: bytes) -> int | None:
    """Python's `stat` does not have it on Linux."""
    result = ctypes.create_string_buffer(256)
    if _statx is None or _statx(_AT_FDCWD, path, _NOFOLLOW, _BTIME, result):
        return None
    seconds, nanoseconds = struct.unpack_from("qI", result, _BTIME_OFFSET)
    return seconds * 10**9 + nanoseconds if struct.unpack_from("I", result)[0] & _BTIME else None
