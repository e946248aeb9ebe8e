"""Offers the tools of MCP servers."""

from pydantic import JsonValue

from ...core.extension import hook
from ...core.plugins.mcp import LIST_TOOLS, Catalog, Config, Refresh, ToolsListed
from ...core.tools import ToolSpec
from ..hooks import TURN_STARTING, Undo
from ..plugin import Plugin, fact
from ..toolbox import Offered


class Mcp(Plugin):
    config: Config
    state: Catalog

    def start(self) -> None:
        self._offered: list[Undo] = []
        self._offer()

    @hook(TURN_STARTING)
    async def refresh(self, turn: int) -> None:
        changes = await self.run(LIST_TOOLS, Refresh(), scope=self.agent.scope)
        for server, listing in changes.servers.items():
            self.agent.log.emit(ToolsListed(server=server, listing=listing))
        if changes.servers:
            self._offer()

    @fact
    def outages(self) -> str | None:
        lines = [f"The MCP server {name} is unavailable: {why}" for name, why in self._problems().items()]
        return "\n".join(lines) or None

    def report(self) -> JsonValue:
        counts = {name: f"{len(listing.tools)} tools" for name, listing in self.state.servers.items()}
        return {**counts, **self._problems()}

    def _problems(self) -> dict[str, str]:
        servers = self.state.servers
        return {
            name: why
            for name in self.config.servers or ()
            if name in servers and (why := servers[name].problem)
        }

    def _offer(self) -> None:
        """The tools follow from the log alone, so a replay never depends on a server."""
        while self._offered:
            self._offered.pop()()
        for server, listing in self.state.servers.items():
            for tool in listing.tools if server in (self.config.servers or ()) else ():
                spec = ToolSpec(
                    name=tool.name,
                    description=tool.description,
                    parameters=tool.parameters,
                    plugin=self.entry.id,
                    read_only=tool.read_only,
                    timeout_ms=listing.timeout_ms,
                )
                if self.agent.tools.get(spec.name, nested=True) is None:
                    self._offered.append(self.agent.tools.add(Offered(spec)))
