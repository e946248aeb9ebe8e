"""How paths and a server's words are put to the model."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from ....plugin import ToolContext, shorten


def shown(ctx: ToolContext, path: Path) -> str:
    root = ctx.workspace.root
    return os.fsencode(path.relative_to(root) if path.is_relative_to(root) else path).decode(errors="replace")


async def quoted(ctx: ToolContext, text: str, limit: int) -> str:
    """Masked before it is cut. A server shortens long literals too, which may leave the start of a secret."""
    if mask := await ctx.mask():
        *cut, last = (part.encode() for part in re.split(r"(?=…|\.\.\.)", mask.text(text)))
        text = b"".join(
            [*(part[: len(part) - mask.unfinished(part, least=8)] for part in cut), last]
        ).decode()
    return shorten(text, limit)


def listed(lines: Sequence[str], total: int) -> str:
    return "\n".join([*lines, *([f"[and {total - len(lines):,} more]"] if total > len(lines) else [])])
