"""Writing a small private file so that a crash leaves all of it or none."""

import os
import stat
import tempfile
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path

from .errors import SetupError


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path, mode: int = 0o700) -> None:
    """Make a folder and its parents, so that they outlast a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent, mode)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)


def read_if_there(path: Path) -> bytes | None:
    """A file's bytes, or None if there is no such file."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def write_once(path: Path, data: bytes, *, mode: int = 0o600) -> bytes:
    """Put `data` there, whole and durably, unless something else came first. Returns what is there."""
    with _draft(path, data, mode, sync=True) as draft:
        try:
            os.link(draft, path)
        except FileExistsError:
            return path.read_bytes()
    sync_folder(path.parent)
    return data


def overwrite(path: Path, data: bytes, *, mode: int = 0o600, sync: bool = True) -> None:
    """A crash leaves the old content or the new. Without `sync`, a power cut may leave neither."""
    with _draft(path, data, mode, sync=sync) as draft:
        draft.replace(path)


def replace_file(path: Path, data: bytes, *, keep_mode: bool = False) -> None:
    """As `overwrite`, for a file that a person may look after: a link stays a link. Raises `SetupError`."""
    path = path.resolve()
    try:
        overwrite(
            path, data, mode=stat.S_IMODE(path.stat().st_mode) if keep_mode and path.exists() else 0o600
        )
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _draft(path: Path, data: bytes, mode: int, *, sync: bool) -> Generator[Path]:
    """A hidden file beside `path` that holds `data`. Its name is gone once the block ends."""
    make_folder(path.parent)
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(descriptor, mode)
            if sync:
                os.fsync(descriptor)
        yield Path(name)
    finally:
        Path(name).unlink(missing_ok=True)
