"""What the halves of the MCP plugin share: the tool lists, as they are logged and folded."""

import re

from ...plugin import Body, Effect, Event, Folded, Nothing, Record, ToolSchema, Typed, digest_of

MAX_NAME = 64


class Config(Typed):
    servers: tuple[str, ...] | None = None
    """The names of the servers to use. By default, all that are configured when the session starts."""


class Listed(ToolSchema):
    original: str
    """The name that its server knows it by."""
    read_only: bool = False


class Listing(Record):
    tools: tuple[Listed, ...] = ()
    problem: str | None = None
    """Why the server could not be asked. Its last known tools then stay on offer."""
    timeout_ms: int | None = None
    instructions: str | None = None
    """What the server tells a model about using its tools."""


class Changes(Record):
    servers: dict[str, Listing] = {}
    """Only those whose listing differs from the log's."""


class ToolsListed(Body, type="mcp/tools"):
    server: str
    listing: Listing


class Catalog(Folded):
    servers: dict[str, Listing] = {}

    def apply(self, event: Event) -> None:
        if isinstance(body := event.body, ToolsListed):
            self.servers[body.server] = body.listing

    def find(self, name: str) -> tuple[str, Listed] | None:
        offered = ((server, tool) for server, listing in self.servers.items() for tool in listing.tools)
        return next(((server, tool) for server, tool in offered if tool.name == name), None)


LIST_TOOLS = Effect("list_mcp_tools", Nothing, Changes)


def public_name(server: str, tool: str) -> str:
    """A name that every provider accepts. One that had to be altered ends in a hash, to stay distinct."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_NAME:
        return name
    return f"{plain[: MAX_NAME - 13]}_{digest_of(name.encode())[:12]}"
