"""Other spellings of a path: macOS's volumes, and some on Linux, ignore letter case."""

import os
import unicodedata
from collections.abc import Iterable
from itertools import islice
from pathlib import Path


def folded(name: str) -> str:
    return unicodedata.normalize("NFD", name).casefold()


def is_under(path: Path, folders: Iterable[Path]) -> bool:
    """As `is_relative_to` for any of them, which is many times slower."""
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def lies_in(path: Path, outer: Path) -> bool:
    """Like `is_relative_to`, but as the volume compares names. Neither path need exist."""
    if len(path.parts) < len(outer.parts):
        return False
    for depth, (given, known) in enumerate(zip(path.parts, outer.parts, strict=False)):
        if given != known and not (
            folded(given) == folded(known) and same_entry(Path(*outer.parts[:depth]), given, known)
        ):
            return False
    return True


def same_entry(folder: Path, one: str, other: str) -> bool:
    """Whether two spellings name one entry of a folder, or would once it is made."""
    found = _identity(folder / one), _identity(folder / other)
    return found[0] == found[1] if any(found) else _ignores_case(folder)


def _ignores_case(folder: Path) -> bool:
    """Asked of some name in the nearest folder that has one."""
    for above in (folder, *folder.parents):
        try:
            with os.scandir(above) as entries:
                names = [entry.name for entry in islice(entries, 100)]
        except OSError:
            continue
        if name := next((name for name in names if name.isascii() and name != name.swapcase()), None):
            return _identity(above / name) == _identity(above / name.swapcase())
    return False


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.lstat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
