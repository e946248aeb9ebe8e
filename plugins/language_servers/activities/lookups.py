"""Asking a server about a name."""

import asyncio
import re
from collections.abc import AsyncGenerator, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from lsprotocol import types as lsp

from ....plugin import INVALID_ARGS, TOOL_TIMEOUT, ToolContext, ToolError, find_path
from ..records import Config
from .checks import describe
from .documents import Document, path_of, units
from .pool import serving
from .project import mentioning
from .server import LanguageServer
from .wording import listed, quoted, shown

MAX_FILES = 500
"""The most files that are opened for one name."""
CROWDED = (
    f"\n[{MAX_FILES} or more files have this name, so the server may have missed some. Check with grep.]"
)
MAX_HOVER_CHARS = 8000


@asynccontextmanager
async def asking(ctx: ToolContext, document: Document) -> AsyncGenerator[LanguageServer]:
    limit = ctx.config(Config).timeout_ms
    try:
        async with asyncio.timeout(limit / 1000), serving(ctx, document, insist=True) as server:
            yield server
    except TimeoutError:
        message = f"the language server gave no answer in {limit:,} ms. It may still be loading the project."
        raise ToolError(message, code=TOOL_TIMEOUT) from None


async def read_document(ctx: ToolContext, name: str | Path) -> Document:
    try:
        return await Document.read(ctx.workspace, await ctx.workspace.resolve(name))
    except OSError as error:
        raise ToolError(f"could not read {name}: {error.strerror}", code="FS_IO_ERROR") from None


async def position_of(
    ctx: ToolContext, document: Document, line: int | None, symbol: str | None, occurrence: int | None
) -> lsp.Position:
    """Models miscount columns, so they name what they mean."""
    if not (line and symbol):
        raise ToolError("this needs `line`, and `symbol`: a name on that line.", code=INVALID_ARGS)
    text, where = document.line(line - 1), f"line {line} of {shown(ctx, document.path)}"
    found = list(re.finditer(rf"(?<![\w$]){re.escape(symbol)}(?![\w$])", text))
    if len(found) < (occurrence or 1) or (len(found) > 1 and occurrence is None):
        times = f"{len(found)} times. Choose one with `occurrence`" if found else "nowhere"
        message = f"{where} has {symbol} {times}. It reads: {await quoted(ctx, text.strip(), 200)}"
        raise ToolError(message, code=INVALID_ARGS)
    # Of `shapes.area`, the last part is meant.
    start = found[(occurrence or 1) - 1].end() - len(last_part(symbol))
    return lsp.Position(line - 1, units(text[:start]))


def last_part(symbol: str) -> str:
    return re.split(r"\.|::", symbol)[-1] or symbol


async def show_mentions(
    ctx: ToolContext, server: LanguageServer, first: Document, name: str
) -> dict[Path, Document]:
    """A server that has just started, or has no project file, knows only the files that it was shown."""
    documents = {first.path: first}
    for path in (await mentioning(server.workspace, server.choice.server.languages, name))[:MAX_FILES]:
        with suppress(ToolError):
            documents.setdefault(path, await read_document(ctx, path))
        await asyncio.sleep(0)
    server.show(documents.values())
    return documents


async def look_up(
    ctx: ToolContext, operation: str, file: str, line: int | None, symbol: str | None, occurrence: int | None
) -> str:
    document = await read_document(ctx, (await find_path(ctx.workspace, file))[0])
    if operation in ("errors", "symbols"):
        async with asking(ctx, document) as server:
            if operation == "symbols":
                return await (
                    _search(ctx, server, document, symbol) if symbol else _outline(ctx, server, document)
                )
            problems = await server.errors(document)
        return await describe(ctx, document, problems, ctx.config(Config).max_results) or "No errors."
    name, at = (
        lsp.TextDocumentIdentifier(document.uri),
        await position_of(ctx, document, line, symbol, occurrence),
    )
    crowded = False
    async with asking(ctx, document) as server:
        if operation == "hover":
            hover = await server.ask(lsp.TEXT_DOCUMENT_HOVER, lsp.HoverParams(name, at))
            text = "\n".join(getattr(part, "value", part) for part in _many(hover and hover.contents))
            return (
                await quoted(ctx, text.strip(), MAX_HOVER_CHARS)
                or f"{server.name} knows nothing of {symbol}."
            )
        if operation == "definition":
            found = await server.ask(lsp.TEXT_DOCUMENT_DEFINITION, lsp.DefinitionParams(name, at))
        else:
            crowded = len(await show_mentions(ctx, server, document, last_part(symbol or ""))) >= MAX_FILES
            params = lsp.ReferenceParams(lsp.ReferenceContext(True), name, at)
            found = await server.ask(lsp.TEXT_DOCUMENT_REFERENCES, params)
    lines = await _lines_at(ctx, sorted(set(map(_place, _many(found)))))
    return (lines or f"Found no {operation} of {symbol}.") + (CROWDED if crowded else "")


async def _outline(ctx: ToolContext, server: LanguageServer, document: Document) -> str:
    params = lsp.DocumentSymbolParams(lsp.TextDocumentIdentifier(document.uri))
    lines = list(_nested(await server.ask(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL, params) or (), 0))
    most = 5 * ctx.config(Config).max_results
    return listed([await quoted(ctx, line, 200) for line in lines[:most]], len(lines)) or "No symbols."


def _nested(symbols: Iterable[lsp.DocumentSymbol | lsp.SymbolInformation], depth: int) -> Iterator[str]:
    """Without what is local to a function."""

    def start(symbol: lsp.DocumentSymbol | lsp.SymbolInformation) -> lsp.Position:
        return (
            symbol.selection_range if isinstance(symbol, lsp.DocumentSymbol) else symbol.location.range
        ).start

    for symbol in sorted(symbols, key=start):
        kind = lsp.SymbolKind(symbol.kind).name.lower()
        yield f"{start(symbol).line + 1}: {'  ' * depth}{kind} {symbol.name}"
        if symbol.kind not in (lsp.SymbolKind.Function, lsp.SymbolKind.Method, lsp.SymbolKind.Constructor):
            yield from _nested(getattr(symbol, "children", None) or (), depth + 1)


async def _search(ctx: ToolContext, server: LanguageServer, document: Document, query: str) -> str:
    await show_mentions(ctx, server, document, query)
    found = await server.ask(lsp.WORKSPACE_SYMBOL, lsp.WorkspaceSymbolParams(query)) or ()
    ranked = sorted((one.name != query, _place(one.location)) for one in found)
    return (
        await _lines_at(ctx, [*dict.fromkeys(place for _, place in ranked)]) or f"No symbol is like {query}."
    )


async def _lines_at(ctx: ToolContext, places: Sequence[tuple[str, int]]) -> str:
    lines, documents = list[str](), dict[Path, Document]()
    for uri, line in places[: ctx.config(Config).max_results]:
        path, text = path_of(uri), ""
        if path:
            with suppress(ToolError):  # The sandbox decides what is shown, whatever a server names.
                documents[path] = documents.get(path) or await read_document(ctx, path)
                text = f": {await quoted(ctx, documents[path].line(line).strip(), 200)}"
        lines.append(f"{shown(ctx, path) if path else uri}:{line + 1}{text}")
    return listed(lines, len(places))


def _place(location: Any) -> tuple[str, int]:
    match location:
        case lsp.LocationLink():
            return location.target_uri, location.target_selection_range.start.line
        case lsp.Location():
            return location.uri, location.range.start.line
    return location.uri, 0


def _many(answer: Any) -> Sequence[Any]:
    return answer if isinstance(answer, list | tuple) else [answer] if answer else []
