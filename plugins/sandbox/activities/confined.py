"""A workspace within a layout: files are checked here, and commands by the operating system."""

import asyncio
import os
import stat
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from ....plugin import (
    INVALID_ARGS,
    Command,
    FileInfo,
    Process,
    Terminal,
    ToolError,
    Workspace,
    WrappedWorkspace,
)
from ..records import SANDBOX_DENIED, Access
from .backends import Backend
from .caches import prepare_caches, prepare_private_folders, private_variables
from .connection import Connection
from .drafts import drafts_of
from .layout import TMP, Layout
from .network import VARIABLES
from .pinning import make_folders, pinned, pinned_entry
from .rules import expose
from .spelling import lies_in

OUTSIDE_WORKSPACE = "FS_OUTSIDE_WORKSPACE"
"""A slip, for which the model is not told to ask for more."""


class ConfinedWorkspace(WrappedWorkspace):
    def __init__(
        self,
        inner: Workspace,
        backend: Backend,
        layout: Layout,
        access: Access,
        environment: Mapping[str, str],
        connection: Connection | None,
    ) -> None:
        super().__init__(inner)
        self.backend, self.layout, self.access, self.environment = backend, layout, access, environment
        self.connection = connection
        """None for a call whose commands need no network at all."""

    @property
    def confinement(self) -> str:
        return repr((self.backend.name, self.access, sorted(self.layout.paths("write"))))

    async def resolve(self, path: str | Path) -> Path:
        if "\0" in str(path):
            raise ToolError("a path cannot contain a NUL character", code=INVALID_ARGS)
        try:
            return self.layout.resolve(self.root / os.path.expanduser(path))  # noqa: PTH111 - never raises
        except OSError as error:
            raise ToolError(f"cannot follow {path}: {error.strerror}", code="FS_IO_ERROR") from None

    async def stat(self, path: Path) -> FileInfo | None:
        with suppress(FileNotFoundError, NotADirectoryError), pinned(self._readable(path)) as held:
            return await self.inner.stat(held)
        return None

    async def list(self, path: Path) -> Sequence[str]:
        with pinned(self._readable(path)) as held:
            return await self.inner.list(held)

    async def read(self, path: Path, offset: int, size: int) -> bytes:
        with pinned(self._readable(path)) as held:
            return await self.inner.read(held, offset, size)

    async def require_writable(self, path: Path) -> None:
        self._writable(path)

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        original = self._writable(like) if like else None
        target = self._writable(path)
        make_folders(target.parent, 0o700 if private else 0o777)
        with pinned_entry(target) as entry, ExitStack() as stack:
            held = stack.enter_context(pinned(original)) if original else None
            await self.inner.create(entry, data, like=held, private=private)

    async def rename(self, source: Path, target: Path) -> None:
        with pinned_entry(self._writable(source)) as old, pinned_entry(self._writable(target)) as new:
            if not stat.S_ISREG(old.lstat().st_mode):
                raise ToolError(f"{source} is not a regular file", code=SANDBOX_DENIED)
            await self.inner.rename(old, new)

    async def remove(self, path: Path) -> None:
        with suppress(FileNotFoundError), pinned_entry(self._writable(path)) as entry:
            await self.inner.remove(entry)

    async def start(self, key: str, command: Command) -> Process:
        if not await self.process(key).started():
            command = await asyncio.to_thread(self._confined, key, command)
        return await self.inner.start(key, command)

    def process(self, key: str) -> Process:
        if self.connection:
            self.connection.note_use(key)
        return self.inner.process(key)

    def terminal(self, key: str) -> Terminal:
        if self.connection:
            self.connection.note_use(key)
        return super().terminal(key)

    def _confined(self, key: str, command: Command) -> Command:
        layout, connection = self.layout, self.connection
        environment = {**self.environment, **command.env}
        if log := command.writes:
            # A write that is refused would otherwise seem to be under way until the command ends.
            writable = [*map(os.fsencode, layout.paths("write"))]
            roots = [root for root in log.roots if layout.mode(Path(os.fsdecode(root))) == "write"]
            roots += [path for path in writable if path.startswith(tuple(r + b"/" for r in log.roots))]
            command = replace(command, writes=replace(log, roots=roots))
        prepare_caches(layout)
        for draft in drafts_of(layout):
            draft.prepare()
        expose(layout, [Path(command.argv[0])])
        entry, reach = (
            connection.prepare(key, command, self.backend, environment) if connection else ([], None)
        )
        argv = [*entry, *self.backend.wrap(layout, command.argv, command.cwd, reach)]
        variables = {**private_variables(layout, environment), **VARIABLES, **command.env}
        return replace(command, argv=argv, cwd=layout.on_host(command.cwd), env=variables)

    def _readable(self, path: Path) -> Path:
        real = self.layout.resolve(path)
        if self.layout.mode_however_spelled(real) == "hide":
            message = f"the sandbox does not let you read {real}. The working folder is {self.root}."
            raise ToolError(message, code=SANDBOX_DENIED)
        if self.layout.is_private(real):
            prepare_private_folders(self.layout)
        return self.layout.on_host(real)

    def _writable(self, path: Path) -> Path:
        """The entry itself, which is not followed if it is a link."""
        layout = self.layout
        real = layout.resolve(path) if path.name == ".." else layout.resolve(path.parent) / path.name
        # What commands see at /tmp lies elsewhere, so a file written there is not where its name says.
        granted = layout.mode_however_spelled(real) == "write" and not layout.is_private(real)
        protected = layout.is_guarded(real) or layout.is_secret(real)
        if protected or not (granted or layout.scratch in real.parents):
            raise self._refusal(real)
        if real.is_relative_to(layout.tmp):
            prepare_private_folders(layout)
        return real

    def _refusal(self, real: Path) -> ToolError:
        layout = self.layout
        if layout.is_private(real) and os.path.lexists(actual := layout.on_host(real)):
            message = f"nothing was written: your commands' {real} is really {actual}. Use that path."
            return ToolError(message, code=OUTSIDE_WORKSPACE)
        if layout.mode(self.root) != "write" or lies_in(real, self.root) or layout.is_guarded(real):
            message = f"the sandbox ({self.access.permission}) does not let you change {real}."
            return ToolError(message, code=SANDBOX_DENIED)
        message = (
            f"nothing was written: {real} is outside the working folder, which is {self.root}. "
            f'To write there, call this tool again with the relative path "{real.name}".'
        )
        return ToolError(message, code=OUTSIDE_WORKSPACE if layout.ruling(real) == TMP else SANDBOX_DENIED)
