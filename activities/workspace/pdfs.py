"""The text of a PDF, page by page."""

import os
import sys
from importlib.util import find_spec
from pathlib import Path

from ...core.errors import ToolError
from .base import Command, Workspace

MAX_PDF_BYTES = 256 * 1024 * 1024
MAX_TEXT_BYTES = 16 * 1024 * 1024
PROCESSOR_SECONDS = 5
_PROGRAM = Path(__file__).with_name("pdf_text.py")


def is_pdf(start: bytes, name: str) -> bool:
    """Readers allow other bytes before the header, but a text may also mention it."""
    return start.startswith(b"%PDF-") or (name.lower().endswith(".pdf") and b"%PDF-" in start[:1024])


async def pdf_text(workspace: Workspace, path: Path, name: str, *, size: int, page: int, lines: int) -> bytes:
    """Whole pages from `page` on, until they have more than `lines` lines. A sandbox binds the parser."""
    if size > MAX_PDF_BYTES:
        message = f"{name} has {size:,} bytes; the limit for a PDF is {MAX_PDF_BYTES:,}."
        raise ToolError(message, code="TOO_LARGE")
    if (library := find_spec("pypdfium2")) is None or library.origin is None:
        raise ToolError("reading a PDF needs the package pypdfium2 on the worker.", code="FS_NOT_TEXT")
    python = (sys.executable, "-I", "-S", "-W", "ignore", "-c", _PROGRAM.read_text())
    argv = [*python, *map(str, (Path(library.origin).parents[1], path, page, lines, PROCESSOR_SECONDS))]
    command = Command(argv, workspace.root, timeout=60, max_output=MAX_TEXT_BYTES, when_full="stop")
    key = f"pdf-{os.urandom(8).hex()}"
    try:
        process = await workspace.start(key, command)
        ended = await process.wait()
        text = await process.read(0, MAX_TEXT_BYTES)
    finally:
        await workspace.process(key).discard()
    assert ended is not None
    if ended.reason == "exited" and ended.code == 0:
        return text
    if ended.reason == "exited" and ended.code == 1:
        cause = text.rstrip().rpartition(b"\n")[2].decode(errors="replace")
        raise ToolError(f"could not read the PDF {name}: {cause}", code="FS_BAD_PDF")
    raise ToolError(
        f"could not read the PDF {name}: its pages from {page} on take more than {PROCESSOR_SECONDS} s, "
        "or too much memory. Ask for fewer lines, or start at a later page.",
        code="TOO_LARGE",
    )
