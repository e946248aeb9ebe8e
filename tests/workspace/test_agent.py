"""The tools as an agent uses them, on a real Temporal server."""

import psutil

from perdure.testing import call, calls, say
from support.waiting import eventually

TOOLS = ["local", "spill", "files", "search", "shell"]


async def pid_in(path):
    return int(await eventually(lambda: path.exists() and path.read_text()))


async def test_two_edits_of_one_file_in_one_reply_both_last(world, model):
    model.add(
        call("bash", command="seq 1 100 > f"),
        calls(call("read", file_path="f"), call("grep", pattern="^50$"), call("glob", pattern="f")),
        calls(*(call("edit", file_path="f", old_string=n, new_string=f"<{n}>") for n in ("50", "75"))),
        say("Done."),
    )
    results = await (await world.run(using=TOOLS)).results()
    assert [result.error for result in results] == [None] * 6
    assert [result.message.text for result in results[2:4]] == ["f\n50: 50", "f"]
    assert [line for line in (world.cwd / "f").read_text().split() if "<" in line] == ["<50>", "<75>"]


async def test_a_cancel_stops_the_running_command_and_starts_no_other(world, model):
    model.add(calls(call("bash", command="echo $$ > pid; sleep 300"), call("bash", command="touch late")))
    session = await world.start("Go.", using=TOOLS)
    pid = await pid_in(world.cwd / "pid")
    await session.signal("cancel")
    await session.rest()
    assert [result.error.code for result in await session.results()] == ["ABORTED", "ABORTED_BEFORE_DISPATCH"]
    assert not psutil.pid_exists(pid) and not (world.cwd / "late").exists()


async def test_the_model_gets_the_real_result_of_a_command_whose_worker_was_killed(mortal, model):
    script = "echo x >> count; echo $$ > pid; until [ -e go ]; do sleep 0.05; done; echo real; exit 7"
    model.add(call("bash", command=script, timeout_ms=200_000), say("Done."))
    session = await mortal.start("Go.", using=TOOLS)
    await pid_in(mortal.cwd / "pid")
    mortal.worker.restart()
    (mortal.cwd / "go").touch()
    await session.rest()
    assert model.requests[-1].texts("tool") == ["real\n[exit code: 7]"]
    assert (mortal.cwd / "count").read_text() == "x\n"
