"""The layer of the workspace that leaves evidence of what a call does through it."""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from ....plugin import (
    Command,
    GitFailed,
    Process,
    Terminal,
    ToolContext,
    Workspace,
    WrappedWorkspace,
    WriteLog,
    file_name,
    see_through,
)
from .disk import Unreadable
from .evidence import author_line, opening_lines
from .ignoring import SUMMARISED
from .journal import Author, Version
from .repository import split
from .sessions import shadow_of
from .shadow import Shadow

_DRAFT = ".perdure-"
"""File tools stage their work under such names."""


class Recording(WrappedWorkspace):
    def __init__(self, inner: Workspace, ctx: ToolContext) -> None:
        super().__init__(inner)
        self._ctx = ctx
        self.call: tuple[Shadow, Author] | None = None
        """Set for a call that has a checkpoint."""
        self.runs_commands = False
        """The commands that it starts are the agent's own, and not a helper's such as a language server."""
        self.used = False
        self.missed = False
        """Something was changed that could not be noted."""

    async def create(
        self, path: Path, data: bytes, *, like: Path | None = None, private: bool = False
    ) -> None:
        await self.inner.create(path, data, like=like, private=private)
        if not private:
            await self._note(path, None, path)

    async def rename(self, source: Path, target: Path) -> None:
        changes = ((target, target, source), (source, source, None))
        await self._change(lambda: self.inner.rename(source, target), *changes)

    async def remove(self, path: Path) -> None:
        await self._change(lambda: self.inner.remove(path), (path, path, None))

    async def start(self, key: str, command: Command) -> Process:
        if not (self.call and self.runs_commands) or await self.inner.process(key).started():
            return await self.inner.start(key, command)
        (shadow, author), self.used = self.call, True
        roots = [git.root for git, _ in shadow.areas().values()]
        roots += [users.common for users in shadow.repositories().values()]
        file = shadow.logs / file_name(key)
        log = WriteLog(os.fsencode(file), [*map(os.fsencode, roots)], SUMMARISED)
        with await see_through(lambda: shadow.open_log(file)) as opened:
            opened.write(opening_lines(self._ctx.folder.control(key), author))
            return await self.inner.start(key, replace(command, writes=log))

    def process(self, key: str) -> Process:
        self.used |= self.runs_commands
        return cast(Process, _Announcing(self.inner.process(key), {"send": lambda: self._take_over(key)}))

    def terminal(self, key: str) -> Terminal:
        self.used = True
        before = {"type": lambda: self._take_over(key), "hold": lambda: self._add(key, b"shared\n")}
        return cast(Terminal, _Announcing(super().terminal(key), before))

    async def _take_over(self, key: str) -> None:
        if self.call:
            await self._add(key, author_line(self.call[1]))

    async def _add(self, key: str, line: bytes) -> None:
        shadow = self.call[0] if self.call else (await shadow_of(self._ctx))[0]
        with suppress(FileNotFoundError):
            descriptor = os.open(shadow.logs / file_name(key), os.O_WRONLY | os.O_APPEND)
            with os.fdopen(descriptor, "wb") as log:
                log.write(line)

    async def _change(
        self, work: Callable[[], Awaitable[None]], *changes: tuple[Path, Path, Path | None]
    ) -> None:
        """Noted first, so that no crash hides it. If it fails, the note is taken back."""
        noted = [(path, await self._note(path, old, new)) for path, old, new in changes]
        try:
            await work()
        except Exception:
            for path, versions in noted:
                if self.call and versions:
                    self.call[0].note(self.call[1], os.fsencode(path), *reversed(versions))
            raise

    async def _note(
        self, path: Path, old: Path | None, new: Path | None
    ) -> tuple[Version | None, Version | None] | None:
        """`old` and `new` are the files that hold its two versions."""
        if not self.call or path.name.startswith(_DRAFT) or path.is_relative_to(self._ctx.folder.scratch):
            return None
        (shadow, author), self.used = self.call, True

        def note() -> tuple[Version | None, Version | None]:
            before, after = (each and shadow.keep(os.fsencode(each)) for each in (old, new))
            shadow.note(author, os.fsencode(path), before, after)
            return before, after

        with suppress(Unreadable, GitFailed, OSError):
            if not split(os.fsencode(path)):
                return await see_through(note)
        self.missed = True
        return None


class _Announcing:
    """Another object, with something to do before some of its methods."""

    def __init__(self, inner: object, before: Mapping[str, Callable[[], Awaitable[None]]]) -> None:
        self._inner, self._before = inner, before

    def __getattr__(self, name: str) -> Any:
        async def announced(*arguments: Any, **keywords: Any) -> Any:
            await self._before[name]()
            return await getattr(self._inner, name)(*arguments, **keywords)

        return announced if name in self._before else getattr(self._inner, name)
