"""Applies this worker's rules for commands."""

import asyncio
from collections.abc import Awaitable, Callable

from ....plugin import (
    TOOL_BODY,
    ApprovalRequest,
    NeedsApproval,
    ToolContext,
    ToolOutput,
    hook,
    implements,
)
from ..records import JUDGE, JUDGE_AT_WORKSPACE, Script, Verdict, WorkerConfig


@implements(JUDGE)
@implements(JUDGE_AT_WORKSPACE)
async def judge_command(ctx: ToolContext, script: Script) -> Verdict:
    config = ctx.services.settings.section(ctx.entry.plugin, WorkerConfig)
    if not (config.allow or config.lowered):
        return Verdict()
    from .rules import judge

    return await asyncio.to_thread(judge, config, script)


@hook(TOOL_BODY)
async def obey_rules(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """For `bash`, which is called so often that the workflow does not spend an activity on asking first."""
    is_due = ctx.name == "bash" and ctx.opened and not ctx.cancelled
    if is_due and (script := Script.of(ctx.spec, ctx.call.arguments)):
        verdict = await judge_command(ctx, script)
        needed = [grant for grant in verdict.asks if grant not in ctx.approved]
        if (verdict.denied or needed) and not await ctx.workspace.process(ctx.key).started():
            verdict.refuse_if_denied()
            raise NeedsApproval(ApprovalRequest(grant=needed[0], reason=verdict.asks[needed[0]]))
    return await next()
