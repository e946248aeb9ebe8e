"""Runs language servers as commands of the workspace, so within the sandbox."""

import asyncio
import importlib
import os
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from ....plugin import (
    TOOL_BODY,
    Draft,
    Nothing,
    Text,
    ToolContext,
    ToolError,
    ToolOutput,
    hook,
    implements,
    load_environment,
    on_compose,
    resumable,
    tool,
    warn,
)
from ..records import ASKED, STOP_SERVERS, TOOLS, Config
from .baselines import Baseline
from .catalogue import BUILT_IN, is_installed, search_path
from .documents import Document
from .transaction import change_files

SWITCH = "PERDURE_LANGUAGE_SERVERS"
"""With 0, a worker's new sessions go without the plugin."""
PURPOSE = "find definitions, references and types, and rename across files"

FilePath = Annotated[str, Field(min_length=1, description="Absolute, or relative to the working folder.")]
Name = Annotated[str, Field(min_length=1, max_length=500, pattern=r"^[^\x00\r\n]+$")]
Occurrence = Annotated[int | None, Field(ge=1, description="Which, if the line has the name more than once.")]


@on_compose
def offer_what_is_there(draft: Draft) -> None:
    """Only its own worker knows what a remote workspace has."""
    options = draft.options
    if os.environ.get(SWITCH, "").strip() == "0":
        draft.omit(f"{SWITCH} is 0")
    elif not (options.workspace or draft.config(Config).servers):
        path = search_path(Path(options.cwd or "."), load_environment(options.environment, draft.settings))
        if not any(is_installed(server, path) for server in BUILT_IN):
            draft.hide(*TOOLS)


@tool(parallel=True, read_only=True, summary="operation", on_demand=PURPOSE)
async def lsp(
    ctx: ToolContext,
    operation: Literal["definition", "references", "hover", "symbols", "errors"],
    file_path: FilePath,
    line: Annotated[int | None, Field(ge=1, description="A line that has the symbol.")] = None,
    symbol: Annotated[Name | None, Field(description="A name, as it is written on that line.")] = None,
    occurrence: Occurrence = None,
) -> str:
    """Ask a language server for a symbol's definition, references or type, or a file's symbols or errors.

    `definition`, `references` and `hover` need `line` and `symbol`. `symbols` outlines the file, or with
    `symbol` searches the project's files of that language for names like it.
    """
    await _load_library()
    from .lookups import look_up

    return await look_up(ctx, operation, file_path, line, symbol, occurrence)


@tool(summary="symbol", on_demand=PURPOSE)
@resumable
async def rename_symbol(
    ctx: ToolContext,
    file_path: FilePath,
    line: Annotated[int, Field(ge=1, description="A line that has the symbol.")],
    symbol: Annotated[Name, Field(description="Its name, as it is written on that line.")],
    new_name: Name,
    occurrence: Occurrence = None,
) -> ToolOutput:
    """Rename a variable, function or type wherever it is used, through a language server.

    All files change, or none.
    """
    await _load_library()
    from .renames import plan_rename

    return await change_files(ctx, lambda: plan_rename(ctx, file_path, line, symbol, occurrence, new_name))


@hook(TOOL_BODY)
async def report_new_errors(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """For any tool whose result has a `path` and a `diff`. Nothing that goes wrong here fails the call."""
    if (baseline := await Baseline.of_call(ctx)) is None:
        return await next()
    output = await next()
    meta = output.meta or {}
    if output.error or ctx.cancelled or "diff" not in meta or not isinstance(path := meta.get("path"), str):
        baseline.unused()
        return output
    try:
        text = await _check(ctx, baseline, Path(path))
    except Exception:
        warn("an edit could not be checked", exc_info=True)
        text = None
    content = (Text(text=f"{output.text}\n{text}"),) if text else output.content
    return output.replace(content=content, meta=meta | {ASKED: True})


@implements(STOP_SERVERS)
async def stop_servers(ctx: ToolContext, _: Nothing) -> Nothing:
    await _load_library()
    from .checks import abandon
    from .pool import stop_all

    await abandon(ctx.session.session.id)
    await stop_all(ctx)
    return Nothing()


async def _check(ctx: ToolContext, baseline: Baseline, path: Path) -> str | None:
    await _load_library()
    from .checks import Late, report

    try:
        after = await Document.read(ctx.workspace, path)
        text = await report(ctx, baseline.document if baseline.path == path else None, after)
    except Late as late:
        return str(late)
    except ToolError:
        text = None
    baseline.forget()
    return text


async def _load_library() -> None:
    """In a thread, because the import takes long enough to hold up other activities' heartbeats."""
    await asyncio.to_thread(importlib.import_module, f"{__name__}.renames")
