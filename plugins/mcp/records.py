"""What the halves of the MCP plugin share: the tool lists, as they are logged and folded."""

import re

from pydantic import JsonValue

from ...plugin import Body, Effect, Event, Finding, Nothing, Record, Surveyed, ToolSchema, Typed, digest_of

MAX_NAME = 64
MAX_SCRIPT_BYTES = 16 * 1024 * 1024
"""How much of a script its digest covers."""
PROJECT_SERVERS = "project-mcp-servers.json"
"""A file in the session's folder, with a `ProjectServer` for each name."""


class Config(Typed):
    servers: tuple[str, ...] | None = None
    """Which of the worker's servers to use. By default, all that are configured when the session starts."""


class ProjectServer(Record):
    """A server of a repository, as the user accepted it."""

    entry: dict[str, JsonValue]
    root: str
    confined: bool
    """It runs in the session's sandbox."""
    scripts: dict[str, str] = {}
    """The digests of the project's files that it runs, with an `x` after that of an executable one."""


class Brought(Finding):
    servers: tuple[str, ...] = ()
    """Those of the session's client and project."""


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


class Catalog(Surveyed[Brought]):
    plugin = "mcp"
    finding: Brought = Brought()
    servers: dict[str, Listing] = {}

    def apply(self, event: Event) -> None:
        super().apply(event)
        if isinstance(body := event.body, ToolsListed):
            self.servers[body.server] = body.listing

    def in_use(self, config: Config) -> list[str]:
        return [*dict.fromkeys((*(config.servers or ()), *self.finding.servers))]

    def find(self, name: str) -> tuple[str, Listed] | None:
        offered = ((server, tool) for server, listing in self.servers.items() for tool in listing.tools)
        return next(((server, tool) for server, tool in offered if tool.name == name), None)


LIST_TOOLS = Effect("list_mcp_tools", Nothing, Changes)


def valid_name(name: str) -> str:
    """Other programs allow any name. One that is too long ends in a hash, to stay distinct."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return plain if 0 < len(plain) <= 32 else f"{plain[:25]}_{digest_of(name.encode(errors='replace'))[:6]}"


def public_name(server: str, tool: str) -> str:
    """A name that every provider accepts. One that had to be altered ends in a hash, to stay distinct."""
    name = f"mcp__{server}__{tool}"
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    if plain == name and len(name) <= MAX_NAME:
        return name
    return f"{plain[: MAX_NAME - 13]}_{digest_of(name.encode())[:12]}"
