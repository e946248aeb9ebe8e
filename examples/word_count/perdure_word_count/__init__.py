"""Counts the words in a file, and says when there are too many."""

from typing import Annotated

from pydantic import Field

from perdure.plugin import ToolContext, ToolError, ToolOutput, Typed, tool

MAX_BYTES = 10_000_000


class Config(Typed):
    limit: int | None = Field(default=None, gt=0)
    """The most words that a file should have."""


@tool(read_only=True, parallel=True)
async def word_count(ctx: ToolContext, path: Annotated[str, Field(description="A text file.")]) -> ToolOutput:
    """Count the words in a file."""
    data = await ctx.workspace.read(await ctx.workspace.resolve(path), 0, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise ToolError(f"{path} is too large for this tool; use `wc -w` instead")
    words, limit = len(data.split()), ctx.config(Config).limit
    excess = f", {words - limit} over the limit" if limit and words > limit else ""
    return ToolOutput.of(f"{words} words{excess}.", value=words)
