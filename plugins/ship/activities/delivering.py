"""From the agent's worktree to the job's branch on the forge, and cleaning both up."""

import re
from pathlib import Path

from ....plugin import (
    GitFailed,
    Nothing,
    Services,
    ToolContext,
    implements,
    performs,
    remove_folder,
    see_through,
)
from ..job import (
    NOTE_LITTER,
    PREPARE,
    PUSH,
    SURVEY,
    TIDY,
    Litter,
    Prepare,
    Push,
    Pushed,
    Survey,
    Surveyed,
    Tidy,
    Work,
)
from . import inspecting
from .access import reach, without_token
from .git import Git
from .mirror import Mirror, mirror_of
from .session import read_session, state_of
from .worktree import Standing, Worktree

MAX_CONFLICTS = 100


@implements(PREPARE)
async def prepare(ctx: ToolContext, request: Prepare) -> Work:
    tree = Worktree(ctx)
    async with reach(request.plan.repo) as forge, mirror_of(request.plan) as mirror:
        base = await mirror.fetch(forge, request.base)
        tip = await mirror.tip()
        await mirror.lend(base, *filter(None, [tip]))
        await _require_rest(ctx, request.turn)
        if state_of(ctx.fold).order is None and ctx.folder.recall("ship start") is None:
            # It was made from whatever the user had checked out, which is not ours to publish.
            await tree.place(tip or base, request.message, request.turn)
            ctx.folder.remember("ship start", base)
        found = await _bring_together(tree, mirror, request, base, tip)
        if request.prod and found.head == tip and not found.unmerged:
            found = await tree.commit_nothing("Have the forge test the merge again")
            await mirror.take(found.head)
        commit = found.head
        if found.unmerged:
            conflicts = (path.encode(errors="replace").decode() for path in found.unmerged[:MAX_CONFLICTS])
            return Work(commit=commit, tip=tip, conflicts=tuple(conflicts))
        if commit in (tip, base):
            return Work(
                commit=commit, tip=tip, empty=commit == base, has_ci=await inspecting.has_ci(mirror, commit)
            )
        shared, mask = await mirror.git.text("merge-base", commit, base), await ctx.mask()
        public = [base, *filter(None, [tip])]
        concerns = [
            await inspecting.secrets(
                mirror, commit, public, lambda text: mask.text(without_token(forge, text))
            ),
            await inspecting.ci_changes(mirror, commit, tip, shared),
        ]
        return Work(
            commit=commit,
            tip=tip,
            empty=await mirror.git.holds("diff-tree", "--quiet", shared, commit),
            has_ci=await inspecting.has_ci(mirror, commit),
            concerns=tuple(filter(None, concerns)),
        )


async def _bring_together(
    tree: Worktree, mirror: Mirror, request: Prepare, base: str, tip: str | None
) -> Standing:
    """Ends at the first conflict. A repeat after a crash finds done what is done."""

    async def taken(found: Standing) -> Standing:
        await mirror.take(found.head)
        return found

    found, old = await taken(await tree.commit(request.message, request.turn)), request.tip
    if found.unmerged:
        return found
    if old and tip and not await mirror.has(tip, old) and await mirror.has(found.head, old):
        found = await taken(await tree.replant(old, tip))
    if tip and not await mirror.has(found.head, tip):
        found = await taken(await tree.merge(tip, f"Merge {request.plan.branch}", request.turn))
    if found.unmerged or await mirror.has(found.head, base):
        return found
    # From an older commit of the base, the agent could bring back a CI definition that has been mended.
    went_back = not tip and not await mirror.has(found.head, tree.ctx.folder.recall("ship start") or base)
    if request.update or went_back or not (await mirror.merged(found.head, base))[1]:
        found = await taken(await tree.merge(base, f"Merge {request.base}", request.turn))
    return found


async def _require_rest(ctx: ToolContext, turn: int) -> None:
    """A fetch can take long, and the user may have set the agent to work meanwhile."""
    if not await _rests_since(ctx, turn):
        raise GitFailed("the agent is at work again", code="BUSY")


async def _rests_since(ctx: ToolContext, turn: int) -> bool:
    _, fold = await read_session(ctx.services, ctx.session.session.id)
    return fold.session.turn == turn and state_of(fold).resting


@implements(NOTE_LITTER)
async def note_litter(ctx: ToolContext, request: Litter) -> Nothing:
    """All was committed at the end of the turn, so a new file is not the agent's: a check's report, say."""
    tree = Worktree(ctx)
    new = [path for path in (await tree.standing()).new if tree.would_commit(path)]
    if new and await _rests_since(ctx, request.turn):
        tree.note_litter(new)
    return Nothing()


@performs(PUSH)
async def push(services: Services, request: Push) -> Pushed:
    if not re.fullmatch(r"[0-9a-f]{40,64}", request.commit):
        raise GitFailed("only a commit can be pushed")
    async with reach(request.plan.repo) as forge, mirror_of(request.plan) as mirror:
        tip = await mirror.tip(forge)
        if tip and await mirror.has(tip, request.commit) and (tip == request.commit or tip != request.tip):
            return Pushed(done=True)
        return Pushed(done=tip == request.tip and await mirror.push(forge, request.commit))


@implements(SURVEY)
async def survey(ctx: ToolContext, request: Survey) -> Surveyed:
    tree = Worktree(ctx)
    found, home = await tree.standing(), Git(Path(request.plan.home), tree.top)
    branch = f"refs/heads/{request.plan.branch}"
    ahead = await home.text("rev-list", "--max-count=1", found.head, branch, "--not", request.pushed, "--")
    return Surveyed(
        worktree=str(tree.top), unpushed=bool(ahead or found.changed or found.under_way or found.new)
    )


@performs(TIDY)
async def tidy(services: Services, request: Tidy) -> Nothing:
    """The branch of a pull request that was only closed stays on the forge, so that it can be reopened."""
    plan, pull = request.plan, request.pull
    if request.worktree:
        home = Git(Path(plan.home), folder := Path(request.worktree))
        await see_through(lambda: remove_folder(folder))
        if f"worktree {folder}" in (await home.text("worktree", "list", "--porcelain")).split("\n"):
            await home.run("worktree", "remove", "--force", "--force", str(folder))
        await home.run("update-ref", "-d", f"refs/heads/{plan.branch}")
    async with reach(plan.repo) as forge, mirror_of(plan) as mirror:
        if pull.state == "merged" and await mirror.tip(forge) == pull.head:
            await forge.delete_branch(plan.branch)
        await mirror.forget()
    return Nothing()
