"""Telling a file that a call made from one that it only moved into view, which undo must not delete."""

import ctypes
import os
import struct
from collections.abc import Sequence
from pathlib import Path

from .journal import Edit

MARGIN_NS = 2 * 10**9
"""Some file systems keep coarse times, or have a clock of their own."""
_AT_FDCWD, _NOFOLLOW, _BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80
_statx = getattr(ctypes.CDLL(None), "statx", None)


def moved_into_view(root: Path, edits: Sequence[Edit], began_ns: int) -> set[bytes]:
    """The new paths whose files are older than the call, and were in no checkpoint under another name."""
    known, folder = {edit.before.blob for edit in edits if edit.before}, os.fsencode(root) + b"/"
    new = (edit.path for edit in edits if edit.after and not edit.before and edit.after.blob not in known)
    return {path for path in new if _only_copy_since(folder + path, began_ns - MARGIN_NS)}


def _only_copy_since(path: bytes, time_ns: int) -> bool:
    try:
        found = os.lstat(path)
    except OSError:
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
