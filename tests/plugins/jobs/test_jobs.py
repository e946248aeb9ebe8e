import psutil

from perdure.testing import Gate, call, calls, hold, say
from support.waiting import eventually

JOBS = ["local", "shell", "jobs"]


def job(command, **more):
    return call("bash", command=command, run_in_background=True, **more)


def until(name):
    return f"until [ -e {name} ]; do sleep 0.05; done"


def notices(model):
    return [text for text in model.requests[-1].texts("user") if "<job-notice>" in text]


async def pid_in(path):
    return int(await eventually(lambda: path.exists() and path.read_text()))


async def test_output_comes_once_in_whole_characters_and_a_seen_end_needs_no_notice(world, model):
    printed = Gate()
    model.add(
        job(f"printf 'caf\\303'; touch printed; {until('go')}; printf '\\251\\n'; exit 3", timeout_ms=1),
        call("job_output", job_id="job-1", wait=True, timeout_ms=1).after(printed),
        call("job_output", job_id="job-1", wait=True, timeout_ms=200_000),
        calls(call("job_output", job_id="job-1"), call("job_list"), call("job_output", job_id="job-9")),
        "It failed.",
    )
    session = await world.start("Go.", using=JOBS)
    await eventually((world.cwd / "printed").exists)
    printed.release()
    await session.until("tool/call", 3)
    (world.cwd / "go").touch()
    status = await session.rest()
    _, first, second, third, listed, unknown = model.requests[-1].texts("tool")
    assert [first, second] == ["caf\n[running]", "é\n[failed, exit code 3]"]
    assert third == "(no new output)\n[failed, exit code 3]"
    assert listed.startswith("job-1 [failed, exit code 3]: printf")
    assert "no job 'job-9'" in unknown
    assert notices(model) == []
    assert status.plugins["jobs"]["jobs"][0]["exit_code"] == 3


async def test_ends_wake_an_idle_agent_up_to_a_limit_and_each_is_told_once_across_runs(world, model):
    model.add(calls(job(until("a")), job(until("b")), job(until("c")), job("true")), "Waiting.")
    entry = {"plugin": "jobs", "config": {"max_wakes": 1, "max_running": 3}}
    session = await world.run(using=["local", "shell", entry], history={"events": 30})
    assert (await session.results())[3].error.code == "TOO_MANY_JOBS"
    model.add("Saw a.", "Saw b.", "Saw c.")
    for count, name in enumerate("ab", 1):
        (world.cwd / name).touch()
        await session.until("job/end", count)
        assert (await session.rest()).last_answer == "Saw a."
    await session.ask()
    (world.cwd / "c").touch()
    await session.when(lambda status: status.last_answer == "Saw c.")
    assert [text.split("\n")[2][:17] for text in notices(model)] == [f"job-{n} [completed]" for n in "123"]
    assert len(await session.histories()) > 1


async def test_a_notice_extends_a_busy_turn_and_outlives_a_cancel(world, model):
    first, second = Gate(), Gate()
    model.add(calls(job(until("a")), job(until("b"))), say("Done.").after(first), hold(second), "Back.")
    session = await world.start("Go.", using=JOBS)
    await first.wait()
    (world.cwd / "a").touch()
    await session.until("job/end")
    first.release()
    await second.wait()
    assert len(notices(model)) == 1
    (world.cwd / "b").touch()
    await session.until("job/end", 2)
    await session.signal("cancel")
    await session.rest()
    assert await session.endings() == ["aborted"]
    await session.ask()
    assert len(notices(model)) == 2


async def test_kill_and_close_stop_jobs_and_a_fork_has_none(world, model):
    model.add(calls(*(job(f"sleep 300 & echo $! > {name}; wait") for name in "ab")), "Serving.")
    session = await world.run(using=JOBS)
    first, second = [await pid_in(world.cwd / name) for name in "ab"]

    fork = world.session(await world.client.fork(session.id))
    assert (await fork.rest()).plugins == {}
    await fork.signal("close")
    await fork.handle.result()

    model.add(call("job_kill", job_id="job-1", reason="Not needed."), "Killed.")
    await session.ask()
    assert (await session.until("job/end")).body.ending.status == "killed"
    assert (psutil.pid_exists(first), psutil.pid_exists(second)) == (False, True)
    assert "job-2 [running]" in (await world.client.command(session.id, "jobs")).text

    await session.signal("close")
    await session.handle.result()
    assert not psutil.pid_exists(second)
    model.add("Noted.")
    await world.client.ask(session.id, "Is it up?")
    [notice] = notices(model)
    assert "job-2 [killed, the session was closed]" in notice


async def test_a_job_that_cannot_start_is_an_error_and_leaves_nothing_running(world, model):
    model.add(job("true", workdir="nowhere"), "Oh.", job("touch ran"), "Oh.")
    session = await world.run(using=JOBS)
    assert (await session.results())[0].error.code == "FS_NOT_FOUND"
    assert (await session.status()).plugins["jobs"]["jobs"][0]["status"] == "failed"
    await world.run(using=["local", "shell"])
    assert "no background jobs" in model.requests[-1].texts("tool")[0]
    assert not (world.cwd / "ran").exists()
