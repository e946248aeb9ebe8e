"""Lists and calls the tools of MCP servers, on the worker that has the session's files."""

import asyncio
import importlib

from pydantic import JsonValue

from ....plugin import (
    INVALID_ARGS,
    LOOK,
    UNKNOWN_TOOL,
    Draft,
    Nothing,
    SetupError,
    ToolContext,
    ToolError,
    ToolOutput,
    documents,
    dynamic_tools,
    explain,
    hook,
    implements,
    on_compose,
)
from ..records import LIST_TOOLS, Brought, Catalog, Changes, Config, Listing
from .project import target_of
from .servers import Target, WorkerConfig, configured
from .supplied import of_project, supplied

__all__ = ["WorkerConfig"]

MAX_CATALOG_BYTES = 1024 * 1024
"""For all of a session's servers together, since their lists travel in one payload."""


@on_compose
def choose_servers(draft: Draft) -> None:
    known, wanted = configured(draft.settings), draft.config(Config).servers
    for name in wanted or ():
        if name not in known and not draft.options.workspace:
            raise SetupError(
                f"{draft.slot.source_of('config')}: {documents.unknown('MCP server', name, known)}"
            )
    draft.chosen = Config(servers=tuple(known) if wanted is None else wanted)


@hook(LOOK)
async def name_servers(ctx: ToolContext) -> Brought:
    return Brought(servers=tuple(of_project(ctx) | await supplied(ctx)))


@implements(LIST_TOOLS)
async def list_tools(ctx: ToolContext, _: Nothing) -> Changes:
    await _load_library()
    catalog = ctx.state(Catalog) or Catalog()
    logged, names = catalog.servers, catalog.in_use(ctx.config(Config))
    listings = await asyncio.gather(*(_listing(ctx, name, logged.get(name, Listing())) for name in names))
    room, changed = MAX_CATALOG_BYTES, {}
    for name, listing in zip(names, listings, strict=True):
        if len(listing.to_json()) > room:
            listing = Listing(
                problem="its tools take the session's list past 1 MiB; choose some with `tools`"
            )
        room -= len(listing.to_json())
        if listing != logged.get(name):
            changed[name] = listing
    return Changes(servers=changed)


@dynamic_tools
async def call_tool(ctx: ToolContext, name: str, arguments: JsonValue) -> ToolOutput:
    await _load_library()
    from .connection import Unavailable, connection_to
    from .results import output_of

    if (found := (ctx.state(Catalog) or Catalog()).find(name)) is None:
        raise ToolError(f"no MCP server offers {name} any more", code=UNKNOWN_TOOL)
    if not isinstance(arguments, dict):
        raise ToolError(f"the arguments of {name} must be one valid JSON object", code=INVALID_ARGS)
    server, tool = found
    try:
        target = await _target(ctx, server)
        if target.server.tools is not None and tool.original not in target.server.tools:
            raise ToolError(f"{name} is no longer allowed", code=UNKNOWN_TOOL)
        result = await connection_to(target).call(tool.original, arguments)
    except (Unavailable, SetupError) as error:
        raise Unavailable(f"the MCP server {server} is unavailable, so nothing was done: {error}") from None
    return await output_of(target, result, ctx.store)


async def _listing(ctx: ToolContext, name: str, logged: Listing) -> Listing:
    from .connection import connection_to
    from .results import listing_of

    try:
        target = await _target(ctx, name)
    except (SetupError, ValueError, OSError) as error:
        return Listing(problem=explain(error))
    connection = connection_to(target)
    try:
        return listing_of(target, await connection.tools(), connection.instructions)
    except Exception as error:
        return logged.replace(problem=connection.describe(error))


async def _target(ctx: ToolContext, name: str) -> Target:
    """Of servers with one name, the client's counts, and then the project's."""
    own = (await supplied(ctx)).get(name)
    if own is None and (brought := of_project(ctx).get(name)):
        return target_of(ctx, name, brought)
    if (server := own or configured(ctx.services.settings).get(name)) is None:
        raise SetupError("it is not in the config of the worker that has this session's files")
    if isinstance(server, SetupError):
        raise server
    return Target.literal(name, server) if own else Target.of(name, server, ctx.workspace.root)


async def _load_library() -> None:
    """In a thread, because the import takes long enough to hold up other activities' heartbeats."""
    for module in ("connection", "results"):
        await asyncio.to_thread(importlib.import_module, f"{__name__}.{module}")
