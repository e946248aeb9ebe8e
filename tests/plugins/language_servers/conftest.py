import pytest

from perdure.core.registry import PluginDefinition
from perdure.plugins.language_servers import activities, records
from perdure.plugins.language_servers.activities import pool
from perdure.plugins.sandbox import activities as sandbox
from perdure.plugins.sandbox import records as sandbox_records


@pytest.fixture(autouse=True)
async def servers_allowed(monkeypatch):
    monkeypatch.delenv(activities.SWITCH, raising=False)
    yield
    while pool._seats:
        if server := pool._seats.popitem()[1].server:
            await server.stop()


@pytest.fixture
def desk(tools, monkeypatch):
    """`tools`, for sessions with language servers and a sandbox."""
    tools.services.registry.add(PluginDefinition.of("sandbox", sandbox, sandbox_records))
    tools.services.registry.add(PluginDefinition.of("language_servers", activities, records))
    return tools
