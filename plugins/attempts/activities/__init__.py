"""Makes the attempts' worktrees, judges what is in them, and applies or removes them."""

from filelock import AsyncFileLock

from ....plugin import Nothing, PerdureError, Replica, ToolContext, implements, see_through
from .. import effects
from .checking import run_check as run_check
from .judging import judge_attempt as judge_attempt
from .judging import work_in
from .sessions import close_attempts as close_attempts
from .sessions import release_attempts as release_attempts
from .sessions import run_attempt as run_attempt
from .sessions import run_attempts as run_attempts

SHOWN_FILES = 50


@implements(effects.REPLICATE)
async def replicate_folder(ctx: ToolContext, sessions: effects.Sessions) -> effects.Replicas:
    """A try that was given up must not replace worktrees that are in use."""
    name = f"replicas-{sessions.ids[0]}"
    async with AsyncFileLock(ctx.folder.path / "replicas.lock"):
        if kept := ctx.folder.recall(name):
            return effects.Replicas.model_validate_json(kept)
        replicas = effects.Replicas(made=tuple(each.made for each in await Replica.make(ctx, sessions.ids)))
        ctx.folder.remember(name, replicas.to_json().decode())
        return replicas


@implements(effects.APPLY)
async def apply_attempt(ctx: ToolContext, request: effects.Apply) -> effects.Applied:
    replica = Replica(ctx, request.replica)

    def tidy() -> list[str]:
        checkout = replica.checkout()
        now, work = work_in(replica)
        if request.expect not in (None, work):
            raise PerdureError("its files have changed since the check. Pick it to take them as they are")
        checkout.restore(now, work)
        return [path.encode(errors="replace").decode() for path in checkout.changes(replica.made.files, work)]

    files, merged = await see_through(tidy), await replica.merge()
    if conflicts := merged.conflicts:
        raise PerdureError(
            f"{'; '.join(conflicts[:10])}. Make {merged.worktree} and your folder agree, and pick it again"
        )
    more = [f"and {len(files) - SHOWN_FILES:,} more"] if len(files) > SHOWN_FILES else []
    return effects.Applied(files="\n".join([*files[:SHOWN_FILES], *more]))


@implements(effects.DISCARD)
async def discard_attempts(ctx: ToolContext, request: effects.Discard) -> Nothing:
    await Replica.discard([Replica(ctx, made) for made in request.replicas])
    return Nothing()
