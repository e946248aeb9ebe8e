"""Approvals, the probe and notifications, with whole agents."""

import sys

import pytest
from temporalio.client import Client

from perdure.core.errors import SetupError
from perdure.core.extension import tool
from perdure.core.fold import Fold
from perdure.plugins.plan.records import PlanMode
from perdure.plugins.sandbox.activities import backends
from perdure.plugins.sandbox.records import inherited
from perdure.testing import call
from support.plugins import needs
from support.processes import ForkedWorker, Server
from support.waiting import eventually
from support.world import World, unique

PLUGINS = ["local", "sandbox", "approvals", "files", "shell"]
OUTSIDE = "danger-full-access"


def bash(command, grant=None):
    more = {"sandbox_permissions": grant, "justification": "It must."} if grant else {}
    return call("bash", command=command, **more)


async def question(session, number=1):
    return (await session.until("person/asked", number)).body


async def texts(session):
    return [result.message.text for result in await session.results()]


async def outcomes(session):
    return [event.body.outcome for event in await session.events("approval/decided")]


@tool
def deploy():
    """A third party's tool."""
    return "deployed"


async def test_a_denial_says_how_to_ask_and_each_answer_has_its_effect(world, model):
    write = {"file_path": "../note", "content": "x"}
    exact = "echo  once >>../count\n# \x1b[2K"
    model.add(
        call("write", **write),
        bash("echo x >../count"),
        call("write", **write, sandbox_permissions=OUTSIDE),
        bash(exact, OUTSIDE),
        bash("echo session >>../count", OUTSIDE),
        bash("echo granted >>../count", OUTSIDE),
        bash("echo unasked >>../count"),
        bash("true", "everything"),
        "Done.",
    )
    session = await world.start("Go.")
    first = await question(session)
    assert (first.kind, first.choices) == ("approval", ("once", "session", "reject"))
    assert "../note" in first.detail
    await session.signal("answer", {"choice": "reject", "text": "Not there."})
    second = await question(session, 2)
    assert (second.title, second.detail) == ("bash asks to run outside the sandbox: It must.", exact)
    await session.signal("answer", "once")
    await question(session, 3)
    await session.signal("answer", "session")
    status = await session.rest()

    denied, failed, rejected, *_, unasked, unknown = await texts(session)
    assert all(f'="folder:{world.cwd.parent}"' in text for text in (denied, failed, unasked))
    assert "Not there." in rejected
    assert "must be one of" in unknown
    assert (world.cwd.parent / "count").read_text() == "once\nsession\ngranted\n"
    assert not (world.cwd.parent / "note").exists()
    assert await outcomes(session) == ["rejected", "allowed-once", "allowed-session"]
    assert status.plugins["approvals"] == {"grants": [OUTSIDE]}
    assert "Sandbox: workspace-write" in model.requests[0].text

    await session.signal("command", {"name": "permission", "args": "Read-Only"})
    done = (await session.until("command/done")).body
    assert done.text == "Permission: read-only. Network: off. Granted: nothing."


async def test_the_network_is_asked_for_once_and_a_subagent_gets_no_more(world, model):
    proxied = 'echo "proxy=${https_proxy:+on}"'
    model.add(
        bash("echo 'Temporary failure in name resolution'; exit 1"),
        bash(proxied, "network"),
        bash(proxied, "network"),
        bash(proxied),
        "Done.",
    )
    session = await world.start("Go.", using=[*PLUGINS, "plan"])
    await question(session)
    await session.signal("answer", "session")
    await session.rest()
    hint, *rest = await texts(session)
    assert 'sandbox_permissions="network"' in hint
    had = "proxy=on\n\n[Sandbox: you already had network, so asking for it changed nothing.]"
    assert rest == ["proxy=on\n", had, "proxy=on\n"]

    fold = Fold(world.services.registry)
    for event in await session.events():
        fold.apply(event)
    child = inherited(fold)
    assert (child.permission, child.allow_hosts, child.approvals) == ("workspace-write", ("*",), "never")
    fold.apply(event.of(PlanMode(active=True), event.seq + 1, event.time))
    assert (inherited(fold).permission, inherited(fold).allow_hosts) == ("read-only", ())

    fork = await world.start(fork={"session": session.id})
    assert "approvals" not in (await fork.rest()).plugins


async def test_plan_mode_is_read_only_and_tools_outside_the_sandbox_ask(world, model):
    model.add(bash("echo >a"), bash("echo >a", OUTSIDE), call("deploy"), "Done.", bash("echo >b"), "Done.")
    session = await world.start(using=[*PLUGINS, "plan", deploy], permission=OUTSIDE, approvals="ask")
    await session.signal("command", {"name": "plan"})
    await session.signal("followup", "Plan it.")
    assert "deploy runs outside the sandbox" in (await question(session)).title
    await session.signal("answer", "once")
    await session.rest()
    await session.signal("command", {"name": "plan", "args": "off"})
    await session.ask()
    failed, refused, deployed, _ = await texts(session)
    assert "cannot be asked for" in failed
    assert "plan mode is read-only" in refused
    assert deployed == "deployed"
    assert [path.name for path in world.cwd.iterdir()] == ["b"]


async def test_nobody_is_asked_under_never_or_above_the_ceiling(world, model, monkeypatch):
    model.add(*[bash("echo >../a", OUTSIDE), "Done."] * 2)
    never = await world.run(using=PLUGINS, approvals="never")
    assert "never asks" in (await texts(never))[0]
    assert await never.types("approval/asked", "approval/decided", "person/asked") == [
        "approval/asked",
        "approval/decided",
    ]

    monkeypatch.setitem(world.services.settings.worker, "sandbox", {"permission": "workspace-write"})
    capped = await world.run(preset="standard", permission=OUTSIDE, approvals="ask")
    assert "nobody can approve it" in (await texts(capped))[0]
    assert "at most workspace-write" in (await capped.until("agent/notice")).body.text
    assert not (world.cwd.parent / "a").exists()

    bare = await world.start("Go.", using=["local", "shell"])
    with pytest.raises(Exception) as refusal:
        await bare.handle.result()
    assert "needs the plugin 'sandbox'" in str(refusal.value.__cause__)


@needs("jobs")
async def test_a_background_job_is_confined_too(world, model):
    model.add(call("bash", command="echo >inside; echo >../outside", run_in_background=True), *["Done."] * 2)
    session = await world.run()
    await session.when(lambda status: status.plugins["jobs"]["jobs"][0].get("exit_code") == 1)
    assert (world.cwd / "inside").exists()
    assert not (world.cwd.parent / "outside").exists()


async def test_a_cancel_withdraws_the_request(world, model):
    model.add(bash("echo >../a", OUTSIDE))
    session = await world.start("Go.", using=PLUGINS)
    await question(session)
    await session.signal("cancel")
    assert (await session.rest()).questions == ()
    assert await outcomes(session) == ["cancelled"]


@pytest.mark.skipif(sys.platform == "darwin", reason="Seatbelt stands in for a backend that is missing")
async def test_without_a_sandbox_no_model_is_called_and_the_fix_is_named(world, model, monkeypatch):
    monkeypatch.setitem(world.services.settings.worker, "sandbox", {"backend": "seatbelt"})
    done = await world.cli("run", "--model", "scripted", "--base-url", model.base_url, "Go.")
    assert done.returncode == 3
    assert "no sandbox works" in done.stderr
    assert "--permission danger-full-access" in done.stderr
    assert model.requests == []

    model.add(bash("echo free"), "Done.")
    assert await texts(await world.run(permission=OUTSIDE)) == ["free\n"]


async def test_landlock_takes_over_where_bubblewrap_is_blocked(tmp_path, monkeypatch):
    (tmp_path / "bwrap").write_text(
        "#!/bin/sh\necho bubblewrap 0.11.0\necho 'bwrap: setting up uid map: denied' >&2; exit 1"
    )
    (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(backends, "_working", {})
    assert (await backends.probe()).name == "landlock"
    with pytest.raises(SetupError, match="setting up uid map"):
        await backends.probe("bubblewrap")


async def test_an_approval_outlives_a_kill_of_everything_and_runs_once(server, services, model, tmp_path):
    server = Server(server.command[0], tmp_path)
    await server.start()
    model.add(bash("echo ran >>../count", OUTSIDE), *[bash("true")] * 3, "Done.")
    temporal = await Client.connect(server.address)
    world = World(temporal, services, unique("queue"), model, tmp_path / "work")
    worker = ForkedWorker(world.env, tmp_path / "worker.log")
    try:
        worker.start()
        session = await world.start("Go.", history={"events": 40})
        asked = await question(session)
        runs, strays = len(await session.histories()), 0

        async def continued():
            nonlocal strays
            strays += 1
            await session.signal("answer", {"id": "unknown", "choice": "once"})
            return len(await session.histories()) > runs

        await eventually(continued, "a new run while the question is open")
        worker.kill()
        server.kill()
        await server.start()
        for choice in ("once", "once", "reject"):
            await session.signal("answer", {"id": asked.id, "choice": choice})
        worker.start()
        assert (await session.rest()).last_answer == "Done."
        assert (tmp_path / "count").read_text() == "ran\n"
        assert await outcomes(session) == ["allowed-once"]
        assert len(await session.events("approval/asked")) == len(await session.events("person/asked")) == 1
        assert len(await session.events("agent/signal-rejected")) == strays + 2
        assert len(await session.histories()) > runs + 1
    finally:
        worker.kill()
        server.kill()
