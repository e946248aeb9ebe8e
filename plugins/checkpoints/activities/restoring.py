"""Writing versions back into the folder. This runs outside the sandbox, so it follows no link."""

import errno
import os
import stat
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ....plugin import GitFailed
from . import disk
from .git import LINK, Git
from .journal import Edit, Version, absolute

_DRAFT = b".perdure-restoring"


def restore(git: Git, edits: Sequence[Edit], roots: Sequence[bytes]) -> dict[bytes, str]:
    """Make each path its edit's `after`. Returns why, for those where that failed.

    `roots` are the folders that are never removed, and below which no link is followed.
    """
    failures = dict[bytes, str]()

    def checked(edit: Edit) -> tuple[bytes, bytes]:
        path = absolute(git.root, edit.path)
        if disk.read(path)[0] != edit.before:
            raise disk.Unreadable
        root = max((root for root in roots if path.startswith(root + b"/")), key=len, default=None)
        root = path.rpartition(b"/")[0] if root is None else root
        if not disk.is_direct(root + b"/."):
            raise OSError(errno.ELOOP, "")
        return root or b"/", path[len(root) + 1 :]

    for edit in edits:
        if edit.after is None:
            with _noting(failures, edit.path):
                _remove(*checked(edit))
    wanted = [(edit, edit.after) for edit in edits if edit.after]
    for (edit, version), content in zip(wanted, _contents(git, [v.blob for _, v in wanted]), strict=True):
        if content is None:
            failures[edit.path] = "the checkpoints have lost their copy of it"
            continue
        with _noting(failures, edit.path):
            _write(*checked(edit), version, content, replace=edit.before is not None)
    return failures


def _contents(git: Git, blobs: list[str]) -> Iterator[bytes | None]:
    """None for one that is damaged or missing, which must not keep the others from coming back."""
    done = 0
    while done < len(blobs):
        try:
            for content in git.contents(blobs[done:]):
                done += 1
                yield content
        except GitFailed:
            done += 1
            yield None


@contextmanager
def _noting(failures: dict[bytes, str], path: bytes) -> Generator[None]:
    try:
        yield
    except disk.Unreadable:
        failures[path] = "it has just been changed"
    except OSError as error:
        in_the_way = error.errno in (errno.EEXIST, errno.ENOTDIR, errno.ELOOP, errno.ENOTEMPTY)
        failures[path] = "something else is in its place" if in_the_way else str(error.strerror).lower()


@contextmanager
def folders_to(root: bytes, parts: Sequence[bytes], *, create: bool) -> Generator[list[int]]:
    """Descriptors of the root and of each folder on the way down."""
    with ExitStack() as stack:
        opened = [os.open(root, os.O_RDONLY | os.O_DIRECTORY)]
        stack.callback(os.close, opened[0])
        for part in parts:
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, dir_fd=opened[-1])
            opened.append(os.open(part, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=opened[-1]))
            stack.callback(os.close, opened[-1])
        yield opened


def _remove(root: bytes, path: bytes) -> None:
    """Folders that this leaves empty go too."""
    *parts, name = path.split(b"/")
    with suppress(FileNotFoundError), folders_to(root, parts, create=False) as folders:
        os.unlink(name, dir_fd=folders[-1])
        with suppress(OSError):
            for part, parent in reversed(list(zip(parts, folders, strict=False))):
                os.rmdir(part, dir_fd=parent)


def _write(root: bytes, path: bytes, version: Version, content: bytes, *, replace: bool) -> None:
    *parts, name = path.split(b"/")
    with folders_to(root, parts, create=True) as folders:
        folder = folders[-1]
        if not replace:
            _make_room(name, folder)
        with suppress(FileNotFoundError):
            os.unlink(_DRAFT, dir_fd=folder)
        try:
            if version.mode == LINK:
                os.symlink(content, _DRAFT, dir_fd=folder)
            else:
                with open(_DRAFT, "xb", opener=lambda n, f: os.open(n, f, 0o600, dir_fd=folder)) as file:
                    file.write(content)
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(version.mode))
                    os.fsync(file.fileno())
            os.rename(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(_DRAFT, dir_fd=folder)


def _make_room(name: bytes, folder: int) -> None:
    """Only empty folders give way: whatever else is there, no checkpoint has a copy of it."""
    with suppress(FileNotFoundError):
        if stat.S_ISDIR(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
            for _, inner, _, descriptor in os.fwalk(name, topdown=False, dir_fd=folder):
                for each in inner:
                    os.rmdir(each, dir_fd=descriptor)
        os.rmdir(name, dir_fd=folder)
