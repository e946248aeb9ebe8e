"""A command that reaches for a host waits while a person is asked. The hosts are this file's own servers."""

import psutil

from perdure.activities.workspace.folders import SessionFolder
from perdure.plugins.sandbox.activities.network import Network
from perdure.testing import call
from support.plugins import needs
from support.waiting import eventually

PLUGINS = ["local", "sandbox", "approvals", "shell"]


def bash(command, **more):
    return call("bash", command=command, **more)


async def question(session, number=1):
    return (await session.until("person/asked", number)).body


async def texts(session):
    return [result.message.text for result in await session.results()]


def clients_of(site):
    lines = ((process, process.info["cmdline"] or [""]) for process in psutil.process_iter(["cmdline"]))
    return [process for process, line in lines if line[0] == "curl" and site.url in line]


async def test_a_command_waits_for_its_host_through_a_worker_kill_and_a_no(mortal, model, sites):
    mirror, tracker = sites("127.0.0.2"), sites("127.0.0.3")
    script = f"echo ran >>count; curl -sS {mirror.url}; curl -sf {tracker.url}; echo ' and on'"
    model.add(bash(script), *[bash(f"curl -sS {mirror.url}")] * 2, "Done.")
    session = await mortal.start("Go.", using=PLUGINS)
    assert f"asks to reach {mirror.host}" in (await question(session)).title
    (curl,) = clients_of(mirror)
    await eventually(lambda: curl.status() == "stopped", "the command to stand still")
    mortal.worker.kill()
    await session.signal("answer", "once")
    assert mirror.connections == 0
    mortal.worker.start()
    assert tracker.host in (await question(session, 2)).title
    await session.signal("answer", {"choice": "reject", "text": "No tracking."})
    assert mirror.host in (await question(session, 3)).title
    await session.signal("answer", "session")
    await session.rest()

    first, *rest = await texts(session)
    assert all(part in first for part in ("hello from the site", " and on", "No tracking."))
    assert f"the user did not allow {tracker.host}" in first
    assert rest == ["hello from the site"] * 2
    assert (mortal.cwd / "count").read_text() == "ran\n"
    assert (mirror.connections, tracker.connections) == (3, 0)


async def test_a_program_that_asks_does_not_wait_for_a_host(world, model, sites):
    site = sites("127.0.0.2")
    model.add(bash(f"curl -sS {site.url}"), "Done.")
    session = await world.start(using=PLUGINS)
    assert (await world.client.ask(session.id, "Go.")).answer == "Done."
    assert "nobody is there to ask" in (await texts(session))[0] and site.connections == 0


async def test_a_cancel_ends_a_command_that_waits_for_a_host(world, model, sites):
    site = sites("127.0.0.2")
    model.add(bash(f"echo begun; curl -sS {site.url}"))
    session = await world.start("Go.", using=PLUGINS)
    await question(session)
    assert clients_of(site)
    await session.signal("cancel")
    assert (await session.rest()).questions == ()
    assert (clients_of(site), site.connections) == ([], 0)
    assert "begun" in (await texts(session))[0]


@needs("persistent_shell")
async def test_a_shells_next_command_gets_nothing_that_was_allowed_once(world, model, sites):
    site = sites("127.0.0.2")
    model.add(*[bash(f"curl -sS {site.url}")] * 2, "Done.")
    session = await world.start("Go.", using=[*PLUGINS[:-1], "persistent_shell"])
    for number, choice in enumerate(("once", "reject"), 1):
        await question(session, number)
        await session.signal("answer", choice)
    await session.rest()
    assert site.connections == 1
    await session.signal("close")
    await session.handle.result()


async def test_nobody_is_asked_under_never_for_perdure_or_above_the_ceiling(world, model, sites, monkeypatch):
    site, temporal = sites("127.0.0.2"), world.env["TEMPORAL_ADDRESS"]
    model.add(*[bash(f"curl -s {site.url}; curl -s --noproxy '' http://{temporal}"), "Done."] * 2)
    never = await world.run(using=PLUGINS, approvals="never")
    monkeypatch.setitem(world.services.settings.worker, "sandbox", {"allow_hosts": ["other.test", temporal]})
    capped = await world.run(using=PLUGINS)
    for session, why in (
        (never, "local to this machine"),
        (capped, "not among the hosts that this worker's"),
    ):
        (text,) = await texts(session)
        assert f"{site.host} is {why}" in text
        assert "Perdure's own services" in text
        assert await session.types("person/asked") == []
    assert site.connections == 0


@needs("terminals")
async def test_what_a_terminal_reaches_for_between_calls_is_asked_for_by_the_next(world, model, sites):
    site = sites("127.0.0.2")
    script = f"echo ready; until [ -e go ]; do sleep 0.02; done; curl -sS {site.url}; exec cat"
    read = call("terminal_read", terminal_id="term-1", wait_for="hello from", timeout_ms=100_000)
    model.add(
        call("terminal_open", command=script, wait_for="ready", timeout_ms=100_000), "Open.", read, "Done."
    )
    session = await world.run(using=[*PLUGINS, "terminals"])
    (world.cwd / "go").touch()
    commands = Network.of(SessionFolder.of(session.id)).folder / "commands"
    await eventually(lambda: list(commands.glob("*/wants")), "the wish for the host")
    await session.signal("followup", "Look.")
    assert site.host in (await question(session)).title
    await session.signal("answer", "once")
    await session.rest()
    assert "hello from the site" in (await texts(session))[1]
    await session.signal("close")
    await session.handle.result()


@needs("jobs")
async def test_a_job_asks_for_each_host_while_the_agent_waits_for_it(world, model, sites):
    index, files, tracker = (sites(f"127.0.0.{number}") for number in (2, 3, 4))
    script = "; ".join(f"curl -sf {site.url}" for site in (index, files, tracker, index))
    wait = call("job_output", job_id="job-1", wait=True, timeout_ms=100_000)
    model.add(bash(script, run_in_background=True), wait, "Done.")
    session = await world.start("Go.", using=[*PLUGINS, "jobs"])
    for number, (site, choice) in enumerate(((index, "once"), (files, "once"), (tracker, "reject")), 1):
        assert f"job-1 asks to reach {site.host}" in (await question(session, number)).title
        await session.signal("answer", choice)
    await session.rest()
    assert f"the user did not allow {tracker.host}" in (await texts(session))[1]
    assert (index.connections, files.connections, tracker.connections) == (2, 1, 0)
