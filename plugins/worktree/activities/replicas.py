"""Worktrees that start as copies of a session's folder as it is now, and are made before their sessions."""

import asyncio
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from ....plugin import (
    GitFailed,
    SetupError,
    ToolContext,
    see_through,
)
from ..records import Merged, Replicated, branch_of, name_of
from .checkout import Checkout, environment_of
from .furnishing import BYTECODE, Furniture, ignored, inner_repositories
from .making import Repository, clear, folder_for
from .merging import Merger, shown
from .origin import Origin
from .repointing import Move, entries_in
from .sharing import require_quiet, turn_at

_CACHES = frozenset({BYTECODE, ".cache", ".tmp", ".vite", ".vite-temp", ".pytest_cache"})


class ChangedCopies(NamedTuple):
    repositories: list[str]
    dependencies: dict[str, list[str]]
    """The files, by the folder that they are in."""
    files: list[str]


@dataclass(frozen=True)
class Replica:
    """A worktree with a copy of a session's folder: uncommitted work, ignored files and submodules too.

    The session that it was made for takes it when it starts with `worktree`.
    """

    ctx: ToolContext
    """Of the session whose folder it copies."""
    made: Replicated

    @classmethod
    async def make(cls, ctx: ToolContext, sessions: Sequence[str]) -> list[Self]:
        """One for each id, all alike. What an earlier try made for these ids is replaced."""
        cwd = ctx.workspace.root
        repository = Repository(cwd, environment_of(ctx.session.options, ctx.services.settings))
        try:
            return [cls(ctx, made) for made in await _make(ctx, repository, sessions)]
        except (GitFailed, OSError) as error:
            raise SetupError(f"cannot make git worktrees from {cwd}: {error}") from None

    @property
    def folder(self) -> Path:
        return Path(self.made.folder)

    @property
    def home(self) -> Path:
        """The top of the working tree that it copies."""
        return Path(self._origin.home or "")

    def checkout(self) -> Checkout:
        """Git in it, which runs no hook or filter. Call this in a thread."""
        return Checkout.at(self.folder, self._environment)

    def uncopied(self) -> list[str]:
        """What git ignores in it, and is no copy of the original's."""
        copied = set(self._origin.copied)
        return [name for name in ignored(self.checkout()) if name not in copied]

    def changed_copies(self) -> ChangedCopies:
        """What has been changed of its copies, which no merge brings. Build output is not looked at."""
        origin, inner = self._origin, set(inner_repositories(self.checkout()))

        def changed(name: str) -> Iterator[str]:
            for path in entries_in(self.folder / name):
                with suppress(OSError):
                    is_cache = not _CACHES.isdisjoint((relative := path.relative_to(self.folder)).parts)
                    if not (is_cache or path.is_dir()) and path.lstat().st_ctime_ns > origin.copied_at:
                        yield str(relative)

        found = ChangedCopies([], {}, [])
        for name in sorted(origin.copied):
            path = self.folder / name
            if name in inner:
                found.repositories.extend([name] * any(changed(name)))
            elif path.name in ("node_modules", "vendor") or (path / "pyvenv.cfg").exists():
                found.dependencies.update({name: files} if (files := [*changed(name)]) else {})
            elif path.is_file():
                found.files.extend(changed(name))
        return found

    async def merge(self) -> Merged:
        """Bring its work to the folder that it copies, with new ignored files where that has none."""
        home = self.home
        async with turn_at(home):
            await require_quiet(self.ctx, self.folder, home)
            merged = await see_through(lambda: self._merger().merge())
            if not merged.conflicts:
                await see_through(lambda: self._move_new_files(home))
        return merged

    @staticmethod
    async def discard(replicas: "Sequence[Replica]") -> None:
        """Remove them and their branches, whatever they hold."""
        for each in (each for each in replicas if not each.folder.is_dir()):
            each._origin.replace(removing=True).save(each.folder)
        mergers = [await see_through(each._merger) for each in replicas]
        await asyncio.gather(*(see_through(merger.delete_files) for merger in mergers))
        # One by one, since git locks its list of branches.
        await see_through(lambda: [merger.unregister(force=True) for merger in mergers])

    @property
    def _origin(self) -> Origin:
        return Origin.of(self.folder) or Origin()

    @property
    def _environment(self) -> dict[str, str]:
        return environment_of(self.ctx.session.options, self.ctx.services.settings)

    def _merger(self) -> Merger:
        return Merger.of(self.made.session, self.folder, self._environment)

    def _move_new_files(self, home: Path) -> None:
        """A virtual environment works only where it was made."""
        checkout = self.checkout()
        copied = set(self._origin.copied)
        for name in {*ignored(checkout), *inner_repositories(checkout)} - copied:
            source, target = self.folder / name, home / name
            is_local = any((source / mark).exists() for mark in ("pyvenv.cfg", "CACHEDIR.TAG"))
            if not (is_local or os.path.lexists(target)) and target.parent.resolve() == target.parent:
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.move(source, target)
                Move([self.folder], home).repoint(target)


async def _make(ctx: ToolContext, repository: Repository, sessions: Sequence[str]) -> list[Replicated]:
    top = Path(await repository.git("rev-parse", "--show-toplevel"))
    if (head := await repository.commit("HEAD")) is None:
        raise GitFailed("the repository has no commit yet")
    parent, source = (
        await folder_for(ctx.services, repository, top),
        await see_through(lambda: Checkout.at(top, repository.environment)),
    )
    await see_through(source.require_settled)
    files = await see_through(source.snapshot)
    furniture = await see_through(lambda: Furniture.of(ctx, top, parent, len(sessions)))

    def fill(session: str, folder: Path) -> Replicated:
        checkout, cwd = Checkout.at(folder, repository.environment), folder / repository.cwd.relative_to(top)
        checkout.restore(head, files.tree)
        checkout.run("read-tree", "--reset", files.staged)
        origin = furniture.copy_to(checkout, Origin(home=str(top), exact=True, reserved_for=session))
        cwd.mkdir(parents=True, exist_ok=True)
        if not cwd.resolve().is_relative_to(folder):
            raise SetupError(f"{cwd} leads out of the worktree")
        origin.replace(files=(tree := checkout.snapshot().tree)).save(folder)
        left_out = tuple(map(shown, furniture.left_out[-5:]))
        named = ctx.session.options.add_dirs
        add_dirs = named and tuple(Move([top], folder).if_there(os.path.expanduser(name)) for name in named)  # noqa: PTH111
        return Replicated(
            session=session, folder=str(folder), files=tree, add_dirs=add_dirs, left_out=left_out
        )

    made = list[Replicated]()
    try:
        for session in sessions:
            await clear(repository, folder := parent / name_of(session))
            await repository.git("worktree", "add", "--quiet", "-B", branch_of(session), str(folder), head)
            made.append(await see_through(lambda session=session, folder=folder: fill(session, folder)))
    except (GitFailed, SetupError, OSError):
        for session in sessions:
            await clear(repository, parent / name_of(session))
            await repository.git("update-ref", "-d", f"refs/heads/{branch_of(session)}")
        raise
    return made
