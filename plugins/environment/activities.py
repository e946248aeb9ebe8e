"""Looks at the workspace's machine."""

import platform
import time

from ...plugin import (
    LOOK,
    SURVEY,
    Findings,
    Nothing,
    ToolContext,
    hook,
    implements,
    look_around,
    printable_path,
    repository_root,
)
from .records import Machine


@implements(SURVEY)
async def survey(ctx: ToolContext, _: Nothing) -> Findings:
    return await look_around(ctx)


@hook(LOOK)
async def describe_machine(ctx: ToolContext) -> Machine:
    root = await repository_root(ctx.workspace, ctx.workspace.root)
    return Machine(
        platform=f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}",
        utc_offset_minutes=time.localtime().tm_gmtoff // 60,
        repository=printable_path(root) if root else None,
    )
