"""No tool runs without the working folder, since a write would make it again, empty."""

from ...core.errors import ToolError
from ...core.tools import FOLDER_MISSING
from .context import ToolContext


async def require_folder(ctx: ToolContext) -> None:
    """A call that an earlier attempt began is let through, to say how it ended."""
    if (workspace := ctx.opened) is None or ctx.cancelled:
        return
    found = await workspace.stat(workspace.root)
    if (found and found.kind == "folder") or await workspace.process(ctx.key).started():
        return
    message = f"the working folder {workspace.root} was moved or deleted, so {ctx.name} did not run."
    raise ToolError(message, code=FOLDER_MISSING)
