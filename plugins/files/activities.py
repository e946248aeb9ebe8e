"""Reads, writes and edits text files."""

import os
from typing import Annotated

from pydantic import Field, JsonValue

from ...plugin import (
    CRLF,
    INVALID_ARGS,
    Revise,
    ToolContext,
    ToolError,
    ToolOutput,
    Typed,
    Window,
    change_file,
    read_window,
    replace_text,
    require_text,
    resumable,
    rewrite_text,
    show_window,
    tool,
    unmasks,
)
from ..sandbox.records import Escalation, Justification

FilePath = Annotated[str, Field(min_length=1, description="Absolute, or relative to the working folder.")]


class Config(Typed):
    max_lines: int = Field(default=2000, gt=0)
    """The most lines that one read returns."""
    max_line_chars: int = Field(default=2000, gt=0)
    max_read_bytes: int = Field(default=50 * 1024, gt=0)
    read_before_edit: bool = True
    """A file can be changed only in the version that the session last read or wrote."""
    max_diff_chars: int = Field(default=2000, gt=0, le=10_000)
    """How much of a change's diff is logged for front ends."""


@tool(parallel=True, brief=True, summary="file_path")
async def read(
    ctx: ToolContext,
    file_path: FilePath,
    offset: Annotated[int, Field(ge=0, description="The first line to show.")] = 1,
    limit: Annotated[int, Field(gt=0, description="The most lines to show.")] = 2000,
) -> ToolOutput:
    """Read a text file. Each line comes after its number and a tab, which are not part of the file.

    A long file comes in parts: go on with `offset`.
    """
    config, path = ctx.config(Config), await ctx.workspace.resolve(file_path)
    window = Window(
        max(offset, 1), min(limit, config.max_lines), config.max_line_chars, config.max_read_bytes
    )
    try:
        await read_window(ctx, path, file_path, window)
    except OSError as error:
        raise ToolError(f"could not read {file_path}: {error.strerror}", code="FS_IO_ERROR") from None
    shown = os.fsencode(path).decode(errors="replace")
    value: JsonValue = {
        "path": shown,
        "text": "\n".join(window.lines),
        "first_line": window.first,
        "last_line": window.last,
        "total_lines": window.total,
    }
    text = show_window(window, f"Go on with offset={window.last + 1}.")
    return ToolOutput.of(text, value=value, meta={"path": shown})


@tool(summary="file_path")
@resumable
@unmasks
async def write(
    ctx: ToolContext,
    file_path: FilePath,
    content: Annotated[str, Field(description="The whole text of the file.")],
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Create a file, with any missing folders, or replace one that you have read.

    To change part of a file, use edit.
    """
    if file_path.endswith("/"):
        raise ToolError(f"{file_path} names a folder, not a file.", code=INVALID_ARGS)
    mask = await ctx.mask()

    def revise(old: bytes | None) -> tuple[bytes, str]:
        text = mask.restored(content, old, file_path)
        if old is None:
            return text.encode(), f"Created {file_path}."
        new = rewrite_text(old, text, file_path)
        kept = ", keeping its CRLF line ends" if CRLF in new and "\r\n" not in content else ""
        return new, f"Replaced {file_path}{kept}."

    return await _change(ctx, file_path, revise)


@tool(summary="file_path")
@resumable
@unmasks
async def edit(
    ctx: ToolContext,
    file_path: FilePath,
    old_string: Annotated[str, Field(description="The exact text to replace, without line numbers.")],
    new_string: Annotated[str, Field(description="What to put in its place.")],
    replace_all: Annotated[bool, Field(description="Replace every occurrence.")] = False,
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Replace literal text in a file that you have read.

    `old_string` must occur exactly once, unless `replace_all` is set: add nearby lines to make it unique.
    """
    mask = await ctx.mask()

    def revise(old: bytes | None) -> tuple[bytes, str]:
        if old is None:
            raise ToolError(f"{file_path} does not exist. To create it, use write.", code="FS_NOT_FOUND")
        require_text(old, file_path)
        new, count = replace_text(
            old, old_string, new_string, everywhere=replace_all, name=file_path, mask=mask
        )
        return new, f"Edited {file_path}" + (f" in {count} places." if count > 1 else ".")

    return await _change(ctx, file_path, revise)


async def _change(ctx: ToolContext, name: str, revise: Revise) -> ToolOutput:
    config = ctx.config(Config)
    return await change_file(
        ctx, name, revise, must_be_seen=config.read_before_edit, max_diff_chars=config.max_diff_chars
    )
