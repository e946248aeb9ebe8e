"""A copy of the user's git folder that costs little room, since objects are linked and not copied.

A linked object outlasts the user's `git gc`, and the deletion of the repository. No object ever leaves
the mirror. Its other files follow those of the repository.
"""

import os
import re
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ....plugin import digest_of
from .restoring import folders_to

_OBJECT_FOLDER = re.compile(r"(^|/)((?<!lfs/)objects/([0-9a-f]{2}|pack)|lfs/objects/\w\w/\w\w)$")
_OBJECT = re.compile(r"[0-9a-f]{38,64}|(pack|loose)-[0-9a-f]+\.(pack|idx|promisor|mtimes)")
_RUNS_CODE = re.compile(r"(^|/)(hooks/.*|config|config\.worktree|commondir)$")


def stamp_of(folder: Path) -> str:
    """It changes when anything in the git folder does."""
    seen = [(name, found.st_ino, found.st_size, found.st_mtime_ns) for name, found in _walk(folder)]
    return digest_of(repr(sorted(seen)).encode(errors="backslashreplace"))


def update(mirror: Path, folder: Path, max_copied_bytes: int, *, at_rest: bool) -> bool:
    """False if it lacks objects, because they are on another disk and too large to copy.

    What can run code is taken only `at_rest`, since the sandbox checks it at the end of a call.
    """
    there, room = dict(_walk(mirror)), max_copied_bytes
    for name, found in _walk(folder):
        old = there.pop(name, None)
        with suppress(FileNotFoundError):
            if stat.S_ISDIR(found.st_mode):
                room = _link_objects(folder / name, mirror / name, room)
            elif (at_rest or not _RUNS_CODE.search(name)) and not _is_same(old, found):
                _copy(folder / name, mirror / name)
    for name, found in there.items():
        if stat.S_ISREG(found.st_mode):
            (mirror / name).unlink(missing_ok=True)
    return room >= 0


def fill_in(folder: Path, mirror: Path, *, objects_only: bool) -> None:
    """Put back what the git folder lacks. Nothing in it is replaced."""
    folder.mkdir(exist_ok=True)
    for name, found in _walk(mirror):
        if stat.S_ISDIR(found.st_mode):
            files = [f"{name}/{each.name}" for each in (mirror / name).iterdir()]
        else:
            files = [] if objects_only else [name]
        for file in files:
            _put_back(mirror / file, folder, os.fsencode(file).split(b"/"), link=file != name)
    for name in ("objects", "refs"):
        (folder / name).mkdir(exist_ok=True)


def _walk(top: Path, below: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Each regular file. A folder of objects stands for those in it."""
    with suppress(FileNotFoundError, NotADirectoryError), os.scandir(top / below) as entries:
        for entry in entries:
            name = below + entry.name
            with suppress(FileNotFoundError):
                if not entry.is_dir(follow_symlinks=False):
                    if entry.is_file(follow_symlinks=False) and not name.endswith(".lock"):
                        yield name, entry.stat(follow_symlinks=False)
                elif _OBJECT_FOLDER.search(name):
                    yield name, entry.stat(follow_symlinks=False)
                elif not name.endswith("objects/info"):
                    yield from _walk(top, name + "/")


def _is_same(old: os.stat_result | None, new: os.stat_result) -> bool:
    return old is not None and (old.st_size, old.st_mtime_ns) == (new.st_size, new.st_mtime_ns)


def _link_objects(source: Path, target: Path, room: int) -> int:
    target.mkdir(parents=True, exist_ok=True)
    for name in sorted(set(os.listdir(source)) - set(os.listdir(target))):  # noqa: PTH208
        with suppress(FileNotFoundError):
            if _OBJECT.fullmatch(name) and stat.S_ISREG((found := (source / name).lstat()).st_mode):
                try:
                    os.link(source / name, target / name, follow_symlinks=False)
                except OSError:
                    if (room := room - found.st_size) >= 0:
                        _copy(source / name, target / name)
    return room


def _copy(source: Path, target: Path) -> None:
    for folder in reversed(target.parents):
        if folder.is_file():  # A branch `a` has made way for `a/b`.
            folder.unlink()
    target.parent.mkdir(parents=True, exist_ok=True)
    if target.is_dir():
        shutil.rmtree(target)
    (draft := target.with_name("copying.lock")).unlink(missing_ok=True)
    shutil.copy2(source, draft, follow_symlinks=False)
    draft.replace(target)


def _put_back(source: Path, root: Path, parts: list[bytes], *, link: bool) -> None:
    with folders_to(os.fsencode(root), parts[:-1], create=True) as folders, suppress(FileExistsError):
        if link:
            with suppress(OSError):
                os.link(source, parts[-1], dst_dir_fd=folders[-1])
                return
        flags, mode = os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_IMODE(source.stat().st_mode)
        with (
            source.open("rb") as old,
            os.fdopen(os.open(parts[-1], flags, mode, dir_fd=folders[-1]), "wb") as new,
        ):
            shutil.copyfileobj(old, new)
