"""A file as a server sees it. The protocol counts columns in UTF-16 units, and knows no BOM."""

import codecs
import os
import re
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import unquote_to_bytes, urlsplit

from ....plugin import ToolError, Workspace, line_end_at, require_file, with_line_ends

if TYPE_CHECKING:
    from lsprotocol.types import Position, Range

MAX_DOCUMENT_BYTES = 2 * 1024 * 1024
BAD_EDIT = "LSP_BAD_EDIT"
_ENCODINGS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    b"": "utf-8",
}
# Each stand-in is one unit long, as its original is. TypeScript would end a line at U+2028.
_STAND_INS = {**dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd"), 0x2028: " ", 0x2029: " "}


def path_of(uri: str) -> Path | None:
    parts = urlsplit(uri)
    return Path(os.fsdecode(unquote_to_bytes(parts.path))) if parts.scheme == "file" else None


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


class Document:
    def __init__(self, path: Path, data: bytes) -> None:
        self.path, self.data = path, data
        self._bom, self._encoding = next(pair for pair in _ENCODINGS.items() if data.startswith(pair[0]))
        try:
            self._exact = data[len(self._bom) :].decode(self._encoding, "surrogateescape")
            self.text = self._exact.translate(_STAND_INS)
        except UnicodeError:
            self.text = "\0"
        if "\0" in self.text[:8192]:
            raise ToolError(f"{path.name} is not a text file.", code="FS_NOT_TEXT")

    @classmethod
    async def read(cls, workspace: Workspace, path: Path) -> Self:
        if (size := require_file(await workspace.stat(path), str(path)).size) > MAX_DOCUMENT_BYTES:
            message = f"{path} has {size:,} bytes; a language server gets at most {MAX_DOCUMENT_BYTES:,}."
            raise ToolError(message, code="TOO_LARGE")
        return cls(path, await workspace.read(path, 0, 2 * MAX_DOCUMENT_BYTES))

    @property
    def uri(self) -> str:
        return self.path.as_uri()

    @cached_property
    def _lines(self) -> list[tuple[int, int]]:
        ends = [found.span() for found in re.finditer(r"\r\n|\r|\n|\Z", self.text)]
        return list(zip([0, *(end for _, end in ends)], (start for start, _ in ends), strict=False))

    def line(self, index: int) -> str:
        """Without its end, and empty past the last."""
        return self.text[slice(*self._lines[index])] if index < len(self._lines) else ""

    def column(self, position: "Position") -> int:
        """In characters, from 0."""
        before = self.line(position.line).encode("utf-16-le")[: 2 * position.character]
        return len(before.decode("utf-16-le", "ignore"))

    def edited(self, edits: Iterable[tuple["Range", str]]) -> bytes:
        """The file's new bytes. Whatever the edits do not cover stays as it is."""
        spans = [(self._offset(where.start), self._offset(where.end), new) for where, new in edits]
        parts, done = [], 0
        for start, end, new in sorted(spans, key=lambda span: span[:2]):
            if not done <= start <= end:
                raise ToolError(f"the server's edits to {self.path} overlap.", code=BAD_EDIT)
            if self._exact[start:end] != self.text[start:end] or not (new.isascii() or self._is_unicode):
                message = f"the server's edit would damage bytes of {self.path} that are not plain UTF-8."
                raise ToolError(message, code=BAD_EDIT)
            parts += [self._exact[done:start], self._with_line_ends(new, start, end)]
            done = end
        return self._bom + "".join([*parts, self._exact[done:]]).encode(self._encoding, "surrogateescape")

    @cached_property
    def _is_unicode(self) -> bool:
        return re.search("[\udc80-\udcff]", self._exact) is None

    def _offset(self, position: "Position") -> int:
        if position.line >= len(self._lines):
            return len(self.text)
        return self._lines[position.line][0] + self.column(position)

    def _with_line_ends(self, new: str, start: int, end: int) -> str:
        if "\n" not in new:
            return new
        usual = line_end_at(self.text.encode(), len(self.text[:start].encode()))
        return with_line_ends(
            new.replace("\r\n", "\n").encode(), self.text[start:end].encode(), usual
        ).decode()
