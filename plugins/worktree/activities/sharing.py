"""Keeping a merge out of the way of other merges, and of agents at work."""

from pathlib import Path

from filelock import AsyncFileLock

from ....plugin import PerdureError, ToolContext, file_name, paths


def turn_at(home: Path) -> AsyncFileLock:
    """Attempts can overlap, and so can the merges of two worktrees. They take turns."""
    return AsyncFileLock(paths.home() / "worktrees" / f"{file_name(str(home))}.lock")


async def require_quiet(ctx: ToolContext, *folders: Path) -> None:
    """Raise if another session is at work in one of them."""
    for other in await ctx.store.sessions():
        status, cwd = other.status, Path(other.status.cwd or "")
        beside = status.id != ctx.session.session.id and status.workspace == ctx.session.options.workspace
        place = next((top for top in folders if cwd.is_relative_to(top)), None)
        if beside and status.phase == "running" and place:
            raise PerdureError(
                f"the session {status.id} is at work in {place}. Wait for it, or cancel it first", code="BUSY"
            )
