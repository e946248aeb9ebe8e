"""Instruction files, and how they are fitted to their budget."""

from collections.abc import Sequence

from pydantic import Field

from ...plugin import Finding, Record, Surveyed, Typed, excerpt

MAX_FILE_BYTES = 1 << 20
WINDOW_SHARE = 0.2
"""The most of a context window that one message of instructions takes."""


class Config(Typed):
    names: tuple[str, ...] = ("AGENTS.md", "CLAUDE.md", "AGENTS.local.md", "CLAUDE.local.md")
    """The files to read in each folder, in any letter case."""
    max_bytes: int = Field(default=65_536, ge=1000, le=100_000)
    """The most text in one message of instructions."""


class File(Record):
    path: str
    text: str


class Files(Finding):
    files: tuple[File, ...] = ()
    """From the broadest to the most specific."""


class KnownFiles(Surveyed[Files]):
    plugin = "instructions"
    finding: Files = Files()


def fit(files: Sequence[File], limit: int) -> tuple[list[File], list[str]]:
    """Drop broad files before cutting the most specific one. Also returns what that cost."""
    kept, losses = list(files), list[str]()
    while len(kept) > 1 and sum(len(file.text.encode()) for file in kept) > limit:
        losses.append(f"Skipped {kept.pop(0).path}: instructions are limited to {limit:,} bytes in all.")
    if kept and (text := excerpt(kept[0].text, limit)) != kept[0].text:
        losses.append(f"Shortened {kept[0].path}: instructions are limited to {limit:,} bytes in all.")
        kept[0] = kept[0].replace(text=text)
    return kept, losses


def quote(files: Sequence[File]) -> str:
    return "\n\n".join(f'<file path="{file.path}">\n{file.text}\n</file>' for file in files)
