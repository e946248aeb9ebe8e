"""Makes a rewound agent read a file again before it replaces that file."""

from ...plugin import Nothing, ToolContext, implements
from .records import FORGET_FILES


@implements(FORGET_FILES)
async def forget_seen_files(ctx: ToolContext, _: Nothing) -> Nothing:
    for note in ctx.folder.path.glob("memory/seen_*"):
        note.unlink(missing_ok=True)
    return Nothing()
