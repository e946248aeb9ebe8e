import socket
import subprocess
import sys

import psutil
import pytest

from perdure.plugin import SessionFolder
from perdure.plugins.budget.records import Spending
from perdure.testing import call, calls
from support.waiting import eventually

WAITING = ["local", "shell", "jobs", "waiting"]
CONFINED = ["local", "sandbox", "approvals", "shell", "jobs", "waiting"]
DAYS = 3 * 86_400


def wait(timeout_seconds=DAYS, **condition):
    return call("wait_for", timeout_seconds=timeout_seconds, **condition)


def job(command):
    return call("bash", command=command, run_in_background=True)


def until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def results(model):
    return model.requests[-1].texts("tool")


async def tried(world, count):
    path = world.cwd / "tries"
    await eventually(lambda: path.exists() and len(path.read_text().split()) >= count, f"try {count}")
    return path.read_text().split()


async def watching_a_file(session):
    key = (await session.events("wait/start"))[-1].body.key
    await eventually(lambda: (SessionFolder.of(session.id).recall("watched-file") or "").startswith(key))


async def test_a_command_is_repeated_through_a_worker_kill_with_no_request_and_no_history(mortal, model):
    model.add(wait(command="echo $PPID >> tries; cat ready", every_seconds=1), "Done.")
    session = await mortal.start("Go.", using=["budget", *WAITING], timeout=600)
    await tried(mortal, 2)
    assert (await session.status()).plugins["waiting"]["for"].endswith("cat ready` to succeed")
    length = len((await session.handle.fetch_history()).events)
    mortal.worker.kill()
    await tried(mortal, 4)
    mortal.worker.start()

    async def taken_over():
        (activity,) = (await session.handle.describe()).raw_description.pending_activities
        return activity.attempt > 1 and activity.last_heartbeat_time.seconds

    await eventually(taken_over, "another attempt")
    loops = await tried(mortal, len(await tried(mortal, 4)) + 1)
    assert (len((await session.handle.fetch_history()).events), model.count) == (length, 1)
    assert len(set(loops)) == 1
    (mortal.cwd / "new").write_text("all green")
    (mortal.cwd / "new").rename(mortal.cwd / "ready")
    await session.rest()
    assert results(model) == ["It succeeded.\nall green"]

    clock, worked = Spending(), {}
    for event in await session.events():
        clock.apply(event)
        worked[event.type] = clock.worked_ms
    assert worked["wait/end"] == worked["wait/start"] < worked["turn/end"]


async def test_a_wait_outlives_its_loop_and_its_run_and_a_cancel_stops_the_loop(world, model):
    model.add(wait(command="echo $PPID >> tries; false"))
    session = await world.start("Go.", using=WAITING, history={"idle_seconds": 1})
    first = psutil.Process(int((await tried(world, 1))[0]))
    first.suspend()
    first.parent().kill()  # With its supervisor, as when the machine goes down.
    first.kill()

    def next_loop():
        """A try that the kill orphaned names some other parent, once."""
        pids = (world.cwd / "tries").read_text().split()
        return pids[-1] != str(first.pid) and pids.count(pids[-1]) > 1 and pids[-1]

    second = await eventually(next_loop)

    async def continued():
        return len(await session.histories()) > 1

    await eventually(continued, "a new run")
    await session.signal("cancel")
    await session.rest()
    assert (await session.endings(), (await session.results())[0].error.code) == (["aborted"], "ABORTED")
    assert await session.types("wait/start", "wait/end") == ["wait/start", "wait/end"]
    assert not psutil.pid_exists(int(second))


async def test_each_wait_for_a_job_takes_a_new_line_and_its_end_is_no_match(world, model):
    (world.cwd / ".env").write_text("API_TOKEN=hunter2hunter2hunter2\n")
    script = f"printf 'caf\\303'; touch began; {until('a')}; printf '\\251 ready\\r\\n'; {until('b')}; "
    model.add(
        job(script + f"echo ready $(cut -d= -f2 .env); {until('c')}; exit 3"),
        wait(job_id="job-1", pattern="é ready$"),
        wait(job_id="job-1", pattern="ready .+"),
        calls(wait(job_id="job-1", pattern="ready"), wait(job_id="job-1")),
        "Done.",
    )
    session = await world.start("Go.", using=WAITING)
    await eventually((world.cwd / "began").exists)
    for count, name in enumerate("abc", 1):
        await session.until("wait/start", count)
        (world.cwd / name).touch()
    await session.rest()
    _, first, second, third, fourth = results(model)
    assert first == "job-1 printed: café ready\nIts new output:\ncafé ready"
    assert second.startswith("job-1 printed: ready [masked") and "café" not in second
    assert "hunter2" not in str(await session.events())
    assert third == "Error: job-1 ended with the exit code 3, and printed no such line."
    assert fourth == "job-1 ended with the exit code 3."


async def test_a_file_is_watched_and_what_the_user_changes_meanwhile_is_not_the_agents(world, model):
    path = world.cwd / "notes é.txt"
    model.add(*[wait(file_path=path.name)] * 3, "Done.")
    session = await world.start("Go.", using=["local", "checkpoints", "waiting"])

    def save(text):
        (world.cwd / "draft").write_text(text)
        (world.cwd / "draft").rename(path)

    for count, change in enumerate([lambda: save("one"), lambda: save("two"), path.unlink], 1):
        await session.until("wait/start", count)
        await watching_a_file(session)
        (world.cwd / "mine").write_text(str(count))
        change()
    await session.rest()
    assert results(model) == [f"notes é.txt was {change}." for change in ("created", "changed", "removed")]
    assert await world.client.diff(session.id) == b""


async def test_a_port_is_looked_for_in_the_sessions_network_and_a_command_is_confined(world, model, home):
    with socket.create_server(("127.0.0.1", 0)) as outside:
        port = outside.getsockname()[1]
        model.add(wait(1, port=port))
        model.add(lambda _: outside.close() or job(f"{sys.executable} -m http.server -b 127.0.0.1 {port}"))
        model.add(wait(port=port), wait(command=f"! touch {home}/escaped"), "Done.")
        session = await world.run(using=CONFINED)
    closed, _, opened, confined = results(model)
    assert closed == f"Error: gave up after 1 s of waiting for port {port} to open.\nIt is still closed."
    assert opened == f"Port {port} is open."
    assert confined.startswith("It succeeded.\ntouch:") and not (home / "escaped").exists()
    await session.signal("close")
    await session.handle.result()


async def test_a_granted_port_is_open_only_once_the_machine_listens_and_needs_no_write_access(world, model):
    with socket.socket() as outside:
        outside.bind(("127.0.0.1", 0))
        port = outside.getsockname()[1]
        model.add(wait(1, port=port), lambda _: outside.listen() or wait(port=port), "Done.")
        await world.run(
            using=CONFINED, allow_hosts=[f"localhost:{port}"], permission="read-only", approvals="never"
        )
    closed, opened = results(model)
    assert "It is still closed." in closed and opened == f"Port {port} is open."


async def test_a_guarded_git_file_is_taken_back_from_a_command_and_left_to_the_user(world, model):
    subprocess.run(["git", "init", "-q"], cwd=world.cwd, check=True)
    guarded = world.cwd / ".git/commondir"
    model.add(wait(command=f"echo . > {guarded}"), wait(file_path="go"), "Done.")
    session = await world.start("Go.", using=CONFINED)
    await session.until("wait/start", 2)
    await watching_a_file(session)
    assert "taken back" in results(model)[0] and not guarded.exists()
    guarded.write_text(".\n")
    (world.cwd / "go").touch()
    await session.rest()
    assert results(model)[1] == "go was created." and guarded.exists()


async def test_a_message_ends_the_wait_and_the_model_learns_how_things_stand(world, model):
    """A followup becomes a message for the next step, as a steer is from the start."""
    model.add(wait(command="echo . >> tries; echo 3 checks pending; exit 8"), "Heard.")
    entry = {"plugin": "waiting", "config": {"followup_seconds": 0.1}}
    session = await world.start("Go.", using=["local", entry])
    await tried(world, 2)
    await session.signal("followup", "Any news?")
    assert (await session.rest()).last_answer == "Heard."
    assert model.requests[1].texts("user")[-1] == "Any news?"
    assert results(model)[0].startswith("Error: a message for you ended the wait early.")
    assert results(model)[0].endswith("The last try had the exit code 8.\n3 checks pending")


async def test_a_command_is_not_repeated_with_a_permission_that_was_taken_back(world, model):
    model.add(wait(command="echo . >> tries; false"), wait(command="! echo . >> tries"), "Done.")
    session = await world.start("Go.", using=CONFINED)
    await tried(world, 1)
    await world.client.command(session.id, "allow-host", "packages.example.com")
    await tried(world, len(await tried(world, 1)) + 1)
    assert await session.events("wait/end") == []
    await world.client.command(session.id, "permission", "read-only")
    await session.rest()
    ended, again = results(model)
    assert ended.startswith("Error: the session's permissions were narrowed") and "It succeeded." in again


@pytest.mark.parametrize("background", [False, True], ids=["foreground", "background"])
async def test_a_parents_clock_stands_while_its_subagent_waits(world, model, background):
    def reply(request):
        if request.texts("tool"):
            return "Done."
        delegate = call("subagent", prompt="Watch.", run_in_background=background)
        return wait(command="test -e go") if "Watch." in request.texts("user")[0] else delegate

    async def clock():
        folded = Spending()
        for event in await session.events():
            folded.apply(event)
        return folded

    async def stands():
        return await session.events("subagent/paused") and not (await clock()).working

    model.add(*[reply] * 5)
    session = await world.start("Go.", using=["local", "budget", "subagents", "waiting"], timeout=600)
    await eventually(stands, "the parent's clock to stand")
    before = (await clock()).worked_ms
    (world.cwd / "go").touch()
    await session.until("subagent/heard")
    await session.rest()
    assert [event.body.paused for event in await session.events("subagent/paused")] == [True, False]
    assert (await clock()).worked_ms > before and not (await clock()).awaiting


async def test_a_wait_that_could_never_end_well_is_refused_at_once(world, model, monkeypatch):
    monkeypatch.setitem(world.services.settings.worker, "approvals", {"deny": ["touch denied"]})
    wrong = {
        "only one of": wait(port=80, command="true"),
        "pattern needs a job_id": wait(file_path="log", pattern="done"),
        "less than or equal to 2592000": wait(10**9),
        "no job 'job-7'": wait(job_id="job-7"),
        "not a valid regex": wait(job_id="job-1", pattern="("),
        "rules deny `touch denied`": wait(command="true && touch denied"),
        "syntax error": wait(command="fi"),
        "no-such-program: command not found": wait(command="no-such-program"),
    }
    model.add(job("true"), call("job_output", job_id="job-1", wait=True), calls(*wrong.values()), "Done.")
    await world.run(using=CONFINED)
    for expected, text in zip(wrong, results(model)[2:], strict=True):
        assert text.startswith("Error: ") and expected in text


async def test_a_program_can_sleep_and_wait_across_runs(world, model):
    code = "print(await wait_for(2))\nreturn await wait_for(60, command='echo there')"
    model.add(call("run_code", code=code), "Done.")
    session = await world.run(using=[*WAITING, "code"], history={"events": 20})
    assert "Slept for 2 s." in results(model)[0] and "there" in results(model)[0]
    assert len(await session.events("wait/start")) == 2 and len(await session.histories()) > 1
