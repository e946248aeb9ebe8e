"""Makes the worktree of a new session or a fork, beside the repository."""

import shutil
import subprocess
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from os import fsdecode
from pathlib import Path

from filelock import AsyncFileLock

from ....plugin import (
    LOCATE,
    GitFailed,
    Head,
    Locate,
    Located,
    Services,
    SessionFolder,
    SetupError,
    Store,
    StoredSession,
    Typed,
    copy_checkpoint,
    git_binary,
    hook,
    one_line,
    see_through,
)
from ....plugin.events import TurnStart
from ..records import branch_of, name_of
from .checkout import Checkout, environment_of
from .origin import Origin


class WorkerConfig(Typed):
    folder: str | None = None
    """Where worktrees go. By default, those of the repository `app` go in `app.worktrees` beside it."""


@dataclass(frozen=True)
class Repository:
    """The user's own. Its hooks do not run, since they may lie where an agent can write."""

    cwd: Path
    environment: dict[str, str]

    async def git(self, *arguments: str) -> str:
        inert = ("-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false")
        command = [git_binary(self.cwd), *inert, *arguments]
        done = await see_through(
            lambda: subprocess.run(
                command, cwd=self.cwd, env=self.environment, input=b"", capture_output=True
            )
        )
        if done.returncode:
            raise GitFailed(one_line(done.stderr.decode(errors="replace"), 300))
        return fsdecode(done.stdout).removesuffix("\n")

    async def commit(self, revision: str) -> str | None:
        try:
            return await self.git("rev-parse", "--verify", "--quiet", revision)
        except GitFailed:
            return None


@hook(LOCATE)
async def in_a_worktree(
    services: Services, request: Locate, next: Callable[[], Awaitable[Located]]
) -> Located:
    located = await next()
    if not request.options.worktree:
        return located
    environment = environment_of(request.options, services.settings)
    try:
        return Located(cwd=str(await _make(services, request, Repository(Path(located.cwd), environment))))
    except (GitFailed, OSError) as error:
        raise SetupError(f"cannot make a git worktree from {located.cwd}: {error}") from None


async def _make(services: Services, request: Locate, repository: Repository) -> Path:
    id, cut = request.header.id, request.fork_at
    top = Path(await repository.git("rev-parse", "--show-toplevel"))
    folder = await folder_for(services, repository, top) / name_of(id)
    cwd = folder / repository.cwd.relative_to(top)
    if (made := Origin.of(folder)) and made.reserved_for == id and folder.is_dir():
        return cwd
    source = await _source(services.store, request.header.parent_session, cut) if cut else None
    base = await _base(services.store, repository, source, cut)
    # How far earlier attempts got. They can overlap, so they take turns.
    kept, progress = SessionFolder.of(id), f"worktree-{request.header.created_at}"
    async with AsyncFileLock(kept.path / "worktree.lock"):
        if kept.recall(progress) == "made":
            return cwd
        if kept.recall(progress) == "begun":
            await clear(repository, folder)
        elif folder.exists() or await repository.commit(f"refs/heads/{branch_of(id)}"):
            raise SetupError(f"{folder} or the branch {branch_of(id)} exists. Remove it, or use another id")
        kept.remember(progress, "begun")
        try:
            await repository.git("worktree", "add", "--quiet", "-B", branch_of(id), str(folder), base)
            cwd.mkdir(parents=True, exist_ok=True)
            if not cwd.resolve().is_relative_to(folder):
                raise SetupError(f"{cwd} leads out of the worktree")
            if source and cut:
                await copy_checkpoint(services.store, source, await _moment(services.store, source, cut), cwd)
            await _note_origin(repository, top, folder, source)
        except (GitFailed, SetupError, OSError):
            await clear(repository, folder)
            await repository.git("update-ref", "-d", f"refs/heads/{branch_of(id)}")
            raise
        kept.remember(progress, "made")
    return cwd


async def folder_for(services: Services, repository: Repository, top: Path) -> Path:
    shared = (repository.cwd / await repository.git("rev-parse", "--git-common-dir")).resolve()
    main = shared.parent if shared.name == ".git" else top
    chosen = services.settings.section("worktree", WorkerConfig).folder
    folder = (Path(chosen).expanduser() / main.name if chosen else Path(f"{main}.worktrees")).resolve()
    roots = services.settings.workspace_roots
    if roots and not any(map(folder.is_relative_to, roots)):
        raise SetupError(
            f"{folder} is outside the worker's workspace_roots: set `folder` in [worker.worktree]"
        )
    return folder


async def _source(store: Store, id: str | None, cut: Head) -> StoredSession:
    """The session in whose folder the event at the cut happened, which a fork may only have inherited."""
    if (source := await store.session(id or "")) is None:
        raise SetupError(f"the session {id!r} has been deleted, and its checkpoints with it")
    if source.header.origin == "fork" and cut.seq < (source.header.seed_length or 0):
        return await _source(store, source.header.parent_session, cut)
    return source


async def _moment(store: Store, source: StoredSession, cut: Head) -> Head:
    """A fork that is cut just before a turn gets the files as that turn found them."""
    async with aclosing(store.read(source.head, start=cut.seq + 1, stop=cut.seq + 2)) as events:
        following = await anext(events, None)
    starts_turn = following is not None and isinstance(following.body, TurnStart)
    return await store.seek(source.head, cut.seq + 1) if starts_turn else cut


async def _note_origin(repository: Repository, top: Path, folder: Path, source: StoredSession | None) -> None:
    """A fork of a worktree's session has the same home as that session."""
    branch = await repository.git("branch", "--show-current")
    ours = Origin.of(top) or (Origin() if branch == f"perdure/{top.name}" else None)
    origin = Origin(home=ours.home if ours else str(top))
    if source:
        from_home = not ours and Path(source.header.cwd or "").is_relative_to(top)
        with suppress(GitFailed):  # Without it, a merge only finds more conflicts.
            files = await see_through(lambda: Checkout.at(folder, repository.environment).snapshot().tree)
            origin = origin.replace(files=files, home_had_them=from_home)
    origin.save(folder)


async def _base(store: Store, repository: Repository, source: StoredSession | None, cut: Head | None) -> str:
    """The commit to branch from: for a fork of an earlier step, the one that was checked out then."""
    if source and cut and cut.seq < source.head.seq:
        there = Repository(Path(source.header.cwd or repository.cwd), repository.environment)
        async with aclosing(store.read(cut, start=cut.seq)) as events:
            if then := await there.commit(f"HEAD@{{{(await anext(events)).time // 1000}}}"):
                return then
    if head := await repository.commit("HEAD"):
        return head
    raise GitFailed("the repository has no commit yet")


async def clear(repository: Repository, folder: Path) -> None:
    """Remove what an attempt left half made."""
    await see_through(lambda: shutil.rmtree(folder, ignore_errors=True))
    if f"worktree {folder}" in (await repository.git("worktree", "list", "--porcelain")).split("\n"):
        await repository.git("worktree", "remove", "--force", "--force", str(folder))
