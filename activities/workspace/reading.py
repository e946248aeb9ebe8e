"""Reading a file of any size in bounded memory, and remembering which version a session has seen."""

import asyncio
import hashlib
from codecs import BOM_UTF8, getincrementaldecoder
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...core.errors import ToolError
from .base import FileInfo, Workspace
from .context import ToolContext
from .notebooks import HOW_TO_EDIT, NotCells, Notebook, is_notebook
from .pdfs import is_pdf, pdf_text
from .text import as_utf8, require_text, wide_codec

MAX_EDIT_BYTES = 64 * 1024 * 1024
"""The largest file that can be edited or replaced."""
CHUNK_BYTES = 1024 * 1024
STALE = "FS_STALE_VERSION"


def version_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def observe(ctx: ToolContext, path: Path, version: str) -> None:
    ctx.folder.remember(f"seen {path}", version)


def why_unseen(ctx: ToolContext, path: Path, data: bytes, name: str) -> ToolError | None:
    """None if this is the version that the session last read or wrote."""
    seen = ctx.folder.recall(f"seen {path}")
    if seen is None:
        message = f"{name} was not changed. First call the read tool on {name}, then make the change again."
        return ToolError(message, code="FS_NOT_OBSERVED")
    return None if seen == version_of(data) else stale(name)


def stale(name: str) -> ToolError:
    return ToolError(f"{name} has changed since you read it. Read it again.", code=STALE)


def require_file(found: FileInfo | None, name: str) -> FileInfo:
    if found is None:
        message = f"{name} does not exist. If the task is to create it, call the write tool on {name} now."
        raise ToolError(message, code="FS_NOT_FOUND")
    if found.kind != "file":
        what = "a folder" if found.kind == "folder" else "a device, pipe or socket"
        raise ToolError(f"{name} is {what}, not a regular file.", code="FS_NOT_REGULAR_FILE")
    return found


async def read_whole(workspace: Workspace, path: Path, name: str) -> bytes:
    size = require_file(await workspace.stat(path), name).size
    if size > MAX_EDIT_BYTES:
        message = f"{name} has {size:,} bytes; the limit is {MAX_EDIT_BYTES:,}. Use a command."
        raise ToolError(message, code="TOO_LARGE")
    return await workspace.read(path, 0, size + CHUNK_BYTES)


@dataclass
class Window:
    """Collects some lines of a file from its chunks."""

    first: int
    max_lines: int
    max_line_chars: int
    max_bytes: int
    lines: list[str] = field(default_factory=list)
    total: int | None = None
    """The number of lines in the file, unless it was too large to count them."""
    full: bool = False
    invalid: bool = False
    """Some of the lines were not UTF-8."""
    notes: list[str] = field(default_factory=list)
    """What the model should know about this kind of file."""
    _ended: int = 0
    _size: int = 0
    _open: bytes = b""

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1

    def numbered(self) -> str:
        return "\n".join(f"{number}\t{line}" for number, line in enumerate(self.lines, self.first))

    def feed(self, chunk: bytes) -> None:
        count = chunk.count(b"\n")
        if self.full or self._ended + count < self.first - 1:
            self._open = chunk[chunk.rfind(b"\n") + 1 :][:1]
        else:
            skip = max(self.first - 1 - self._ended, 0)
            *lines, rest = (self._open + chunk).split(b"\n", skip + self.max_lines)
            for line in lines[skip:]:
                self._take(line)
            self._open = rest.rpartition(b"\n")[2][: self.max_line_chars * 4 + 4]
        self._ended += count

    def finish(self) -> None:
        self.total = self._ended + bool(self._open)
        if self._open and self.total >= self.first:
            self._take(self._open)

    def _take(self, raw: bytes) -> None:
        if self.full:
            return
        raw = raw[: self.max_line_chars * 4 + 4].removesuffix(b"\r")
        line = raw.decode(errors="replace")
        self.invalid |= line[: self.max_line_chars].count("\ufffd") > raw.count("\ufffd".encode())
        if len(line) > self.max_line_chars:
            line = f"{line[: self.max_line_chars]}… [line cut at {self.max_line_chars} characters]"
        self._size += len(f"{self.last + 1}\t{line}\n".encode())
        if self._size <= self.max_bytes or not self.lines:
            self.lines.append(line)
        self.full = self._size > self.max_bytes or len(self.lines) >= self.max_lines


async def read_window(ctx: ToolContext, path: Path, name: str, window: Window, page: int = 1) -> None:
    """Fill the window with a text, a notebook's cells, or a PDF from `page` on.

    The session has then seen this version of the file.
    """
    size = require_file(await ctx.workspace.stat(path), name).size
    start, version = await ctx.workspace.read(path, 0, CHUNK_BYTES), None
    if is_pdf(start, name):
        lines = window.first + window.max_lines
        window.feed(text := await pdf_text(ctx.workspace, path, name, size=size, page=page, lines=lines))
        if text.count(b"\n") <= lines:
            window.finish()
    elif is_notebook(name):
        data = await read_whole(ctx.workspace, path, name)
        version = await asyncio.to_thread(_read_notebook, data, name, window)
    else:
        version = await _read_text(ctx.workspace, path, name, window, start, size <= MAX_EDIT_BYTES)
    if window.total is not None and window.first > max(window.total, 1):
        raise ToolError(f"{name} has only {window.total} lines.", code="FS_OUT_OF_RANGE")
    if version:
        observe(ctx, path, version)


async def _read_text(
    workspace: Workspace, path: Path, name: str, window: Window, chunk: bytes, editable: bool
) -> str | None:
    """The file's version, unless it is too large to edit."""
    decoder = getincrementaldecoder(codec)("replace") if (codec := wide_codec(chunk)) else None
    offset, version = 0, hashlib.sha256()
    while True:
        last = len(chunk) < CHUNK_BYTES
        text = decoder.decode(chunk, last).encode() if decoder else chunk
        if offset == 0:
            require_text(text, name)
        window.feed(text if offset else text.removeprefix(BOM_UTF8))
        offset += len(chunk)
        if editable := editable and offset <= MAX_EDIT_BYTES:
            version.update(chunk)
        elif window.full:
            return None
        if last:
            window.finish()
            return version.hexdigest() if editable else None
        await asyncio.sleep(0)
        chunk = await workspace.read(path, offset, CHUNK_BYTES)


async def read_cells(workspace: Workspace, path: Path) -> bytes | None:
    """A notebook as `read_window` shows it, or None if that is not as cells."""
    if not is_notebook(path.name):
        return None
    with suppress(NotCells, ToolError, OSError):
        data = await read_whole(workspace, path, path.name)
        return await asyncio.to_thread(lambda: Notebook(as_utf8(data), path.name).shown())
    return None


def _read_notebook(data: bytes, name: str, window: Window) -> str:
    require_text(text := as_utf8(data).removeprefix(BOM_UTF8), name)
    try:
        text, note = Notebook(text, name).shown(), HOW_TO_EDIT
    except NotCells as error:
        note = f"[It is shown as it is stored, and not as cells: {error}]"
    window.notes.append(note)
    window.feed(text)
    window.finish()
    return version_of(data)


def describe(window: Window, how_to_go_on: str) -> str:
    """The window's lines, and what the model should know about them."""
    notes = [*window.notes]
    if window.invalid:
        notes.append("[This file is not UTF-8. Each \ufffd stands for bytes of another encoding.]")
    if window.total is None or window.last < window.total:
        of = f" of {window.total}" if window.total else ""
        notes.append(f"[Lines {window.first}-{window.last}{of}. {how_to_go_on}]")
    return "\n".join([window.numbered() if window.lines else "(empty file)", *notes])
