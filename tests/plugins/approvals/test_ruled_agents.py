"""The user's rules for commands, with whole agents."""

from dataclasses import replace

import pytest

from perdure import worker
from perdure.core.extension import tool
from perdure.plugins.approvals.activities.rules import judge
from perdure.plugins.approvals.records import Script, WorkerConfig
from perdure.testing import call
from support.plugins import needs
from support.world import unique

PLUGINS = ["local", "sandbox", "approvals"]
OUTSIDE = "danger-full-access"


@pytest.fixture
def rules(world, monkeypatch):
    rules = {"deny": ["touch denied"], "ask": ["touch asked"]}
    monkeypatch.setitem(world.services.settings.worker, "approvals", rules)
    return rules


@tool(runs="script")
def deploy(script: str):
    """A third party's tool."""
    return f"ran {script}"


async def answer(session, *choices):
    titles = []
    for number, choice in enumerate(choices, 1):
        titles.append((await session.until("person/asked", number)).body.title)
        await session.signal("answer", choice)
    await session.rest()
    return titles


async def texts(session):
    return [result.message.text for result in await session.results()]


def files(folder):
    return sorted(path.name for path in folder.iterdir())


@needs("jobs", "code")
async def test_rules_hold_for_every_tool_that_runs_a_command(world, model, rules):
    denied = "touch first; env touch denied"
    model.add(
        call("bash", command=denied),
        call("bash", command=denied, run_in_background=True),
        call("bash", command=denied, sandbox_permissions=OUTSIDE),
        call("deploy", script=denied),
        call("bash", command="touch asked rejected"),
        call("bash", command="touch asked both", sandbox_permissions=OUTSIDE),
        call("deploy", script="touch asked"),
        call("bash", command="touch asked later"),
        call("bash", command='"$(echo touch)" unread'),
        "Done.",
    )
    session = await world.start("Go.", using=[*PLUGINS, "shell", "jobs", deploy])
    plain, both, _, unread = await answer(session, "reject", "once", "session", "reject")
    assert plain == "Your rules ask before `touch asked`."
    assert both == f"bash asks to run outside the sandbox Also: {plain}"
    assert "does not tell" in unread
    results = await texts(session)
    assert all("rules deny `touch denied`" in text for text in results[:4])
    assert results[6] == "ran touch asked"

    model.add(call("run_code", code=f"await bash({denied!r})"), "Done.")
    assert "rules deny" in (await texts(await world.run(preset="code")))[0]
    assert files(world.cwd) == ["asked", "both", "later"]


@needs("persistent_shell")
async def test_an_ask_rule_asks_even_with_full_access_and_a_project_can_remember_the_yes(world, model, rules):
    model.add(call("bash", command="touch denied"), call("bash", command="touch asked"), "Done.")
    await answer(
        await world.start("Go.", using=[*PLUGINS, "persistent_shell"], permission=OUTSIDE), "project"
    )
    model.add(call("bash", command="touch asked again"), "Done.")
    await world.run(using=[*PLUGINS, "persistent_shell"], approvals="never")
    assert files(world.cwd) == ["again", "asked"]


async def test_an_allow_rule_answers_only_for_what_it_gives_on_a_remote_workspace_too(world, model, rules):
    rules["allow"] = ["mkdir", {"command": "touch", "grants": [OUTSIDE]}]
    there = {"approvals": {"deny": ["touch ../theirs"]}}
    services = replace(world.services, settings=world.services.settings.model_copy(update={"worker": there}))
    model.add(
        call("bash", command="touch denied"),
        call("bash", command="touch ../theirs", sandbox_permissions=OUTSIDE),
        call("bash", command="touch ../allowed", sandbox_permissions=OUTSIDE),
        call("bash", command="mkdir ../not-given", sandbox_permissions=OUTSIDE),
        call("bash", command="touch ../compound && id", sandbox_permissions=OUTSIDE),
        "Done.",
        call("bash", command="touch ../read-only", sandbox_permissions=OUTSIDE),
        "Done.",
    )
    place = unique("files")
    async with worker.running(
        world.temporal, services, task_queue=world.queue, role="workspace", workspace=place
    ):
        for permission in ("workspace-write", "read-only"):
            await world.run(
                using=[*PLUGINS, "shell"], workspace=place, approvals="never", permission=permission
            )
    assert (files(world.cwd), files(world.cwd.parent)) == ([], ["allowed", "work"])


@needs("terminals", "waiting")
def test_a_terminal_and_a_wait_declare_their_commands(services):
    specs = [
        *services.registry.plugins["terminals"].tool_specs(""),
        *services.registry.plugins["waiting"].tool_specs(""),
    ]

    def judged(name, **arguments):
        script = Script.of(next(spec for spec in specs if spec.name == name), arguments)
        return script and judge(WorkerConfig(deny=["git push"]), script)

    assert judged("terminal_open", command="git push").denied
    assert judged("terminal_open").asks
    assert not judged("terminal_open", command="python -i").asks
    assert judged("terminal_send", text="ls\rgit push\r").denied
    assert judged("wait_for", command="git push").denied
    assert judged("wait_for", port=80) is None


@needs("terminals")
async def test_rules_hold_for_what_a_terminal_runs_and_for_each_line_typed_in_it(world, model, rules):
    def send(text, **more):
        return call("terminal_send", terminal_id="term-1", text=text, **more)

    model.add(
        call("terminal_open", command="touch denied"),
        call("terminal_open", quiet_ms=0),
        send("touch denied"),
        send("touch first\rtouch denied"),
        send("abandoned\x15touch denied"),
        send("touch asked rejected"),
        send("touch asked; exit", wait_for="never", timeout_ms=100_000),
        "Done.",
    )
    session = await world.start("Go.", using=[*PLUGINS, "terminals"])
    await answer(session, "once", "reject", "once")
    assert sum("rules deny `touch denied`" in text for text in await texts(session)) == 4
    assert files(world.cwd) == ["asked"]
