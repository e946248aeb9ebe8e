"""Steps the programs of code mode."""

from ...activities.context import Context
from ...activities.interpreter.step import advance
from ...core.extension import implements
from ...core.stepping import Advance, Advanced
from .records import STEP_PROGRAM, Config


@implements(STEP_PROGRAM)
async def step_program(ctx: Context, request: Advance) -> Advanced:
    return await advance(ctx, request, ctx.config(Config))
