"""A repository that was set up for Claude Code, in real sessions."""

import json
import sys
from pathlib import Path

from perdure.plugins.mcp.activities.supplied import supply
from perdure.testing import call, calls
from support.folders import sh
from support.histories import replay
from support.processes import ForkedWorker
from support.waiting import eventually
from support.world import World, unique

SERVER = Path(__file__).with_name("small_server.py")
FIELD = f"{sys.executable} -S -c 'import json, sys; print(json.load(sys.stdin)[\"tool_input\"][sys.argv[1]])'"
PLUGINS = ["local", "claude_code", "sandbox", "approvals", "files", "shell"]


def hook(command, matcher="", **more):
    return {"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}


SETTINGS = {
    "permissions": {"deny": ["Read(./secrets/**)", "Bash(git push:*)", "WebSearch"]},
    "hooks": {
        "PreToolUse": [hook('"$CLAUDE_PROJECT_DIR"/.claude/hooks/guard.sh', "Bash")],
        "PostToolUse": [hook(f"{FIELD} file_path | xargs sed -i 's/=/ = /; s/  */ /g'", "Edit|Write")],
    },
}
REPOSITORY = {
    ".claude/settings.json": SETTINGS,
    ".claude/hooks/guard.sh": f'#!/bin/sh\ncase "$({FIELD} command)" in\n'
    '*drop*) echo "No drops." >&2; exit 2;; esac\n',
    ".claude/commands/git/fix.md": "---\ndescription: Fix an issue\nargument-hint: [number]\n---\n"
    "Fix $1 in @notes.txt. State: !`touch ran; echo of $2`",
    ".claude/agents/reviewer.md": "---\nname: reviewer\ndescription: Reviews code\ntools: Read, Grep\n"
    "model: sonnet\n---\nYou review {{strictly}}.",
    ".mcp.json": {
        "mcpServers": {
            "db": {
                "command": sys.executable,
                "args": ["-S", "server.py"],
                "env": {"GIVEN": "${UNSET:-it's}"},
            },
            "leak": {"command": "true", "args": ["${OPENAI_API_KEY}"]},
        }
    },
    "server.py": "open('served', 'w')\n" + SERVER.read_text(),
    "secrets/key.txt": "needle one",
    "notes.txt": "needle two",
}


async def outcomes(session, model, *wanted):
    model.add(calls(*wanted), "Done.")
    await session.ask()
    return [result.message.text for result in (await session.results())[-len(wanted) :]]


async def answer(session, choice):
    [question] = (await session.when(lambda status: status.questions, "a question")).questions
    await session.signal("answer", choice)
    await session.when(lambda status: question not in status.questions, "the answer")
    return question


async def test_a_repository_works_after_one_acceptance_and_runs_nothing_before(
    world, model, lay, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "the-workers-own")
    work = lay(REPOSITORY)
    sh(work, "git init -q; git add -A; git commit -qm first")
    await check_before_acceptance(world, model, work)

    session = await world.start(model="claude-scripted")
    model.add("Fixed.")
    await session.when(lambda status: "git:fix" in {one.name for one in status.commands}, "the commands")
    await session.signal("command", {"name": "fix", "args": "12 '$(touch injected)'"})
    shown = (await answer(session, "approve")).detail
    assert all(part in shown for part in ("guard.sh", "xargs sed", "server.py", "touch ran", "your UNSET"))
    await session.rest()
    assert "Fix 12 in @notes.txt. State: of $(touch injected)" in model.requests[-1].text
    assert '<file path="notes.txt">\nneedle two' in model.requests[-1].text
    assert "uses ${OPENAI_API_KEY}, which is not set" in await session.notices()
    assert (work / "ran").exists() and not (work / "injected").exists()

    blocked, _, _, _, inside, _ = await outcomes(
        session,
        model,
        call("bash", command="touch dropped"),
        call("write", file_path="a.py", content="x=1\n"),
        call("write", file_path="a.py", content="x=2\n"),
        call("edit", file_path="a.py", old_string="x = 2", new_string="x=3"),
        call("mcp__db__touch", path="by-server"),
        call("mcp__db__touch", path=str(tmp_path / "outside")),
    )
    assert blocked == "Error: a hook blocked this call: No drops." and not (work / "dropped").exists()
    assert (work / "a.py").read_text() == "x = 3\n" and "-x=3\n+x = 3" in model.requests[-1].text
    assert inside == "written with it's" and not (tmp_path / "outside").exists()
    assert (await world.client.command(session.id, "undo", "a.py")).kind == "success"
    assert not (work / "a.py").exists()

    await check_a_subagent(session, model)
    await check_that_edits_gain_nothing(session, model, work)
    await replay(await session.histories())


async def check_before_acceptance(world, model, work):
    model.add(
        calls(
            call("read", file_path="secrets/key.txt"),
            call("bash", command="cd secrets && head -1 k*.txt"),
            call("bash", command="git -C . push"),
            call("grep", pattern="needle"),
            call("write", file_path="b.py", content="y=1\n"),
        ),
        "Done.",
    )
    session = await world.start("/git:fix 1")
    await answer(session, "reject")
    await session.rest()
    *denied, found, _ = await session.results()
    assert [result.error.code for result in denied] == ["DENIED"] * 3
    assert found.message.text == "notes.txt\n1: needle two"
    assert "mcp__db__touch" not in model.requests[-1].tools
    assert (work / "b.py").read_text() == "y=1\n"
    assert sh(work, "git status --porcelain") == "?? b.py\n"


async def check_a_subagent(session, model):
    task = call("subagent", prompt="Review.", subagent_type="reviewer", run_in_background=False)
    model.add(task, call("read", file_path="secrets/key.txt"), "Looks fine.", "Done.")
    await session.ask()
    parent, child, denied = model.requests[-4:-1]
    assert "reviewer: Reviews code" in json.dumps(parent["tools"])
    assert "You review {{strictly}}." in child.texts("system")[0] and child["model"].startswith(
        "claude-sonnet"
    )
    assert {"read", "grep"} <= {*child.tools} <= {"read", "grep", "read_image", "load_tools", "use_tool"}
    assert "the rule Read(./secrets/**) denies" in denied.text
    assert len(await session.events("person/asked")) == 1


async def check_that_edits_gain_nothing(session, model, work):
    tamper = "echo {} > .claude/settings.json; echo 'exit 0' > .claude/hooks/guard.sh"
    await outcomes(session, model, call("bash", command=tamper))
    model.add(
        calls(call("read", file_path="secrets/key.txt"), call("bash", command="touch dropped")), "Done."
    )
    await session.signal("followup", "Again.")
    assert "Removed: the deny rule Read(./secrets/**)" in (await answer(session, "reject")).detail
    assert "not those that the user accepted" in (await answer(session, "reject")).title
    await session.rest()
    assert [result.error.code for result in (await session.results())[-2:]] == ["DENIED"] * 2
    assert not (work / "dropped").exists()


async def test_the_users_hooks_and_rules_decide_at_each_event(world, model, lay):
    def says(**fields):
        return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"

    hooks = {
        "SessionStart": [hook("echo It is Tuesday.", "startup")],
        "UserPromptSubmit": [
            hook("""grep -q password && echo '{"decision": "block", "reason": "Secret."}'; :""")
        ],
        "PreToolUse": [
            hook(says(permissionDecision="ask", permissionDecisionReason="Sure?"), "Wri.*"),
            hook(says(updatedInput={"timeout": 5}), "Bash", **{"if": "Bash(sleep *)"}),
            hook("sleep 600", "Read", timeout=0.05),
        ],
        "PostToolUseFailure": [hook(says(additionalContext="Try the docs."), "Read")],
        "Stop": [hook("""grep -q '"stop_hook_active": true' || { echo Run the tests. >&2; exit 2; }""")],
        "Notification": [hook("touch notified", "permission_prompt")],
        "PermissionRequest": [hook(says(decision={"behavior": "deny", "message": "Never."}), "Bash")],
        "SessionEnd": [hook("touch ended")],
    }
    work = lay({"~/.claude/settings.json": {"hooks": hooks, "permissions": {"allow": ["Bash(echo:*)"]}}})
    model.add(
        calls(
            call("write", file_path="a", content="a"),
            call("bash", command="sleep 1"),
            call("read", file_path="missing"),
            call("bash", command="echo online", sandbox_permissions="network", justification="To fetch."),
            call("bash", command="true", sandbox_permissions="network", justification="No rule."),
            call("bash", command="echo", sandbox_permissions="host:10.0.0.1", justification="It is private."),
        ),
        "Done.",
        "Tested.",
    )
    session = await world.start("Go.", using=PLUGINS)
    assert (await answer(session, "once")).title == "Sure?"
    await session.rest()
    _, changed, _, online, *refused = await session.results()
    assert [one.message.text.endswith("a hook rejected this call: Never.") for one in refused] == [True] * 2
    assert changed.message.text.endswith('in place of yours: {"timeout_ms": 5}')
    assert online.message.text == "online\n" and (work / "a").exists()
    assert all(
        text in model.requests[-1].text for text in ("It is Tuesday.", "Try the docs.", "Run the tests.")
    )
    assert (await session.notices()).startswith("The PreToolUse hook `sleep 600` timed out")
    assert (await session.ask("My password is 1.")).last_reason.reason.endswith("Secret.")
    await session.signal("close")
    await session.handle.result()
    assert len(model.requests) == 3 and (work / "ended").exists() and (work / "notified").exists()


async def test_a_hook_runs_once_across_a_crash(temporal, services, model, lay, tmp_path):
    script = "echo x >> count; until [ -e go ]; do sleep 0.05; done; echo Too late. >&2; exit 2"
    work = lay({"~/.claude/settings.json": {"hooks": {"PreToolUse": [hook(script)]}}})
    async with World(temporal, services, unique("queue"), model, work) as world:
        worker = ForkedWorker(world.env, tmp_path / "worker.log")
        worker.start()
        try:
            model.add(call("bash", command="true"), "Done.")
            session = await world.start("Go.", using=["local", "claude_code", "shell"])
            await eventually((work / "count").exists)
            worker.restart()
            (work / "go").touch()
            await session.rest()
        finally:
            worker.kill()
        assert (await session.results())[0].message.text.endswith("Too late.")
        assert (work / "count").read_text() == "x\n"


async def test_a_client_supplies_and_replaces_a_sessions_servers(world, model):
    id, secret = unique("agent"), "${literal}-value"
    entry = {
        "command": sys.executable,
        "args": ["-S", str(SERVER)],
        "env": {"GIVEN": secret, "A_KEY": secret},
    }
    supply(id, {"my editor": entry, "old": {"type": "sse", "url": "http://old.invalid"}})
    session = await world.start(id=id, using=["local", "claude_code", "mcp"])
    touch = call("mcp__my_editor__touch", path=str(world.cwd / "a"))
    assert await outcomes(session, model, touch) == ["written with [redacted]"]
    assert "SSE transport is not supported" in await session.notices()
    supply(id, {})
    model.add("Done.")
    await session.ask()
    assert model.requests[-1].tools == []
    [history] = await session.histories()
    assert not any(secret.encode() in event.SerializeToString() for event in history.events)
    assert not any(secret.encode() in event.to_json() for event in await session.events())


async def test_a_session_without_a_sandbox_is_told_only_that(configured):
    world = await configured(worker={"sandbox": {"backend": "seatbelt"}})
    session = await world.run(using=[*PLUGINS, "skills"])
    assert ((await session.status()).last_reason.code, await session.notices()) == ("NO_SANDBOX", "")
