"""Looks at the workspace's machine."""

import platform
import time

from ...activities.survey import LOOK, look_around, repository_root, shown
from ...activities.workspace.context import ToolContext
from ...core.activity_types import Nothing
from ...core.extension import hook, implements
from ...core.survey import SURVEY, Changes
from .records import Machine


@implements(SURVEY)
async def survey(ctx: ToolContext, _: Nothing) -> Changes:
    return await look_around(ctx)


@hook(LOOK)
async def describe_machine(ctx: ToolContext) -> Machine:
    root = await repository_root(ctx.workspace)
    return Machine(
        platform=f"{platform.system().replace('Darwin', 'macOS')} on {platform.machine()}",
        utc_offset_minutes=time.localtime().tm_gmtoff // 60,
        repository=shown(root) if root else None,
    )
