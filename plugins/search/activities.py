"""Finds files by name and by content, with ripgrep."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, JsonValue
from wcmatch import glob as patterns

from ...plugin import (
    INVALID_ARGS,
    TOOL_TIMEOUT,
    Command,
    ToolContext,
    ToolError,
    ToolOutput,
    Typed,
    WrappedWorkspace,
    as_it_looks,
    binaries,
    find_path,
    read_cells,
    repository_root,
    spill,
    tool,
    wrappers_of,
)

_RIPGREP = (
    *("--no-config", "--hidden", "--no-messages", "--null", "--color=never"),
    *(f"--glob=!{folder}" for folder in (".git", ".hg", ".svn", ".jj", ".bzr")),
)
_ROW = {
    "lines": re.compile(rb"([^\0]+)\0(\d+)([:-])([^\n]*)\n"),
    "files": re.compile(rb"([^\0]+)\0"),
    "counts": re.compile(rb"([^\0]+)\0(\d+)\r?\n"),
}
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|\[:\w+:\]|[^\]\\])*+\]?|\n")
_SYNTAX = patterns.GLOBSTAR | patterns.BRACE | patterns.DOTGLOB | patterns.NEGATE | patterns.NEGATEALL
_NOTEBOOKS = ("--files", "--type-add=notebook:*.[iI][pP][yY][nN][bB]", "--type=notebook")
MAX_NOTEBOOKS = 200
"""How many of them one search reads as cells."""

Pattern = Annotated[str, Field(min_length=1, max_length=20_000)]


class Config(Typed):
    max_paths: int = Field(default=100, gt=0)
    """The most paths that `glob` shows. The rest go to a file."""
    max_matches: int = Field(default=250, gt=0)
    """The same for the lines of `grep`."""
    max_line_bytes: int = Field(default=2000, gt=0)
    max_search_bytes: int = Field(default=16 * 1024 * 1024, gt=0)
    """A search stops once it has found this much."""
    timeout_ms: int = Field(default=60_000, gt=0)


Rows = Sequence[tuple[str, re.Match[bytes]]]


class Line(NamedTuple):
    path: str
    number: int
    mark: str
    """`:` for a match, and `-` for a line around one."""
    text: str


class Report(NamedTuple):
    shown: list[str]
    whole: list[str]
    unit: str
    value: JsonValue


@tool(parallel=True, read_only=True, summary="pattern")
async def glob(
    ctx: ToolContext,
    pattern: Annotated[Pattern, Field(description="Such as `*.py` (at any depth) or `src/**/*.{ts,tsx}`.")],
    path: Annotated[
        str | None, Field(description="The folder to search. Default: the working folder.")
    ] = None,
) -> ToolOutput:
    """Find files by name, newest first. Hidden files are included, and those that git ignores are not."""
    fixed, rest = _split_fixed_folder(pattern)
    folder, spelling = await find_path(ctx.workspace, str(Path(path or ".") / fixed))
    if (found := await ctx.workspace.stat(folder)) is None or found.kind != "folder":
        raise ToolError(f"there is no folder {_shown(ctx, folder)}.", code="FS_NOT_FOUND")
    wanted, is_hidden = _matcher(rest, anywhere="/" not in pattern), _hider(ctx, folder)
    data, partial = await _ripgrep(ctx, folder, ["--files", "--sortr=modified", *_name_filter(rest)])

    def select() -> list[str]:
        prefix = _prefix(ctx, folder)
        found = filter(wanted, data.decode(errors="replace").split("\0")[:-1])
        return [prefix + name for name in found if not is_hidden(name)]

    names, limit = await asyncio.to_thread(select), ctx.config(Config).max_paths
    note = await _note(ctx, names, limit, "files", partial)
    text = "\n".join([*names[:limit], *note]) or "No files match."
    return ToolOutput.of(text + spelling, value=[*names] if ctx.nested else None)


@tool(parallel=True, read_only=True, summary="pattern")
async def grep(
    ctx: ToolContext,
    pattern: Annotated[Pattern, Field(description="A ripgrep regex. Start with (?i) to ignore case.")],
    path: Annotated[str | None, Field(description="A file or folder. Default: the working folder.")] = None,
    include: Annotated[
        str | None, Field(description="Only files that match this glob, such as `*.py`.")
    ] = None,
    context: Annotated[int, Field(ge=0, le=100, description="Lines to show around each match.")] = 0,
    output: Annotated[
        Literal["lines", "files", "counts"],
        Field(description="Or only the files' names, or a count for each."),
    ] = "lines",
    multiline: Annotated[bool, Field(description="Let `.` and `\\s` match line ends.")] = False,
) -> ToolOutput:
    """Search the contents of files, and get the matching lines with their numbers, grouped by file.

    Binary files and those that git ignores are skipped.
    """
    config, (target, spelling) = ctx.config(Config), await find_path(ctx.workspace, path or ".")
    if (found := await ctx.workspace.stat(target)) is None or found.kind == "special":
        raise ToolError(f"there is no file or folder {_shown(ctx, target)}.", code="FS_NOT_FOUND")
    folder, name = (target, ".") if found.kind == "folder" else (target.parent, f"./{target.name}")
    include = (include or "*").removeprefix("./")
    if "," in include and "{" not in include:
        raise ToolError("include takes one glob. For several, write `{*.py,*.js}`.", code=INVALID_ARGS)
    wanted, prefix = _matcher(include, anywhere="/" not in include), _prefix(ctx, folder)
    lines = ["--line-number", "--no-heading", f"--context={context}", "--no-context-separator"]
    lines += ["--max-columns-preview", f"--max-columns={config.max_line_bytes}"]
    layout = {"lines": lines, "files": ["--files-with-matches"], "counts": ["--count"]}[output]
    options = [*layout, "--with-filename", "--crlf", *_regexp(pattern, multiline)]

    def select(data: bytes, shape: re.Pattern[bytes]) -> Rows:
        selected, is_hidden = [], _hider(ctx, folder)
        for raw, rows in groupby(_rows(data, shape), key=lambda row: row[1]):
            inner = raw.decode(errors="replace").rpartition("\n")[2].removeprefix("./")
            if (wanted(inner) or wanted(prefix + inner)) and not is_hidden(inner):
                selected += ((prefix + inner, row) for row in rows)
        return selected

    data, partial = await _ripgrep(ctx, folder, [*options, *_name_filter(include), "--", name])
    rows = await asyncio.to_thread(select, data, _ROW[output])
    if _may_find_notebooks(include if name == "." else target.name):
        listed, _ = await _ripgrep(ctx, folder, [*_NOTEBOOKS, "--", name])
        notebooks = {path: folder / os.fsdecode(row[1]) for path, row in select(listed, _ROW["files"])}
        in_cells, searched, cut = await _search_cells(ctx, notebooks, options, _ROW[output])
        rows, partial = [*(row for row in rows if row[0] not in searched), *in_cells], partial or cut
        if len(notebooks) > MAX_NOTEBOOKS:
            spelling += f"\n[Past the first {MAX_NOTEBOOKS} notebooks, their JSON was searched. Narrow it.]"
    rows = sorted(rows, key=lambda one: one[0])
    if not rows and data.rstrip().endswith(b")") and b"binary file matches" in data:
        return ToolOutput.of(f"{_shown(ctx, target)} matches, but it is a binary file.", value=[])
    report = await asyncio.to_thread(_REPORT[output], rows, config.max_matches, context > 0)
    note = await _note(ctx, report.whole, config.max_matches, report.unit, partial)
    text = "\n".join([*report.shown, *note]) or "No matches."
    return ToolOutput.of(text + spelling, value=report.value if ctx.nested else None)


def _hider(ctx: ToolContext, folder: Path) -> Callable[[str], bool]:
    layers = [one for one in wrappers_of(ctx.opened) if type(one).hides is not WrappedWorkspace.hides]
    return lambda name: any(layer.hides(folder / name) for layer in layers)


def _may_find_notebooks(names: str) -> bool:
    return "ipynb" in names.lower() or names.startswith("!") or bool(re.search(r"[*?\]]\}?$", names))


async def _search_cells(
    ctx: ToolContext, notebooks: dict[str, Path], options: Sequence[str], shape: re.Pattern[bytes]
) -> tuple[Rows, set[str], bool]:
    """Searches the text that `read` shows. Also which of them have cells, and whether it was cut short."""
    if not notebooks:
        return [], set(), False
    scratch, copies = await ctx.workspace.scratch(), dict[str, str]()
    async with AsyncExitStack() as stack:
        for shown in sorted(notebooks)[:MAX_NOTEBOOKS]:
            if (cells := await read_cells(ctx.workspace, notebooks[shown])) is not None:
                copy = scratch / "cells" / os.urandom(8).hex()
                stack.push_async_callback(ctx.workspace.remove, copy)
                await ctx.workspace.create(copy, cells, private=True)
                copies[str(copy)] = shown
        if not copies:
            return [], set(), False
        data, partial = await _ripgrep(ctx, ctx.workspace.root, [*options, "--text", "--", *copies])
    rows = await asyncio.to_thread(_rows, data, shape)
    return [(copies[os.fsdecode(row[1])], row) for row in rows], {*copies.values()}, partial


def _regexp(pattern: str, multiline: bool) -> list[str]:
    """The model sees every line end as LF, so one in a pattern also matches CRLF, and needs no flag."""
    either = _ESCAPE_OR_CLASS.sub(lambda one: r"(?:\r?\n)" if one[0] in ("\n", r"\n") else one[0], pattern)
    # Where whitespace is ignored, a line break is only layout.
    either = pattern if re.match(r"\(\?\w*x", pattern) else either
    spanning = ["--multiline"] if multiline or either != pattern else []
    return [*spanning, *(["--multiline-dotall"] if multiline else []), f"--regexp={either}"]


def _rows(data: bytes, shape: re.Pattern[bytes]) -> list[re.Match[bytes]]:
    rows, position = [], 0
    while row := shape.match(data, position):
        rows.append(row)
        position = row.end()
    return rows


def _lines(rows: Rows, limit: int, context: bool) -> Report:
    found = [Line(path, int(row[2]), row[3].decode(), _text(row[4])) for path, row in rows]
    shown: list[str] = []
    for previous, line in zip([None, *found], found[:limit], strict=False):
        if previous is None or previous.path != line.path:
            shown += [*([""] if shown else []), line.path]
        elif context and line.number > previous.number + 1:
            shown.append("--")
        shown.append(f"{line.number}{line.mark} {line.text}")
    whole = [f"{one.path}{one.mark}{one.number}{one.mark}{one.text}" for one in found]
    value: JsonValue = [
        {
            "path": one.path,
            "line": one.number,
            "text": one.text,
            **({"match": one.mark == ":"} if context else {}),
        }
        for one in found
    ]
    return Report(shown, whole, "lines" if context else "matches", value)


def _files(rows: Rows, limit: int, _context: bool) -> Report:
    names = [path for path, _ in rows]
    return Report(names[:limit], names, "files", [{"path": name} for name in names])


def _counts(rows: Rows, limit: int, _context: bool) -> Report:
    counts = {path: int(row[2]) for path, row in rows}
    whole = [f"{path}: {count}" for path, count in counts.items()]
    total = [f"[{sum(counts.values()):,} in {len(counts):,} files.]"] if len(counts) > 1 else []
    value: JsonValue = [{"path": path, "count": count} for path, count in counts.items()]
    return Report(whole[:limit] + total, whole, "files", value)


_REPORT = {"lines": _lines, "files": _files, "counts": _counts}


def _text(raw: bytes) -> str:
    return raw.decode(errors="replace").removesuffix("\r")


async def _note(ctx: ToolContext, found: Sequence[str], limit: int, what: str, partial: bool) -> list[str]:
    notes = ["[The search was stopped before its end. Narrow it.]"] if partial else []
    if len(found) > limit:
        saved = await spill(ctx.workspace, "\n".join([*found, ""]).encode())
        notes.append(f"[{limit} of {len(found):,} {what}." + (f" All are in {saved}]" if saved else "]"))
    return notes


async def _ripgrep(ctx: ToolContext, folder: Path, arguments: Sequence[str]) -> tuple[bytes, bool]:
    """Its output, and whether it was cut short. It runs as a command, so a sandbox binds it too."""
    if any("\0" in argument for argument in arguments):
        raise ToolError("a pattern cannot contain a NUL character", code=INVALID_ARGS)
    config, key = ctx.config(Config), f"search-{os.urandom(8).hex()}"
    # This flag honours a .gitignore outside git, but in a repository it also applies those above the root.
    outside = [] if await repository_root(ctx.workspace, folder) else ["--no-require-git"]
    argv = [str(await binaries.find("rg")), *_RIPGREP, *outside, *arguments]
    seconds, size = config.timeout_ms / 1000, config.max_search_bytes
    try:
        command = Command(argv, folder, timeout=seconds, max_output=size, when_full="stop")
        process = await ctx.workspace.start(key, command)
        ended = await process.wait()
        data = await process.read(0, size)
    finally:
        await ctx.workspace.process(key).discard()
    assert ended is not None
    if ended.reason == "timeout" and not data:
        raise ToolError(f"the search timed out after {config.timeout_ms:,} ms. Narrow it.", code=TOOL_TIMEOUT)
    # It also exits with 2, but silently, when it could not read some file.
    if ended.code and data and b"\0" not in data:
        raise ToolError(
            f"the search failed: {data[:2000].decode(errors='replace').strip()}", code="SEARCH_FAILED"
        )
    return data, ended.reason != "exited" or ended.size > size


def _split_fixed_folder(pattern: str) -> tuple[str, str]:
    """The leading folders that have no wildcard, and the rest."""
    parts = PurePosixPath(pattern).parts or (pattern,)
    count = next((i for i, part in enumerate(parts) if re.search(r"[*?\[{\\]|^!", part)), len(parts) - 1)
    return str(PurePosixPath(*parts[:count])), "/".join(parts[count:])


def _matcher(pattern: str, *, anywhere: bool) -> Callable[[str], bool]:
    """ripgrep's own `--glob` would bring back ignored files, so paths are matched here."""
    compiled = patterns.compile(as_it_looks(pattern), flags=_SYNTAX | (patterns.MATCHBASE if anywhere else 0))
    return lambda name: compiled.match(as_it_looks(name))


def _name_filter(pattern: str) -> list[str]:
    """Lets ripgrep skip the files that a plain last part, such as `*.py`, rules out."""
    name = pattern.rpartition("/")[2]
    plain = re.fullmatch(r"(?a)\*?[\w.]*(\{[\w.]+(,[\w.]+)*\})?", name) and name and pattern[0] != "!"
    return [f"--type-add=wanted:{name}", "--type=wanted"] if plain else []


def _shown(ctx: ToolContext, path: Path) -> str:
    root = ctx.workspace.root
    return os.fsencode(path.relative_to(root) if path.is_relative_to(root) else path).decode(errors="replace")


def _prefix(ctx: ToolContext, folder: Path) -> str:
    return "" if folder == ctx.workspace.root else _shown(ctx, folder).rstrip("/") + "/"
