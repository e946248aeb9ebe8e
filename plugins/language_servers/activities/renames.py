"""Turning a server's answer to a rename into new contents for files."""

import re
from collections.abc import Sequence
from pathlib import Path

from lsprotocol import types as lsp

from ....plugin import INVALID_ARGS, ToolContext, ToolError, ToolOutput, find_path, shorten, unified_diff
from .documents import BAD_EDIT, Document, path_of
from .lookups import CROWDED, MAX_FILES, asking, last_part, position_of, read_document, show_mentions
from .transaction import Revision
from .wording import listed, shown

MAX_DIFF_CHARS = 2000
SHOWN_FILES = 100

Edits = dict[Path, list[tuple[lsp.Range, str]]]


async def plan_rename(
    ctx: ToolContext, file: str, line: int, symbol: str, occurrence: int | None, new_name: str
) -> tuple[list[Revision], ToolOutput]:
    first = await read_document(ctx, (await find_path(ctx.workspace, file))[0])
    old_name = last_part(symbol)
    if new_name == old_name or not re.fullmatch(r"[^\s\d.,;:()\[\]{}\"\\=][^\s.,;:()\[\]{}\"\\=]*", new_name):
        raise ToolError("new_name must be one plain name, and differ from the old.", code=INVALID_ARGS)
    at = await position_of(ctx, first, line, symbol, occurrence)
    params = lsp.RenameParams(lsp.TextDocumentIdentifier(first.uri), at, new_name)
    async with asking(ctx, first) as server:
        documents = await show_mentions(ctx, server, first, old_name)
        # Columns are sure to fit only the text that the server was given, so it is asked until it has all.
        while True:
            edits = await _edits(ctx, await server.ask(lsp.TEXT_DOCUMENT_RENAME, params))
            if not (unseen := edits.keys() - documents):
                break
            documents |= {path: await read_document(ctx, path) for path in unseen}
            server.show(documents.values())
    revisions = [
        Revision(path, documents[path].data, documents[path].edited(edits[path])) for path in sorted(edits)
    ]
    if not (revisions := [one for one in revisions if one.old != one.new]):
        raise ToolError(f"{server.name} cannot rename {symbol} there.", code="LSP_REFUSED")
    names = [shown(ctx, one.path) for one in revisions]
    text = f"Renamed {old_name} to {new_name} in:\n{listed(names[:SHOWN_FILES], len(names))}"
    text += CROWDED if len(documents) >= MAX_FILES else ""
    path = str(first.path).encode(errors="replace").decode()
    return revisions, ToolOutput.of(text, meta={"path": path, "diff": await _diff(ctx, revisions)})


async def _edits(ctx: ToolContext, answer: lsp.WorkspaceEdit | None) -> Edits:
    edits: dict[Path, dict[tuple[str, str], lsp.Range]] = {}
    by_uri: list[tuple[str, Sequence[lsp.TextEdit | lsp.AnnotatedTextEdit]]] = []
    if answer and answer.changes and not answer.document_changes:
        by_uri += answer.changes.items()
    for change in (answer and answer.document_changes) or ():
        if not isinstance(change, lsp.TextDocumentEdit):
            raise ToolError(
                "nothing was changed: this rename would create, move or delete a file.", code=BAD_EDIT
            )
        plain = [one for one in change.edits if not isinstance(one, lsp.SnippetTextEdit)]
        by_uri.append((change.text_document.uri, plain))
    if len(by_uri) > MAX_FILES:
        raise ToolError(
            f"nothing was changed: a rename may change {MAX_FILES} files at most.", code="TOO_LARGE"
        )
    for uri, changes in by_uri:
        path = (named := path_of(uri)) and await ctx.workspace.resolve(named)
        if not (path and path.is_relative_to(ctx.workspace.root)):
            message = f"nothing was changed: this rename reaches {path or uri}, outside the working folder."
            raise ToolError(message, code=BAD_EDIT)
        # A file that is also known under the name of a link comes twice.
        edits.setdefault(path, {}).update({(str(one.range), one.new_text): one.range for one in changes})
    return {path: [(where, new) for (_, new), where in each.items()] for path, each in edits.items()}


async def _diff(ctx: ToolContext, revisions: list[Revision]) -> str:
    mask, diff = await ctx.mask(), ""
    for one in revisions:
        if len(diff) < MAX_DIFF_CHARS:
            old, new = (mask.data(Document(one.path, data).text.encode()) for data in (one.old, one.new))
            diff += f"--- {shown(ctx, one.path)}\n{unified_diff(old, new, MAX_DIFF_CHARS)}\n"
    return shorten(diff.rstrip("\n"), MAX_DIFF_CHARS)
