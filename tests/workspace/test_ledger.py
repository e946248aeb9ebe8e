"""Attempts of one call in several processes, which are killed or paused at the worst moments."""

import signal

import psutil
import pytest

from perdure.activities.workspace import ledger
from support.plugins import installed
from support.waiting import eventually

GATED = (
    "echo x >> count; echo $$ > pid; echo before; until [ -e go ]; do sleep 0.02; done; echo after; (exit 7)"
)
ENDED = "before\nafter\n[exit code: 7]"


async def paused(worker):
    await eventually(
        lambda: psutil.Process(worker.process.pid).status() == psutil.STATUS_STOPPED, "the pause"
    )


async def woken(worker):
    worker.signal(signal.SIGCONT)
    return await worker.answer()


async def doubling_edit(tools):
    tools.put("f", "a")
    await tools("read", file_path="f")
    return tools.request(file_path="f", old_string="a", new_string="ab")


@pytest.mark.parametrize("shell", installed("shell", "persistent_shell"))
async def test_a_command_outlives_its_worker_and_runs_once(tools, shell):
    await tools.open("local", shell)
    request = tools.request(command=f"kept=yes; {GATED}")
    worker = tools.elsewhere("bash", request)
    await eventually(lambda: tools.text("pid"))
    worker.signal(signal.SIGKILL)
    attempts = [tools.attempt("bash", request, number) for number in (2, 3)]
    tools.put("go", "")
    assert [(await attempt).text for attempt in attempts] == [ENDED, ENDED]
    assert tools.text("count") == "x\n"
    assert (await tools("bash", command="echo $kept")).text == ("\n" if shell == "shell" else "yes\n")


async def test_a_command_that_died_with_its_machine_has_an_unknown_outcome(tools):
    request = tools.request(command=GATED)
    attempt = tools.attempt("bash", request)
    command = psutil.Process(int(await eventually(lambda: tools.text("pid"))))
    await attempt.give_up()
    command.parent().kill()
    command.kill()
    assert (await tools.attempt("bash", request, 2)).error.code == "TOOL_OUTCOME_UNKNOWN"
    assert tools.text("count") == "x\n"


async def test_settling_stops_a_command_that_nobody_attends_or_gives_its_real_result(tools):
    request = tools.request(command=GATED)
    attempt = tools.attempt("bash", request)
    pid = int(await eventually(lambda: tools.text("pid")))
    await attempt.give_up()
    assert psutil.pid_exists(pid)
    assert (await tools.settle("bash", request)).error.code == "ABORTED" and not psutil.pid_exists(pid)

    (tools.cwd / "pid").unlink()
    attempt = tools.attempt("bash", request := tools.request(command=GATED))
    pid = int(await eventually(lambda: tools.text("pid")))
    await attempt.give_up()
    tools.put("go", "")
    await eventually(lambda: not psutil.pid_exists(pid))
    assert (await tools.settle("bash", request)).text == ENDED


async def test_a_paused_worker_cannot_start_a_command_that_was_cancelled_meanwhile(tools):
    request = tools.request(command="touch ran")
    await paused(worker := tools.elsewhere("bash", request, "SIGSTOP before start"))
    settled = await tools.settle("bash", request)
    assert settled.error.code == "ABORTED_BEFORE_DISPATCH"
    assert await woken(worker) == settled.text and not (tools.cwd / "ran").exists()


@pytest.mark.parametrize(
    ("name", "arguments"), [("write", {"file_path": "f", "content": ""}), ("post", {"line": "x"})]
)
async def test_a_call_that_was_settled_first_never_runs(tools, name, arguments):
    request = tools.request(**arguments)
    assert (await tools.settle(name, request)).error.code == "ABORTED_BEFORE_DISPATCH"
    assert (await tools.attempt(name, request)).error.code == "ABORTED_BEFORE_DISPATCH"
    assert not list(tools.cwd.iterdir())


@pytest.mark.parametrize("moment", ["after create", "before rename", "after rename"])
async def test_an_edit_is_applied_once_wherever_its_worker_dies(tools, moment):
    request = await doubling_edit(tools)
    assert await tools.elsewhere("edit", request, f"SIGKILL {moment}").answer() is None
    assert (await tools.attempt("edit", request, 2)).text == "Edited f."
    assert tools.text("f") == "ab" and [path.name for path in tools.cwd.iterdir()] == ["f"]
    assert (await tools("write", file_path="f", content="seen")).error is None


@pytest.mark.parametrize("moment", ["after create", "before rename"])
async def test_a_paused_worker_that_wakes_does_not_undo_later_edits(tools, moment):
    request = await doubling_edit(tools)
    await paused(worker := tools.elsewhere("edit", request, f"SIGSTOP {moment}"))
    await tools.attempt("edit", request, 2)
    await tools("write", file_path="f", content="a")
    assert await woken(worker) == "Edited f."
    assert tools.text("f") == "a" and (await tools("write", file_path="f", content="seen")).error is None


async def test_an_interrupted_edit_does_not_overwrite_what_a_person_saved_since(tools):
    request = await doubling_edit(tools)
    await tools.elsewhere("edit", request, "SIGKILL before rename").answer()
    path = tools.put("f", "a person's")
    assert (await tools.attempt("edit", request, 2)).error.code == "FS_STALE_VERSION"
    assert tools.text("f") == "a person's" and list(tools.cwd.iterdir()) == [path]


async def test_a_third_partys_tool_runs_on_when_its_attempt_is_given_up(tools):
    request = tools.request(line="x")
    first = tools.attempt("post", request)
    await eventually(lambda: tools.text("posted"))
    await first.give_up()
    second = tools.attempt("post", request, 2)
    tools.put("go", "")
    assert (await second).text == (await tools.attempt("post", request, 3)).text == "posted x"
    assert tools.text("posted") == "x\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
async def test_a_third_partys_tool_is_never_repeated_after_its_worker_is_lost(tools, monkeypatch, number):
    monkeypatch.setattr(ledger, "PATIENCE_SECONDS", 0.3 if number == signal.SIGSTOP else 600)
    request = tools.request(line="x")
    worker = tools.elsewhere("post", request)
    await eventually(lambda: tools.text("posted"))
    worker.signal(number)
    output = await tools.attempt("post", request, 2)
    assert output.error.code == "TOOL_OUTCOME_UNKNOWN"
    assert await woken(worker) == (output.text if number == signal.SIGSTOP else None)
    assert tools.text("posted") == "x\n"
