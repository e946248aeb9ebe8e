"""Makes a session's worktree, merges it and removes it."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from pathlib import Path

from ....plugin import (
    WORKSPACE,
    Command,
    Nothing,
    PerdureError,
    Process,
    ToolContext,
    Workspace,
    WrappedWorkspace,
    hook,
    implements,
    see_through,
)
from ...jobs.records import JobsState
from ...terminals.records import TerminalsState
from ..records import FURNISH, MERGE, Merge, Report, name_of
from .checkout import Checkout, environment_of
from .furnishing import Furniture
from .making import WorkerConfig as WorkerConfig
from .making import in_a_worktree as in_a_worktree
from .merging import Merger
from .origin import Origin
from .sharing import require_quiet, turn_at

SHOWN_LINES = 100


class _Repointed(WrappedWorkspace):
    def __init__(self, inner: Workspace, variables: Mapping[str, str]) -> None:
        super().__init__(inner)
        self._variables = variables

    async def start(self, key: str, command: Command) -> Process:
        return await self.inner.start(key, replace(command, env={**self._variables, **command.env}))


@hook(WORKSPACE)
async def with_its_own_tools(ctx: ToolContext, next: Callable[[], Awaitable[Workspace]]) -> Workspace:
    """In a furnished worktree, `PATH` and the like lead to its copies."""
    workspace = await next()
    if ctx.session.options.worktree or ctx.session.session.parent_session:
        for folder in (workspace.root, *workspace.root.parents):
            if (origin := Origin.of(folder)) and origin.variables:
                return _Repointed(workspace, origin.variables)
    return workspace


@implements(FURNISH)
async def furnish_worktree(ctx: ToolContext, _: Nothing) -> Nothing:
    folder = _worktree_of(ctx)

    def furnish() -> None:
        if (origin := Origin.of(folder)) and origin.home and not origin.copied_at:
            furniture = Furniture.of(ctx, Path(origin.home), folder.parent, 1)
            furniture.copy_to(Checkout.at(folder, furniture.environment), origin).save(folder)

    async with turn_at(folder):
        await see_through(furnish)
    return Nothing()


@implements(MERGE)
async def merge_worktree(ctx: ToolContext, request: Merge) -> Report:
    id, cwd, folder = ctx.session.session.id, Path(ctx.session.session.cwd or ""), _worktree_of(ctx)
    environment = environment_of(ctx.session.options, ctx.services.settings)
    home = (await see_through(lambda: Merger.of(id, folder, environment))).home.top
    async with turn_at(home):
        merger = await see_through(lambda: Merger.of(id, folder, environment))
        jobs, terminals = ctx.state(JobsState), ctx.state(TerminalsState)
        if request.remove and ((jobs and jobs.running) or (terminals and terminals.open)):
            raise PerdureError("a job or terminal still runs in the worktree, so it stays", code="BUSY")
        await require_quiet(ctx, *([folder] if request.remove else [folder, home]))
        merged = await see_through(
            lambda: merger.remove(request.remove) if request.remove else merger.merge()
        )
    place = home / cwd.relative_to(folder)
    return Report(
        whole=await ctx.store.keep(merged.to_json()),
        summary=_abridged(merged.summary()),
        failed=bool(merged.conflicts),
        moved_to=str(place if place.is_dir() else home) if merged.removed else None,
    )


def _worktree_of(ctx: ToolContext) -> Path:
    cwd = Path(ctx.session.session.cwd or "")
    named = [folder for folder in (cwd, *cwd.parents) if folder.name == name_of(ctx.session.session.id)]
    if not named:
        raise PerdureError(f"the session has left its worktree, and works in {cwd}")
    return next((folder for folder in named if (folder / ".git").is_file()), named[0])


def _abridged(summary: str) -> str:
    *rows, last = summary.split("\n")
    more = [f"and {len(rows) - SHOWN_LINES:,} more"] if len(rows) > SHOWN_LINES else []
    return "\n".join([*rows[:SHOWN_LINES], *more, last])
