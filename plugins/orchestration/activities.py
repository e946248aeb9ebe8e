"""Steps the scripts of the `workflow` tool."""

from ...plugin import Advance, Advanced, Context, advance_program, implements
from .records import STEP_SCRIPT, Config


@implements(STEP_SCRIPT)
async def step_script(ctx: Context, request: Advance) -> Advanced:
    return await advance_program(ctx, request, ctx.config(Config))
