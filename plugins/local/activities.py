"""The worker's own files and processes, as the workspace."""

from ...plugin import LocalWorkspace, Passing, ToolContext, Workspace, provides_workspace


class WorkerConfig(Passing):
    pass


@provides_workspace
async def local(ctx: ToolContext) -> Workspace:
    return LocalWorkspace(ctx)
