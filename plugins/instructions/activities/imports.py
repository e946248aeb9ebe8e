"""The files that an instruction file brings in by naming them as `@path`."""

import asyncio
import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from markdown_it import MarkdownIt

from ....plugin import PerdureError, ProjectReader, excerpt, may_hold_secrets, printable_path
from ..records import MAX_FILE_BYTES, File

MAX_HOPS = 4
MAX_MENTIONS = 200
MIN_BYTES = 400
"""Less of a file is not worth sending."""
MARKER_BYTES = 200
"""Kept free for the note that says what was cut."""

_MENTION = re.compile(r"(?<![\w@./-])@((?:\\ |[^\s#])+)")
# A name such as __init__.py is not emphasis.
_MARKDOWN = MarkdownIt().disable("emphasis")


class Importer:
    """Imports get only the room that the instruction files themselves leave."""

    def __init__(self, reader: ProjectReader, files: Iterable[File], limit: int) -> None:
        self._reader, self._limit = reader, limit
        self._texts = {file.text for file in files}
        self._room = limit - sum(len(text.encode()) for text in self._texts)
        self._seen: set[Path] = set()
        self._mentions = 0

    async def imported_by(self, path: Path, text: str, hops: int = 1) -> list[File]:
        """Each file comes before the one that imports it, and only once."""
        files: list[File] = []
        for name in await asyncio.to_thread(_mentioned, text) if "@" in text else ():
            self._mentions += 1
            if self._mentions > MAX_MENTIONS:
                self._reader.skip(
                    path, f"its imports past the first {MAX_MENTIONS} names with @ are left out"
                )
                break
            if (target := await self._find(path, name)) is None or target in self._seen:
                continue
            if hops > MAX_HOPS:
                self._reader.skip(target, f"imports are followed for {MAX_HOPS} hops")
                continue
            self._seen.add(target)
            whole = await self._reader.text(target, MAX_FILE_BYTES)
            if whole and whole not in self._texts and (kept := self._fitted(target, whole)):
                files += await self.imported_by(target, whole, hops + 1)
                files.append(File(path=printable_path(target), text=kept))
        return files

    async def _find(self, importer: Path, name: str) -> Path | None:
        """`@alice` and `@types/node` are no imports, so only a missing Markdown file is worth a word."""
        reader, why = self._reader, "there is no such file"
        try:
            target = await reader.workspace.resolve(name if name.startswith("~/") else importer.parent / name)
            if not target.is_relative_to(reader.root):
                why = "it is outside the project"
            elif (found := await reader.workspace.stat(target)) and found.kind == "file":
                if may_hold_secrets(target.relative_to(reader.root)):
                    return reader.skip(target, "it may hold credentials, so it is not imported")
                return target
        except (OSError, ValueError, PerdureError):
            why = "it cannot be read"
        if name.lower().endswith(".md"):
            reader.skip(Path(f"@{name} in {importer}"), why)
        return None

    def _fitted(self, path: Path, text: str) -> str | None:
        self._texts.add(text)
        if len(text.encode()) > self._room:
            why = f"instructions are limited to {self._limit:,} bytes in all"
            if self._room < MIN_BYTES + MARKER_BYTES:
                return self._reader.skip(path, why)
            self._reader.problems.append(f"Shortened {printable_path(path)}: {why}.")
            text = excerpt(text, self._room - MARKER_BYTES)
        self._room -= len(text.encode())
        return text


@lru_cache(maxsize=32)
def _mentioned(text: str) -> tuple[str, ...]:
    """Code spans, code blocks and comments are no part of the prose."""
    prose = [
        part.content
        for block in _MARKDOWN.parse(text)
        for part in block.children or ()
        if part.type == "text"
    ]
    names = (
        name.rstrip(".,;:!?)]*\"'").replace("\\ ", " ") for one in prose for name in _MENTION.findall(one)
    )
    return tuple(dict.fromkeys(filter(None, names)))
