"""Steps the scripts of the `workflow` tool."""

from ...activities.context import Context
from ...activities.interpreter.step import advance
from ...core.extension import implements
from ...core.stepping import Advance, Advanced
from .records import STEP_SCRIPT, Config


@implements(STEP_SCRIPT)
async def step_script(ctx: Context, request: Advance) -> Advanced:
    return await advance(ctx, request, ctx.config(Config))
