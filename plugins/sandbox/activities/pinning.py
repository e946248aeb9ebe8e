"""Holding on to a checked path, so that a command cannot put a link in its way before it is used."""

import errno
import os
import sys
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def pinned(path: Path) -> Generator[Path]:
    """Another name for what is at a real path now, which keeps its meaning. Only Linux has such names."""
    if sys.platform != "linux":
        yield path
        return
    descriptor = os.open(path, os.O_PATH)
    try:
        name = Path(f"/proc/self/fd/{descriptor}")
        if str(name.readlink()).removesuffix(" (deleted)") != str(path).removesuffix(" (deleted)"):
            raise OSError(errno.ESTALE, "The path changed while it was in use", str(path))
        yield name
    finally:
        os.close(descriptor)


@contextmanager
def pinned_entry(path: Path) -> Generator[Path]:
    """The same for a name in a folder. It need not exist, and must be used without following it."""
    with pinned(path.parent) as folder:
        yield folder / path.name


def make_folders(path: Path, mode: int) -> None:
    for folder in reversed([above for above in (path, *path.parents) if not above.is_dir()]):
        with pinned_entry(folder) as entry, suppress(FileExistsError):
            entry.mkdir(mode)
