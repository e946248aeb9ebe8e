"""The editor's MCP servers, on their way to one session."""

import asyncio
from collections.abc import Sequence

from acp import schema
from pydantic import JsonValue

from ..agents import AgentClient

Server = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


async def hand_over(client: AgentClient, session: str, servers: Sequence[Server]) -> list[str]:
    """They replace those that it was given before. Returns what to tell the user."""
    from ...plugins.mcp.activities.supplied import supply

    await asyncio.to_thread(supply, session, {server.name: _entry(server) for server in servers})
    if servers and not (client.connection and client.connection.local):
        return ["The editor's MCP servers are used only if the worker has the same Perdure home."]
    return []


def _entry(server: Server) -> dict[str, JsonValue]:
    """As in `mcp.json`. The plugin reports a type that it does not speak."""
    match server:
        case schema.McpServerStdio():
            env: JsonValue = {variable.name: variable.value for variable in server.env}
            return {"command": server.command, "args": [*server.args], "env": env}
        case schema.AcpMcpServer():
            return {"type": server.type}
        case _:
            headers: JsonValue = {header.name: header.value for header in server.headers}
            return {"type": server.type, "url": server.url, "headers": headers}
