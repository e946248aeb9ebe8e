"""Saves a long result to a file, and gives the model its head, its tail and the path."""

from collections.abc import Awaitable, Callable

from pydantic import Field

from ...plugin import (
    MAX_OUTPUT_BYTES,
    TOOL_BODY,
    Text,
    ToolContext,
    ToolOutput,
    Typed,
    head_and_tail,
    hook,
    spill,
)


class Config(Typed):
    max_bytes: int = Field(default=50_000, ge=1000)
    """The longest text result that the model gets whole."""
    exempt: tuple[str, ...] = ("read", "skill", "web_fetch")
    """Tools whose results are never shortened."""


@hook(TOOL_BODY)
async def shorten_long_text(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    output, config = await next(), ctx.config(Config)
    all_text = all(isinstance(block, Text) and block.blob is None for block in output.content)
    if ctx.nested or ctx.name in config.exempt or not all_text:
        return output
    data = output.text.encode()
    if not config.max_bytes < len(data) <= MAX_OUTPUT_BYTES:
        return output
    meta = output.meta or {}
    saved = meta.get("spill")
    # A tool that ran beside the model has no workspace in which the model could read a file.
    if saved is None and ctx.opened:
        saved = await spill(ctx.opened, data)
    text = head_and_tail(data, config.max_bytes, str(saved) if saved else None)
    return output.replace(content=(Text(text=text),), meta=meta | {"spill": saved} if saved else output.meta)
