"""Steps the programs of code mode."""

from ...plugin import Advance, Advanced, Context, advance_program, implements
from .records import STEP_PROGRAM, Config


@implements(STEP_PROGRAM)
async def step_program(ctx: Context, request: Advance) -> Advanced:
    return await advance_program(ctx, request, ctx.config(Config))
