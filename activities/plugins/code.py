"""Steps the programs of code mode."""

from ...core.extension import implements
from ...core.plugins.code import STEP_PROGRAM, Config
from ...core.stepping import Advance, Advanced
from ..context import Context
from ..interpreter.step import advance


@implements(STEP_PROGRAM)
async def step_program(ctx: Context, request: Advance) -> Advanced:
    return await advance(ctx, request, ctx.config(Config))
