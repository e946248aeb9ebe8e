"""Steps the scripts of the `workflow` tool."""

from ...core.extension import implements
from ...core.plugins.orchestration import STEP_SCRIPT, Config
from ...core.stepping import Advance, Advanced
from ..context import Context
from ..interpreter.step import advance


@implements(STEP_SCRIPT)
async def step_script(ctx: Context, request: Advance) -> Advanced:
    return await advance(ctx, request, ctx.config(Config))
