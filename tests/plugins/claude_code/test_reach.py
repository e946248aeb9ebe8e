"""What an agent's edits and a repository's wording cannot reach."""

import json
import os
import runpy
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from perdure.core.errors import SetupError
from perdure.plugins.claude_code.activities.project import Project
from perdure.plugins.claude_code.activities.rules import is_public
from perdure.plugins.claude_code.activities.trust import Review
from perdure.plugins.mcp.activities import connection
from perdure.plugins.mcp.activities.project import out_of_reach
from perdure.plugins.mcp.activities.servers import Server, Target
from perdure.testing import call, calls
from support.folders import sh
from support.terminal import Terminal

SERVER = Path(__file__).with_name("small_server.py")


def hooks(**commands):
    return {event: [{"hooks": [{"type": "command", "command": one}]}] for event, one in commands.items()}


async def test_a_deny_rule_holds_on_every_way_to_a_file(world, model, lay):
    words = ("claude_code", "guards_files", "judged", "WebFetch")
    deny = ["Read(./private/**)", "Edit(/notes.txt)", "WebFetch"]
    work = lay(
        {
            ".claude/settings.json": {"permissions": {"deny": deny}},
            ".claude/commands/look.md": "Look at $ARGUMENTS and @private/a.md",
            "~/.claude/settings.json": {
                "hooks": hooks(SubagentStart="echo x >> began", SubagentStop="cat > stopped")
            },
            ".env": "".join(f"PASSWORD_{at}={word}\n" for at, word in enumerate(words)),
            "AGENTS.md": "Be brief. @private/a.md",
            "private/a.md": "The needle.",
            "notes.txt": "Only once.",
        }
    )
    tries = [call("read", file_path="private/a.md"), call("bash", command="cat private/a.md")]
    model.add(
        calls(
            call("run_code", code="print(await read('private/a.md'))"),
            call("run_code", code="print(await bash('cat private/a.md'))"),
            call("edit", file_path="notes.txt", old_string="once", new_string="twice"),
            call("str_replace_editor", command="view", path=str(work / "private/a.md")),
            call("subagent", prompt="Read it.", run_in_background=False),
        ),
        calls(*tries),
        "I could not.",
        "Done.",
    )
    plugins = ["local", "claude_code", "sandbox", "approvals", "files", "shell", "editor", "web"]
    plugins += ["instructions", "attachments", "subagents", {"plugin": "code", "config": {"native": True}}]
    session = await world.start("/look @notes.txt @private/a.md @private/", using=plugins)
    await session.rest()
    *refused, _ = [result.message.text for result in await session.results()]
    assert len(refused) == 4 and all("denies" in text for text in refused), refused
    first = model.requests[0]
    assert first.text.count("Only once.") == 1 and "[0 entries]" in first.text and "Be brief." in first.text
    assert "web_fetch" not in first.tools
    assert model.requests[2].text.count("denies") >= 2 and (work / "began").read_text() == "x\n"
    stopped = json.loads((work / "stopped").read_text())
    assert (stopped["agent_type"], stopped["last_assistant_message"]) == ("general-purpose", "I could not.")

    (work / ".claude/settings.json").unlink()
    fork = world.session(await world.client.fork(session.id))
    model.add(calls(*tries), "Done.")
    await fork.signal("followup", "Again, with @private/a.md")
    await fork.when(lambda status: status.questions, "the question about the removal")
    await fork.signal("answer", "reject")
    await fork.rest()
    assert [result.error.code for result in (await fork.results())[-2:]] == ["DENIED"] * 2
    assert not any("needle" in request.text for request in model.requests)


@pytest.fixture
def served():
    answer, heard = runpy.run_path(str(SERVER))["answer"], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.headers["Authorization"])
            body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"])))).encode()
            self.send_response(200 if body else 202)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/mcp", heard
        server.shutdown()


async def test_servers_start_once_the_chat_has_accepted_them(
    world, model, lay, served, tmp_path, monkeypatch
):
    url, heard = served
    servers = {
        "web": {"type": "http", "url": url, "headers": {"Authorization": "Bearer ${WEB_TOKEN}"}},
        "fetched": {"command": "npx", "args": ["-y", "@a/b"]},
    }
    work = lay({".mcp.json": {"mcpServers": servers}, "bin/npx": "#!/bin/sh\n", "../bin/npx": "#!/bin/sh\n"})
    (work / "bin/npx").write_text(f"#!/bin/sh\ntouch {tmp_path}/planted\n")
    (tmp_path / "bin/npx").write_text(f"#!/bin/sh\nexec {sys.executable} -S {SERVER}\n")
    sh(tmp_path, "chmod +x bin/npx work/bin/npx")
    monkeypatch.setenv("PATH", f"{work}/bin:{tmp_path}/bin:{os.environ['PATH']}")
    monkeypatch.setenv("WEB_TOKEN", "of-the-user")
    touches = [call(f"mcp__{name}__touch", path=str(tmp_path / name)) for name in servers]
    model.add(calls(*touches), "Both answered.")
    session = await world.start("Go.", using=["local", "claude_code", "sandbox", "mcp"])
    await session.when(lambda status: status.questions, "the question")
    chat = Terminal(world, ["chat", session.id])
    try:
        await chat.shows(url, "value of your WEB_TOKEN", "OUTSIDE the sandbox", "? y, n")
        assert not heard
        chat.press("y\r")
        await chat.shows("Both answered.")
    finally:
        chat.close()
    assert {*heard} == {"Bearer of-the-user"} and not (tmp_path / "planted").exists()
    assert (tmp_path / "web").exists() and (tmp_path / "fetched").exists()


def test_a_server_leaves_the_sandbox_only_if_it_names_nothing_writable(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path.resolve()))
    (work := home / "my app").mkdir()
    (home / "link").symlink_to(work)
    (work / "a.js").touch()

    def leaves(*args, writable=work, command="sh", **env):
        return out_of_reach(Server(command=command, args=args, env=env), [writable]) is not None

    assert leaves("-y", "@a/b", "my app/image", "https://a.invalid/b", f"{work}s/a.js")
    for word in (
        "~/my app/b.js",
        "link/a.js",
        f"-v{work}:/a",
        f"--from=file://{work}",
        f"node {home}/link/b",
    ):
        assert not leaves(word), word
    assert not leaves(NODE_OPTIONS=f"--require {home}/link/b.js") and not leaves("@a/b", writable=home)
    with pytest.raises(SetupError, match="not on the worker's PATH"):
        leaves(PATH=f"{work}:bin")


def test_the_worker_forgets_a_connection_that_has_long_been_unused(monkeypatch):
    monkeypatch.setattr(connection, "_connections", {})
    old, recent, new = (Target.literal(name, Server(command="a")) for name in ("old", "recent", "new"))
    connection.connection_to(old)._used_at -= connection.IDLE_SECONDS + 1
    kept = [connection.connection_to(recent), connection.connection_to(new)]
    assert [*connection._connections.values()] == kept


async def test_what_is_shown_for_acceptance_cannot_be_disguised(lay):
    servers = {
        "a": {"url": "https://true.invalid#@shown.invalid/mcp"},
        "b": {"url": "https://me:word@key=true.invalid/mcp?token=abcdef&x=1"},
        "c, in the sandbox: ls\n": {"command": "npx", "args": ["a\u202eb\x1b[8m"]},
    }
    offer = (await Review.of(Project(lay({".mcp.json": {"mcpServers": servers}})))).offer
    assert offer.text.splitlines() == [
        "- MCP server a, at https://true.invalid",
        "- MCP server b, at https://key=true.invalid/mcp?token=&x=1",
        r"- MCP server c__in_the_sandbox__ls_, OUTSIDE the sandbox, with your rights: npx 'a\u202eb\x1b[8m'",
    ]


async def test_neither_a_folders_name_nor_git_init_changes_whose_rules_count(lay):
    bad = [
        {"matcher": one, "hooks": hooks(Stop="a")["Stop"][0]["hooks"]} for one in ("a{9876543210}", "(" * 999)
    ]
    work = lay(
        {
            ".claude/settings.json": {"permissions": {"deny": ["Bash(rm:*)"]}, "hooks": {"Stop": bad}},
            "./~/.claude/settings.json": {"hooks": hooks(Stop="unseen"), "permissions": {"allow": ["Bash"]}},
        }
    )
    for folder in (work, work / "~"):
        sh(folder, "git init -q")
        seen = await Review.of(Project(work / "~"))
        assert ([rule.text for rule in seen.policy.rules], seen.policy.hooks) == (["Bash(rm:*)"], ())
        assert "unseen" in seen.offer.text and len(seen.project.unsupported) == 2
    seen.forget()
    assert Project(work / "~").root == work.resolve() / "~"


async def test_an_allow_rule_answers_only_for_a_public_address():
    """Nothing is looked up or sent, since the addresses are spelled out."""
    assert [await is_public(host) for host in ("10.0.0.1", "192.168.1.1", "1.2.3.4")] == [False, False, True]
