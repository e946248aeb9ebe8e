"""The editor's MCP servers."""

import json
import sys
from pathlib import Path

from acp import schema

from perdure.testing import call

SERVER = str(Path(__file__).parents[1] / "plugins/mcp/mcp_server.py")
SECRET = "s3cret-of-the-editor"


async def test_the_agent_calls_the_editors_server_and_its_secret_is_kept_nowhere(world, model, open_editor):
    token = schema.EnvVariable(name="PROBE_TOKEN", value=SECRET)
    servers = [
        schema.McpServerStdio(
            name="My probe", command=sys.executable, args=[SERVER, str(world.cwd)], env=[token]
        ),
        schema.SseMcpServer(name="old", url=model.base_url, headers=[]),
    ]
    model.add("Ready.", call("mcp__My_probe__credentials"), "Done.")
    editor = await open_editor()
    await editor.new(mcp_servers=servers)
    assert [await editor.send(text) for text in ("Hello.", "Use it.")] == ["end_turn"] * 2

    assert ("card", "mcp__My_probe__credentials", "completed") in editor.thread
    assert (world.cwd / "credentials").read_text().split()[0] == SECRET
    session = world.session(editor.id)
    assert "old" in await session.notices()
    assert SECRET not in json.dumps([event.to_data() for event in await session.events()])
    for history in await session.histories():
        assert not any(SECRET.encode() in event.SerializeToString() for event in history.events)
