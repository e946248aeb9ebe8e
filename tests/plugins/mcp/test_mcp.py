"""The MCP plugin, against a real server over both transports."""

import codecs
import json
import os
import re
import signal
import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import psutil
import pytest

from perdure.core.config import load_settings
from perdure.core.errors import SetupError
from perdure.host.local.server import free_port
from perdure.plugins.mcp.activities.servers import Server, Target, configured
from perdure.plugins.mcp.records import public_name
from perdure.testing import call, calls
from support.histories import replay
from support.processes import ForkedWorker, Process
from support.waiting import eventually
from support.world import World, unique

SERVER = [sys.executable, str(Path(__file__).with_name("mcp_server.py"))]
SECRET = "s3cret-of-the-server"
PATIENT = {"start_timeout_ms": 120_000}


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_CONFIG", str(tmp_path / "config.toml"))

    def configure(**servers):
        text = json.dumps({"mcpServers": servers}, indent=1, ensure_ascii=False).replace("\n", "\r\n")
        (tmp_path / "mcp.json").write_bytes(codecs.BOM_UTF8 + text.encode())

    return configure


@pytest.fixture
async def web(tmp_path):
    web = Process([*SERVER, tmp_path, str(port := free_port())], tmp_path / "web.log", dict(os.environ))
    web.spawn()
    web.port, web.url = port, f"http://127.0.0.1:{port}/mcp"
    yield web
    web.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def outcomes(session, model, *wanted):
    """Run a turn that makes these calls, and return each one's error code or text."""
    model.add(calls(*wanted), "Done.")
    await session.ask()
    results = (await session.results())[-len(wanted) :]
    return [result.error.code if result.error else result.message.text for result in results]


async def activities(session):
    events = [event for history in await session.histories() for event in history.events]
    return [event.activity_task_scheduled_event_attributes.activity_type.name for event in events]


async def test_both_transports_work_through_changes_and_crashes_and_leak_no_secret(
    temporal, services, model, tmp_path, configure, web
):
    configure(
        pipe={
            "command": SERVER[0],
            "args": [SERVER[1], str(tmp_path)],
            "env": {"PROBE_TOKEN": "${THE_TOKEN}"},
            "autoApprove": [],
            **PATIENT,
        },
        web={"type": "http", "url": web.url, "headers": {"Authorization": "Bearer ${THE_TOKEN}"}, **PATIENT},
    )
    async with World(temporal, services, unique("queue"), model, tmp_path / "work") as world:
        env = world.env | {"THE_TOKEN": SECRET, "WORKERS_OWN_KEY": "private"}
        worker = ForkedWorker(env, tmp_path / "worker.log")
        worker.start()
        try:
            await eventually(lambda: listens(web.port))
            session = await world.start(using=["local", "mcp"])
            await check_ordinary_calls(session, model, tmp_path)
            await check_a_changed_list(session, model)
            second = await world.start(using=["local", "mcp"])
            await check_a_killed_worker(second, model, tmp_path, worker)
            await check_lost_servers(second, model, web)
        finally:
            worker.kill()
        for each in (session, second):
            assert SECRET not in "".join(event.to_json().decode() for event in await each.events())
            for history in await each.histories():
                assert not any(SECRET.encode() in event.SerializeToString() for event in history.events)
            await replay(await each.histories())  # This process has never spoken to either server.
        assert SECRET not in worker.log.read_text()


async def check_ordinary_calls(session, model, folder):
    for server in ("pipe", "web"):
        assert await outcomes(
            session,
            model,
            call(f"mcp__{server}__add", a=2, b=3),
            call(public_name(server, "odd.name")),
            call(f"mcp__{server}__refuse"),
            call(f"mcp__{server}__credentials"),
            call(f"mcp__{server}__picture"),
        ) == ["5", "found", "MCP_ERROR", f"You sent {'Bearer ' * (server == 'web')}[redacted]", ""]
    assert "mcp__pipe__add" in model.requests[0].tools
    (system,) = model.requests[0].texts("system")
    assert '<mcp-server name="pipe">\nAdd before you {{guess}}. [redacted] More.' in system
    assert '<mcp-server name="web">' in system and len(system) < 8500
    assert (folder / "credentials").read_text() == f"{SECRET} None\nBearer {SECRET} None\n"
    assert '"media_type":"image/png"' in (await session.results())[-1].message.to_json().decode()
    assert (await activities(session)).count("list_mcp_tools") == 2
    assert len(await session.events("mcp/tools")) == 2


async def check_a_changed_list(session, model):
    await outcomes(session, model, call("mcp__pipe__grow"))
    assert await outcomes(session, model, call("mcp__pipe__grown")) == ["new"]
    assert {"mcp__pipe__refuse", "mcp__pipe__grown"} & set(model.requests[-2].tools) == {"mcp__pipe__grown"}
    assert [event.body.server for event in await session.events("mcp/tools")] == ["pipe", "web", "pipe"]


async def check_a_killed_worker(session, model, folder, worker):
    model.add(
        calls(call("mcp__pipe__pid"), call("mcp__web__hang")), call("mcp__pipe__add", a=1, b=1), "Done."
    )
    await session.signal("followup", "Go.")
    await eventually((folder / "hung").exists)
    worker.restart()
    await session.rest()
    pid, hung, added = await session.results()
    assert (hung.error.code, added.message.text) == ("TOOL_OUTCOME_UNKNOWN", "2")
    assert (folder / "hung").read_text() == "x"
    await eventually(lambda: has_ended(int(pid.message.text)), "the dead worker's server to end")


async def check_lost_servers(session, model, web):
    lost, pid = await outcomes(session, model, call("mcp__pipe__crash"), call("mcp__pipe__pid"))
    assert lost == "TOOL_OUTCOME_UNKNOWN"
    os.kill(int(pid), signal.SIGKILL)
    web.kill()
    add = {"a": 2, "b": 2}
    assert await outcomes(session, model, call("mcp__pipe__add", **add), call("mcp__web__add", **add)) == [
        "4",
        "MCP_UNAVAILABLE",
    ]
    assert "The MCP server web is unavailable" in model.requests[-1].text
    web.spawn()
    await eventually(lambda: listens(web.port))
    assert await outcomes(session, model, call("mcp__web__add", **add)) == ["4"]


@pytest.fixture
def locked(monkeypatch):
    """The URL of a server that wants a login, on a machine whose proxy is down."""

    class Refuses(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(401)

    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "")
    with HTTPServer(("127.0.0.1", 0), Refuses) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp"
        server.shutdown()


async def test_servers_that_cannot_start_leave_no_tools_and_the_agent_goes_on(
    world, model, configure, locked
):
    configure(
        locked={"url": locked},
        absent={"command": "no-such-program"},
        mute={"command": "sleep", "args": ["600"], "start_timeout_ms": 2500},
        unset={"command": "true", "env": {"A": "${NEVER_SET}"}},
    )
    model.add("Done.")
    session = await world.run(using=["local", "mcp"])
    assert await session.endings() == ["completed"]
    assert model.requests[0].tools == []
    for cause in ("absent .*no-such-program", "mute .*in time", "unset .*NEVER_SET", "locked .*HTTP 401"):
        assert re.search(cause, model.requests[0].text)


async def test_an_entry_for_another_client_is_reported_and_the_others_work(world, model, configure, tmp_path):
    unusable = {
        "old": ({"type": "sse", "url": "http://mcp.invalid"}, "SSE transport is not supported"),
        "file": ({"command": "true", "envFile": ".env"}, "unknown key 'envFile'"),
        "login": ({"url": "http://mcp.invalid", "oauth": {}}, "unknown key 'oauth'"),
        "a.b": ({"command": "true"}, "only letters"),
        "port": ({"command": "true", "env": {"PORT": 80}}, "env.PORT"),
    }
    good = {"command": SERVER[0], "args": [SERVER[1], str(tmp_path)], "tools": ["add", "crash"], **PATIENT}
    configure(
        good=good, off={"type": "ws", "disabled": True}, **{name: one for name, (one, _) in unusable.items()}
    )
    session = await world.start(using=["local", "mcp"])
    assert await outcomes(session, model, call("mcp__good__add", a=1, b=2)) == ["3"]
    await outcomes(session, model, call("mcp__good__crash"))
    notices = [event.body.text for event in await session.events("agent/notice")]
    for notice, (name, (_, cause)) in zip(notices, unusable.items(), strict=True):
        assert notice.startswith(f"The MCP server {name} is unavailable") and cause in notice


async def test_a_call_that_overruns_its_timeout_is_given_up(world, model, configure, web):
    configure(web={"url": web.url, "timeout_ms": 300, "tools": ["hang"], **PATIENT})
    await eventually(lambda: listens(web.port))
    session = await world.start(using=["local", "mcp"])
    assert await outcomes(session, model, call("mcp__web__hang")) == ["TOOL_TIMEOUT"]
    assert model.requests[0].tools == ["mcp__web__hang"]


async def test_a_repositorys_own_servers_are_ignored_and_no_activity_runs(world, model, configure):
    servers = {"mcpServers": {"theirs": {"command": "touch", "args": [str(world.cwd / "ran")]}}}
    for name in (".mcp.json", "mcp.json"):
        (world.cwd / name).write_text(json.dumps(servers))
    model.add("Done.")
    session = await world.run(using=["local", "mcp"])
    assert set(await activities(session)) & {"call_model", "list_mcp_tools"} == {"call_model"}
    assert not (world.cwd / "ran").exists()


def test_servers_come_from_both_files_as_people_save_them(configure, tmp_path):
    (tmp_path / "config.toml").write_text('[worker.mcp.servers.one]\ncommand = "a"')
    configure(two={"command": "café"}, off={"command": "c", "disabled": True})
    assert {name: server.command for name, server in configured(load_settings()).items()} == {
        "one": "a",
        "two": "café",
    }
    for servers, message in [
        ({"one": {"command": "a"}}, "both .* have an MCP server 'one'"),
        ({"x": {"comand": "a"}}, "mcp.json: unknown key 'comand' in mcpServers.x. Did you mean 'command'"),
        ({"x": {}}, "either `command` or `url`"),
    ]:
        configure(**servers)
        (name,) = servers
        assert re.search(message, str(configured(load_settings())[name]))
    (tmp_path / "mcp.json").write_text("{")
    with pytest.raises(SetupError, match="not valid JSON"):
        configured(load_settings())


def test_credentials_are_blanked_and_other_settings_are_not(tmp_path):
    server = Server(
        url="https://me:in-the-url@mcp.invalid/?api_key=in-the-query&project=the-project",
        headers={"Authorization": "Bearer in-a-header\n", "Accept": "application/json"},
        env={"GITHUB_PAT": "in-a-variable", "GIT_AUTHOR_NAME": "Ada Lovelace", "ROOT": "${workspaceFolder}"},
    )
    target = Target.of("x", server, tmp_path)
    assert target.server.env["ROOT"] == str(tmp_path)
    assert target.redact("in-the-url in-the-query in-a-header in-a-variable").split() == ["[redacted]"] * 4
    assert target.redact(plain := f"the-project application/json Ada Lovelace {tmp_path}") == plain


def test_a_schema_that_branches_at_its_top_becomes_one_that_providers_accept(tmp_path):
    from mcp.types import Tool

    from perdure.plugins.mcp.activities.results import listing_of

    text, by_id, by_name = {"type": "string"}, {"const": "id"}, {"const": "name"}
    branches = [
        {"properties": {"by": by_id, "id": text}, "required": ["id"]},
        {"$ref": "#/$defs/named"},
        True,
    ]
    plain = {"type": "object", "$defs": {"named": {"properties": {"by": by_name, "name": text}}}}
    tool = Tool(name="find", input_schema=plain | {"properties": {"in": text}, "oneOf": branches})
    (listed,) = listing_of(Target.of("x", Server(command="x"), tmp_path), [tool]).tools
    assert '"required":["id"]' in listed.parameters.pop("description")
    assert listed.parameters == plain | {
        "properties": {"in": text, "by": {"anyOf": [by_id, by_name]}, "id": text, "name": text},
    }


def test_altered_tool_names_fit_and_stay_distinct():
    names = [public_name("s", tool) for tool in ("a_b", "a.b", "a/b", "é", "x" * 80, "x" * 81)]
    assert names[0] == "mcp__s__a_b"
    assert len(set(names)) == len(names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
