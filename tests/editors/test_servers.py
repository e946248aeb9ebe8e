"""The editor's MCP servers."""

import json
import sys
from pathlib import Path

from acp import schema

from perdure.testing import call

SERVER = str(Path(__file__).parents[1] / "plugins/mcp/mcp_server.py")
SECRET = "s3cret-of-the-editor"


async def test_the_editors_server_needs_no_acceptance_and_its_secret_is_not_logged(world, model, open_editor):
    token = schema.EnvVariable(name="PROBE_TOKEN", value=SECRET)
    servers = [
        schema.McpServerStdio(
            name="My probe", command=sys.executable, args=[SERVER, str(world.cwd)], env=[token]
        ),
        schema.SseMcpServer(name="old", url=model.base_url, headers=[]),
    ]
    model.add(call("mcp__My_probe__credentials"), "Done.")
    (world.cwd / ".mcp.json").write_text(
        json.dumps({"mcpServers": {"own": {"command": "./from-the-project"}}})
    )
    editor = await open_editor()
    await editor.new(mcp_servers=servers)
    prompt, acceptance = editor.send("Use it."), await editor.request()
    assert "./from-the-project" in acceptance.tool_call.content[0].content.text
    acceptance.choose("reject")
    assert await prompt == "end_turn"

    assert ("card", "mcp__My_probe__credentials", "completed") in editor.thread
    assert (world.cwd / "credentials").read_text().split()[0] == SECRET
    session = world.session(editor.id)
    assert "old" in await session.notices()
    assert SECRET not in json.dumps([event.to_data() for event in await session.events()])
    for history in await session.histories():
        assert not any(SECRET.encode() in event.SerializeToString() for event in history.events)
