"""The MCP servers of one session: those that its client supplies, and those that its project brings.

Both lie in the session's folder of the home. So only the worker's owner can name a program, and no
variable or header reaches the history or the log.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ....plugin import SessionFolder, SetupError, ToolContext, read_if_there, replace_file
from ..records import PROJECT_SERVERS, ProjectServer, valid_name
from .servers import MAX_SERVERS, Server, read_entry

_SUPPLIED = "supplied-mcp-servers.json"
_MAX_ANCESTORS = 32


def supply(session: str, servers: Mapping[str, Mapping[str, Any]]) -> None:
    """Replace the session's own servers from its next turn on. It need not have started.

    Each entry is as in `mcp.json`, but `${...}` in it is plain text. Subagents and forks get them too.
    """
    if len(servers) > MAX_SERVERS:
        raise SetupError(f"a session can be given at most {MAX_SERVERS} MCP servers")
    replace_file(SessionFolder.of(session).path / _SUPPLIED, json.dumps(servers).encode())


async def supplied(ctx: ToolContext) -> dict[str, Server | SetupError]:
    header = ctx.session.session
    for _ in range(_MAX_ANCESTORS):
        if (entries := _entries(SessionFolder.of(header.id).path / _SUPPLIED)) is not None:
            named = {valid_name(name): entry for name, entry in entries.items()}
            read = {name: read_entry("its entry", name, entry) for name, entry in named.items()}
            return {name: server for name, server in read.items() if server is not None}
        parent = await ctx.store.session(header.parent_session) if header.parent_session else None
        if parent is None or parent.header.created_at > header.created_at:
            break
        header = parent.header
    return {}


def of_project(ctx: ToolContext) -> dict[str, ProjectServer]:
    """Those that the user has accepted."""
    entries = _entries(ctx.folder.path / PROJECT_SERVERS) or {}
    return {valid_name(name): ProjectServer.model_validate(entry) for name, entry in entries.items()}


def _entries(path: Path) -> dict[str, Any] | None:
    return None if (data := read_if_there(path)) is None else json.loads(data)
