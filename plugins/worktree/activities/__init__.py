"""Makes a session's worktree, merges it and removes it."""

from pathlib import Path

from filelock import AsyncFileLock

from ....plugin import PerdureError, ToolContext, file_name, implements, paths, see_through
from ...jobs.records import JobsState
from ...terminals.records import TerminalsState
from ..records import MERGE, Merge, Report, name_of
from .checkout import environment_of
from .making import WorkerConfig as WorkerConfig
from .making import in_a_worktree as in_a_worktree
from .merging import Merger

SHOWN_LINES = 100


@implements(MERGE)
async def merge_worktree(ctx: ToolContext, request: Merge) -> Report:
    id, cwd = ctx.session.session.id, Path(ctx.session.session.cwd or "")
    named = [folder for folder in (cwd, *cwd.parents) if folder.name == name_of(id)]
    if not named:
        raise PerdureError(f"the session has left its worktree, and works in {cwd}")
    folder = next((folder for folder in named if (folder / ".git").is_file()), named[0])
    environment = environment_of(ctx.session.options, ctx.services.settings)
    # Attempts can overlap, and so can the merges of two worktrees. They take turns.
    home = (await see_through(lambda: Merger.of(id, folder, environment))).home.top
    async with AsyncFileLock(paths.home() / "worktrees" / f"{file_name(str(home))}.lock"):
        merger = await see_through(lambda: Merger.of(id, folder, environment))
        await _require_quiet(ctx, folder, home, removing=request.remove is not None)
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


def _abridged(summary: str) -> str:
    *rows, last = summary.split("\n")
    more = [f"and {len(rows) - SHOWN_LINES:,} more"] if len(rows) > SHOWN_LINES else []
    return "\n".join([*rows[:SHOWN_LINES], *more, last])


async def _require_quiet(ctx: ToolContext, worktree: Path, home: Path, *, removing: bool) -> None:
    jobs, terminals = ctx.state(JobsState), ctx.state(TerminalsState)
    if removing and ((jobs and jobs.running) or (terminals and terminals.open)):
        raise PerdureError("a job or terminal still runs in the worktree, so it stays", code="BUSY")
    for other in await ctx.store.sessions():
        status, cwd = other.status, Path(other.status.cwd or "")
        beside = status.id != ctx.session.session.id and status.workspace == ctx.session.options.workspace
        place = next((top for top in (worktree, home) if cwd.is_relative_to(top)), None)
        if beside and status.phase == "running" and place and not (removing and place == home):
            raise PerdureError(
                f"the session {status.id} is at work in {place}. Wait for it, or cancel it first", code="BUSY"
            )
