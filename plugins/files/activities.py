"""Reads, writes and edits text files."""

import os
from typing import Annotated

from pydantic import Field, JsonValue, WithJsonSchema

from ...plugin import (
    INVALID_ARGS,
    Edit,
    ToolContext,
    ToolError,
    ToolOutput,
    Typed,
    Window,
    edit_file,
    find_path,
    read_window,
    resumable,
    show_window,
    tool,
    unmasks,
    write_file,
)
from ..sandbox.records import FileEscalation, Justification

FilePath = Annotated[str, Field(min_length=1, description="Absolute, or relative to the working folder.")]
MAX_EDITS = 100
_EDIT_FIELDS = {"old_string": "string", "new_string": "string", "replace_all": "boolean"}
# Spelled out, since `$defs` would stay in the schema of a preset that does not offer the argument.
InlineEdit = Annotated[
    Edit,
    WithJsonSchema(
        {
            "type": "object",
            "properties": {name: {"type": kind} for name, kind in _EDIT_FIELDS.items()},
            "required": ["old_string", "new_string"],
        }
    ),
]


class Config(Typed):
    max_lines: int = Field(default=2000, gt=0)
    """The most lines that one read returns."""
    max_line_chars: int = Field(default=2000, gt=0)
    max_read_bytes: int = Field(default=50 * 1024, gt=0)
    read_before_edit: bool = True
    """A file must be read before it is replaced, or before one edit changes several places in it."""
    max_diff_chars: int = Field(default=2000, gt=0, le=10_000)
    """How much of a change's diff is logged for front ends."""


@tool(parallel=True, brief=True, summary="file_path")
async def read(
    ctx: ToolContext,
    file_path: FilePath,
    offset: Annotated[int, Field(ge=0, description="The first line to show.")] = 1,
    limit: Annotated[int, Field(gt=0, description="The most lines to show.")] = 2000,
    page: Annotated[int | None, Field(gt=0, description="For a PDF: the page to start at.")] = None,
) -> ToolOutput:
    """Read a text file, PDF or notebook. Lines come after a number and a tab, which are not in the file.

    A long file comes in parts: go on with `offset`.
    """
    config = ctx.config(Config)
    window = Window(
        max(offset, 1), min(limit, config.max_lines), config.max_line_chars, config.max_read_bytes
    )
    try:
        advice = f"If the task is to create it, call the write tool on {file_path} now."
        path, note = await find_path(ctx.workspace, file_path, advice)
        await read_window(ctx, path, file_path, window, page or 1)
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
    text = show_window(window, f"Go on with {f'page={page} and ' if page else ''}offset={window.last + 1}.")
    return ToolOutput.of(text + note, value=value, meta={"path": shown})


@tool(summary="file_path")
@resumable
@unmasks
async def write(
    ctx: ToolContext,
    file_path: FilePath,
    content: Annotated[str, Field(description="The whole text of the file.")],
    sandbox_permissions: FileEscalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Create a file, with any missing folders, or replace one that you have read.

    To change part of a file, use edit.
    """
    if file_path.endswith("/"):
        raise ToolError(f"{file_path} names a folder, not a file.", code=INVALID_ARGS)
    config = ctx.config(Config)
    replaces = "seen" if config.read_before_edit else "any"
    return await write_file(ctx, file_path, content, replaces=replaces, max_diff_chars=config.max_diff_chars)


@tool(summary="file_path")
@resumable
@unmasks
async def edit(
    ctx: ToolContext,
    file_path: FilePath,
    old_string: Annotated[str, Field(description="The exact text to replace, without line numbers.")],
    new_string: Annotated[str, Field(description="What to put in its place.")],
    replace_all: Annotated[bool, Field(description="Replace every occurrence.")] = False,
    sandbox_permissions: FileEscalation = None,
    justification: Justification = None,
    more_edits: Annotated[
        list[InlineEdit] | None,
        Field(max_length=MAX_EDITS, description="Further edits to this file, made in order: all or none."),
    ] = None,
) -> ToolOutput:
    """Replace literal text in a file.

    `old_string` must occur exactly once, unless `replace_all` is set: add nearby lines to make it unique.
    """
    config = ctx.config(Config)
    edits = [Edit(old_string=old_string, new_string=new_string, replace_all=replace_all), *(more_edits or ())]
    return await edit_file(
        ctx, file_path, edits, must_be_seen=config.read_before_edit, max_diff_chars=config.max_diff_chars
    )
