"""Finding a file whose name looks like the one that was typed, as U+202F looks like a space."""

import asyncio
import json
import os
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ...core.errors import ToolError
from .base import Workspace, wrappers_of
from .text import PLAIN_MARKS

NOT_FOUND = "FS_NOT_FOUND"
MAX_SUGGESTED = 5


def as_it_looks(name: str) -> str:
    """The same for names that differ only in kinds of spaces, quotes, dashes, accents or unseen marks."""
    if name.isascii():
        return name
    shown = os.fsencode(name).decode(errors="replace").translate(PLAIN_MARKS)
    return unicodedata.normalize("NFC", "".join(_plain(c) for c in shown if unicodedata.category(c) != "Cf"))


def _plain(character: str) -> str:
    """Not every compatible form looks the same: `x²` is not `x2`."""
    if unicodedata.category(character) == "Zs":
        return " "
    other_width = unicodedata.decomposition(character).startswith(("<wide>", "<narrow>"))
    return unicodedata.normalize("NFKC", character) if other_width else character


async def look_alike(workspace: Workspace, path: Path) -> Path:
    """`path`, with each part that is missing replaced by the one entry that looks the same.

    The result may be hidden, so that a person can be asked for it. Only `workspace` may open it.
    """
    names = workspace
    try:
        if await workspace.stat(path):
            return path
    except OSError:
        return path
    except ToolError:
        names = [workspace, *(layer.inner for layer in wrappers_of(workspace))][-1]
    with suppress(OSError, ToolError):
        folder, missing = await _nearest(names, path)
        while missing and len(same := _alike(missing[0], await names.list(folder))) == 1:
            folder, missing = await _nearest(names, folder.joinpath(*same, *missing[1:]), below=folder)
        return await workspace.resolve(folder.joinpath(*missing))
    return path


async def spelled(workspace: Workspace, name: str) -> tuple[Path, str]:
    """Where a name leads, and a line for the model if it is spelled otherwise there. It need not exist."""
    given = await workspace.resolve(name)
    if (found := await look_alike(workspace, given)) != given:
        with suppress(OSError, ToolError):
            await workspace.stat(found)
            return found, f"\n[On disk it is spelled {_quoted(workspace, found)}.]"
    return given, ""


async def find_path(workspace: Workspace, name: str, advice: str = "") -> tuple[Path, str]:
    """Where a name or its one look-alike leads, and a line to add to the result. It must exist."""
    path, note = await spelled(workspace, name)
    if await workspace.stat(path) is None:
        message = f"{name} does not exist.{await closest_names(workspace, path)} {advice}"
        raise ToolError(message.rstrip(), code=NOT_FOUND)
    return path, note


async def closest_names(workspace: Workspace, path: Path) -> str:
    """A sentence on the entries that are most like the first missing part of a path, if there are any."""
    with suppress(OSError, ToolError):
        folder, missing = await _nearest(workspace, path)
        if missing and (close := await asyncio.to_thread(_close, missing[0], await workspace.list(folder))):
            return f" The closest: {', '.join(_quoted(workspace, folder / name) for name in close)}."
    return ""


async def _nearest(workspace: Workspace, path: Path, below: Path | None = None) -> tuple[Path, Sequence[str]]:
    """The longest start of a path that exists, and the parts after it."""
    for start in (path, *path.parents):
        if start.parent == below or await workspace.stat(start):
            return start, path.relative_to(start).parts
    return path, ()


def _alike(wanted: str, names: Sequence[str]) -> list[str]:
    looks = as_it_looks(wanted).strip()
    return [name for name in names if as_it_looks(name).strip() == looks]


def _close(wanted: str, names: Sequence[str]) -> list[str]:
    from rapidfuzz import fuzz, process

    folded = [as_it_looks(name).casefold() for name in names]
    best = process.extract(
        as_it_looks(wanted).casefold(), folded, scorer=fuzz.ratio, limit=MAX_SUGGESTED, score_cutoff=70
    )
    return [names[index] for *_, index in best]


def _quoted(workspace: Workspace, path: Path) -> str:
    """With escapes wherever the eye would be misled."""
    name = str(path.relative_to(workspace.root) if path.is_relative_to(workspace.root) else path)
    return json.dumps(name, ensure_ascii=as_it_looks(name) != name or not name.isprintable())
