"""One tool that views, creates and edits files, for the minimal preset."""

import os
from codecs import BOM_UTF8
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import Field

from ...plugin import (
    INVALID_ARGS,
    LF,
    Edit,
    ToolContext,
    ToolError,
    ToolOutput,
    Typed,
    Window,
    Workspace,
    aborted,
    change_file,
    edit_file,
    find_path,
    line_end_at,
    read_window,
    require_same_encoding,
    resumable,
    revise_text,
    show_window,
    tool,
    unmasks,
    with_line_ends,
    write_file,
)

T = TypeVar("T")
MAX_LISTED = 1000


class Config(Typed):
    max_output_bytes: int = Field(default=16_000, ge=1000)
    max_diff_chars: int = Field(default=2000, gt=0, le=10_000)
    """How much of a change's diff is logged for front ends."""


@tool(summary="path")
@resumable
@unmasks
async def str_replace_editor(
    ctx: ToolContext,
    command: Literal["view", "create", "str_replace", "insert"],
    path: Annotated[str, Field(min_length=1, description="Absolute, or relative to the working folder.")],
    file_text: Annotated[str | None, Field(description="For create: the whole text.")] = None,
    old_str: Annotated[
        str | None, Field(description="For str_replace: text that occurs exactly once.")
    ] = None,
    new_str: Annotated[str | None, Field(description="For str_replace and insert: the new text.")] = None,
    insert_line: Annotated[
        int | None, Field(ge=0, description="For insert: the line to insert after.")
    ] = None,
    view_range: Annotated[
        list[int] | None,
        Field(min_length=2, max_length=2, description="For view: first and last line, or -1."),
    ] = None,
) -> ToolOutput:
    """View, create and edit text files.

    `view` numbers a file's lines, or lists a folder two levels deep. `create` refuses a file that exists.
    """
    config = ctx.config(Config)
    if command == "view":
        return aborted(dispatched=False) if ctx.cancelled else await _view(ctx, path, view_range, config)
    most = config.max_diff_chars
    if command == "create":
        return await write_file(
            ctx, path, _needed(file_text, "file_text"), replaces="never", max_diff_chars=most
        )
    if command == "str_replace":
        edit = Edit(old_string=_needed(old_str, "old_str"), new_string=new_str or "")
        return await edit_file(ctx, path, [edit], must_be_seen=False, max_diff_chars=most)
    mask, lines, after = await ctx.mask(), _needed(new_str, "new_str"), _needed(insert_line, "insert_line")

    def insert(old: bytes | None) -> tuple[bytes, str]:
        new, note = revise_text(
            old, path, lambda text, _: _inserted(text, after, mask.restored(lines, text, path), path)
        )
        return new, f"Edited {path}. {note}".rstrip()

    return await change_file(ctx, path, insert, must_be_seen=False, max_diff_chars=most)


def _needed(value: T | None, name: str) -> T:
    if value is None:
        raise ToolError(f"this command needs {name}.", code=INVALID_ARGS)
    return value


def _inserted(data: bytes, after: int, text: str, name: str) -> bytes:
    require_same_encoding(data, text, name)
    offset = len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0
    unended = len(data) > offset and not data.endswith(LF)
    if after > (total := data.count(LF) + unended):
        raise ToolError(f"{name} has only {total} lines.", code="FS_OUT_OF_RANGE")
    for _ in range(after):
        offset = data.find(LF, offset) + 1 or len(data)
    lines = text.encode().replace(b"\r\n", LF).removesuffix(LF)
    lines = LF + lines if unended and after == total else lines + LF
    return data[:offset] + with_line_ends(lines, b"", line_end_at(data, max(offset - 1, 0))) + data[offset:]


async def _view(ctx: ToolContext, name: str, lines: list[int] | None, config: Config) -> ToolOutput:
    (path, note), limit = await find_path(ctx.workspace, name), config.max_output_bytes
    if (found := await ctx.workspace.stat(path)) and found.kind == "folder":
        listing = os.fsencode("\n".join(names := await _listing(ctx.workspace, path, depth=2)))
        more = len(listing) > limit or len(names) >= MAX_LISTED
        cut = "\n[There is more. View a folder inside.]" if more else ""
        return ToolOutput.of((listing[:limit].decode(errors="replace") + cut or "(empty folder)") + note)
    first, last = lines or (1, -1)
    if first < 1 or (last < first and last != -1):
        raise ToolError("view_range must be [first, last] from line 1, or [first, -1].", code=INVALID_ARGS)
    window = Window(first, limit if last == -1 else min(last - first + 1, limit), limit // 4, limit)
    await read_window(ctx, path, name, window)
    shown = os.fsencode(path).decode(errors="replace")
    return ToolOutput.of(show_window(window, "See others with view_range.") + note, meta={"path": shown})


async def _listing(workspace: Workspace, folder: Path, *, depth: int) -> list[str]:
    lines: list[str] = []
    for name in await workspace.list(folder):
        if name.startswith(".") or len(lines) >= MAX_LISTED:
            continue
        try:
            found = await workspace.stat(folder / name)
            is_folder = found is not None and found.kind == "folder"
            deeper = is_folder and depth > 1 and name not in ("node_modules", "__pycache__")
            inside = await _listing(workspace, folder / name, depth=depth - 1) if deeper else []
        except (OSError, ToolError):
            is_folder, inside = False, []
        lines += [name + "/" * is_folder, *(f"{name}/{line}" for line in inside)]
    return lines
