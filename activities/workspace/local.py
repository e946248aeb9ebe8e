"""The worker's own files and processes, as the workspace."""

import asyncio
import errno
import os
import shutil
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...core.environment import load_environment
from ...core.errors import ToolError
from ...core.private_files import make_folder, sync_folder
from ...core.tools import INVALID_ARGS
from .base import Command, FileInfo, Process
from .context import ToolContext
from .folders import file_name
from .processes import SupervisedProcess
from .terminal.hosted import HostedTerminal
from .typed_secrets import share_typed

SMALL_READ_BYTES = 256 * 1024
"""Reading this much costs less than handing the read to a thread."""


class LocalWorkspace:
    """The worker's own files and processes."""

    def __init__(self, ctx: ToolContext) -> None:
        self._ctx = ctx

    @property
    def root(self) -> Path:
        return Path(self._ctx.session.session.cwd or Path.cwd())

    @property
    def confinement(self) -> str:
        return ""

    async def scratch(self) -> Path:
        return self._ctx.folder.make_scratch()

    async def resolve(self, path: str | Path) -> Path:
        if "\0" in str(path):
            raise ToolError("a path cannot contain a NUL character", code=INVALID_ARGS)
        # Unlike pathlib, these leave an unknown `~name` and a loop of links for the next call to report.
        return Path(os.path.realpath(self.root / os.path.expanduser(path)))  # noqa: PTH111

    async def stat(self, path: Path) -> FileInfo | None:
        try:
            found = path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        kind = (
            "file" if stat.S_ISREG(found.st_mode) else "folder" if stat.S_ISDIR(found.st_mode) else "special"
        )
        return FileInfo(kind, found.st_size, found.st_mtime_ns)

    async def list(self, path: Path) -> Sequence[str]:
        return sorted(await asyncio.to_thread(os.listdir, path))

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        # Opened without blocking, in case it is a FIFO.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            found = os.fstat(file.fileno())
            if not stat.S_ISREG(found.st_mode):
                raise OSError(errno.EINVAL, "Not a regular file", str(path))
            file.seek(offset)
            if min(size, found.st_size - offset) <= SMALL_READ_BYTES:
                return file.read(size) or b""
            return await asyncio.to_thread(file.read, size)

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        await asyncio.to_thread(_create, path, data, like, private)

    async def rename(self, source: Path, target: Path) -> None:
        source.replace(target)
        await asyncio.to_thread(sync_folder, target.parent)

    async def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    async def start(self, key: str, command: Command) -> Process:
        process = self.process(key)
        saved, settings = self._ctx.session.options.environment, self._ctx.services.settings
        if command.terminal:
            share_typed(self._ctx.folder.path, self.root)
        starter = self.terminal(key) if command.terminal else process
        await starter.start(command, load_environment(saved, settings))
        return process

    def process(self, key: str) -> SupervisedProcess:
        return SupervisedProcess(self._ctx.folder.processes / file_name(key))

    def terminal(self, key: str) -> HostedTerminal:
        return HostedTerminal(self.process(key), self._ctx.folder)


def _create(path: Path, data: bytes, like: Path | None, private: bool) -> None:
    if like and not os.access(like, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(like))
    make_folder(path.parent, 0o700 if private else 0o777)
    mode = 0o600 if private or like else 0o666
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
        try:
            file.write(data)
            file.flush()
            if like:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), like.stat().st_uid, like.stat().st_gid)
                # By descriptor where possible, since a command could have put a link at `path` by now.
                opened = Path(f"/proc/self/fd/{file.fileno()}")
                shutil.copystat(like, opened if opened.exists() else path)
                os.utime(file.fileno())
            os.fsync(file.fileno())
        except OSError:
            path.unlink()
            raise
    sync_folder(path.parent)
