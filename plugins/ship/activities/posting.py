"""What a job writes on the forge. Each act has a mark, by which the forge's client does it only once."""

from ....plugin import Nothing, Services, ToolContext, implements, one_line, performs, warn
from ..forge import ForgeError, MergeResult, Pull
from ..job import MERGE, OPEN_PULL, POST, Merge, Post, Where
from ..wording import SIGNATURE, inert
from .access import reach, without_token
from .forges import Forge
from .session import state_of

_FOR_GOOD = ("FORGE_NOT_FOUND", "FORGE_REFUSED")


@implements(OPEN_PULL)
async def open_pull(ctx: ToolContext, where: Where) -> Pull:
    plan = where.plan
    async with reach(plan.repo) as forge:
        title = one_line(await _fit_to_post(ctx, forge, plan.title), 250)
        said = await _fit_to_post(ctx, forge, state_of(ctx.fold).said)
        # First, since a fence that the agent left open would make it plain text.
        body = "\n\n".join(filter(None, [f"Closes #{plan.issue}." if plan.issue else "", said, SIGNATURE]))
        return await forge.open_pull(plan.branch, plan.base, title, body, plan.mark("pull"))


@implements(POST)
async def post(ctx: ToolContext, request: Post) -> Nothing:
    state, key, pull = state_of(ctx.fold), request.key, request.pull
    text = {"reply": state.replies.get(key), "report": state.report, "note": request.text}[request.kind]
    assert pull is not None
    async with reach(request.plan.repo) as forge:
        to = None
        if request.kind == "reply":
            to = next((each for each in (await forge.look(pull)).comments if each.id == key), None)
            if to is None:
                return Nothing()
        said = await _fit_to_post(ctx, forge, text or "The agent has read this, and gave no answer.")
        try:
            await forge.reply(pull, to, f"{said}\n\n{SIGNATURE}", request.plan.mark(request.kind, key))
        except ForgeError as error:
            if error.code not in _FOR_GOOD:
                raise
            warn("the forge would not take a comment", problem=without_token(forge, str(error)))
    return Nothing()


@performs(MERGE)
async def merge(services: Services, request: Merge) -> MergeResult:
    assert request.pull is not None
    async with reach(request.plan.repo) as forge:
        return await forge.merge(request.pull, request.commit)


async def _fit_to_post(ctx: ToolContext, forge: Forge, text: str) -> str:
    return inert((await ctx.mask()).text(without_token(forge, text)))
