"""Dead and paused workers, a stalled store, and what else has broken other agent harnesses."""

import asyncio
import signal
import sqlite3
import sys
from contextlib import closing

import psutil
import pytest

from perdure import worker
from perdure.core.extension import tool
from perdure.testing import Gate, call, calls, error, hold
from support.gates import codes
from support.invariants import check_log
from support.processes import ForkedWorker
from support.waiting import eventually
from support.world import World, unique

BASIC = ["retry", "local", "files", "shell"]
WAIT = "echo $$ > pid.tmp; mv pid.tmp pid; until [ -e go ]; do sleep 0.05; done"
# Each poll that a paused worker has open swallows one task, for 5 s.
FEW_POLLS = """
import asyncio
from perdure import worker
worker.TUNING.update(max_concurrent_activity_task_polls=1, max_concurrent_workflow_task_polls=2)
asyncio.run(worker.serve())
"""


async def command_started(world):
    await eventually((world.cwd / "pid").exists, "the command to start")
    return psutil.Process(int((world.cwd / "pid").read_text()))


async def ended(process):
    await eventually(lambda: not process.is_running() or process.status() == "zombie", "the command to end")


async def test_a_cancel_stops_a_command_whose_worker_has_died(world, model, tmp_path):
    """The workflow runs on another worker, so the cancel is sure to come before any retry of the call."""
    model.add(call("bash", command=f"{WAIT}; touch late"), "usable")
    name = unique("files")
    files = ForkedWorker(world.env, tmp_path / "worker.log", "--role", "workspace", "--workspace", name)

    async def settling():
        pending = (await session.handle.describe()).raw_description.pending_activities
        return [each.activity_type.name for each in pending] == ["settle_call"]

    files.start()
    try:
        session = await world.start("go", using=BASIC, workspace=name)
        command = await command_started(world)
        files.kill()
        await session.signal("cancel")
        await eventually(settling, "the call to be settled")
        files.start()
        await session.rest()
    finally:
        files.kill()
    assert (await codes(session), await session.endings()) == (["ABORTED"], ["aborted"])
    await ended(command)
    assert (await session.ask()).last_answer == "usable"


async def test_a_paused_worker_that_wakes_after_its_work_was_handed_on_does_no_harm(mortal, model, tmp_path):
    model.add(call("bash", command=f"{WAIT}; echo x >> f"), error(400), "usable")
    mortal.worker.command = [sys.executable, "-c", FEW_POLLS]
    mortal.worker.restart()
    session = await mortal.start("go", using=BASIC)
    await command_started(mortal)
    mortal.worker.send(signal.SIGSTOP)
    successor = ForkedWorker(mortal.env, tmp_path / "successor.log")
    successor.start()
    try:
        (mortal.cwd / "go").touch()
        await session.until("turn/end")
        mortal.worker.send(signal.SIGCONT)
    finally:
        successor.kill(signal.SIGTERM)
    assert (await session.ask()).last_answer == "usable"
    assert ((mortal.cwd / "f").read_text(), await session.endings()) == ("x\n", ["error", "completed"])
    check_log(await session.events())


async def test_sigterm_hands_a_command_and_a_stream_over_without_waiting_for_a_timeout(mortal, model):
    model.add(hold(gate := Gate(), "half"), call("bash", command=f"{WAIT}; exit 7"), "done")
    session = await mortal.start("go", using=BASIC)

    async def handed_over():
        mortal.worker.kill(signal.SIGTERM)
        (pending,) = (await session.handle.describe()).raw_description.pending_activities
        assert pending.attempt == 2 and not pending.last_failure.HasField("timeout_failure_info")
        mortal.worker.start()

    await gate.wait()
    await handed_over()
    await command_started(mortal)
    await handed_over()
    (mortal.cwd / "go").touch()
    assert (await session.rest()).last_answer == "done"
    assert (await session.results())[0].meta["exit_code"] == 7
    assert await session.types("llm/retry", "assistant/attempt") == []


async def test_a_locked_store_stalls_the_agent_visibly_and_no_request_is_made_meanwhile(world, model, home):
    model.add("done")
    session = await world.run(None, using=[])
    with closing(sqlite3.connect(home / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        await session.signal("followup", "one")
        status = await session.when(lambda status: status.stalled, "a stall")
        await session.signal("inject", "two")
        assert ("locked" in status.stalled, model.requests) == (True, [])
    model.add("both")
    status = await session.rest()
    assert (status.stalled, model.requests[-1].texts("user")) == (None, ["one", "two"])


async def test_a_cancel_among_long_commands_leaves_a_history_that_providers_accept(world, model):
    model.add(calls(*[call("bash", command=f"{WAIT}; touch late")] * 3), "usable")
    session = await world.start("go", using=BASIC)
    command = await command_started(world)
    await session.signal("cancel")
    await session.rest()
    await ended(command)
    assert await codes(session) == ["ABORTED", "ABORTED_BEFORE_DISPATCH", "ABORTED_BEFORE_DISPATCH"]
    assert (await session.ask()).last_answer == "usable"
    assert not (world.cwd / "late").exists()


async def test_a_worker_with_no_workflow_cache_runs_and_cancels_a_turn(world, model):
    queue = unique("uncached")
    model.add(call("bash", command="true"), hold(gate := Gate()))
    async with (
        worker.running(world.temporal, world.services, task_queue=queue, max_cached_workflows=0),
        World(world.temporal, world.services, queue, model, world.cwd) as uncached,
    ):
        session = await uncached.start("go", using=BASIC)
        await gate.wait()
        await session.signal("cancel")
        await session.rest()
        assert await session.endings() == ["aborted"]


async def test_two_edits_of_one_file_in_one_reply_both_survive(world, model):
    (world.cwd / "f").write_text("".join(f"<{number}>\n" for number in range(1, 101)))
    edits = [
        call("edit", file_path="f", old_string=f"<{number}>", new_string="edited") for number in (50, 75)
    ]
    model.add(call("read", file_path="f"), calls(*edits), "done")
    await world.run(using=BASIC)
    assert (world.cwd / "f").read_text().count("edited") == 2


@tool(read_only=True)
async def page(size: int, ignored: str = "") -> str:
    """Returns text of a size."""
    return "x" * size + str(len(ignored))


async def history_bytes(session):
    return sum(event.ByteSize() for history in await session.histories() for event in history.events)


async def test_history_grows_with_new_content_and_not_with_the_conversation(world, model):
    model.add("long", *[call("page", size=5000)] * 30, "done")
    session = await world.run("y" * 800_000, using=["local", page])
    before = await history_bytes(session)
    await session.ask()
    assert (await history_bytes(session) - before) / 30 < 5000 + 3000


async def test_large_results_stay_readable_across_runs(world, model):
    model.add(*[call("page", size=200_000)] * 8, "done")
    session = await world.run(using=["local", page], history={"bytes": 500_000})
    assert len(await session.histories()) >= 3
    assert [len(text) for text in model.requests[-1].texts("tool")] == [200_001] * 8


@pytest.mark.slow
async def test_huge_arguments_and_results_pass_a_slow_store_and_past_the_limit_the_agent_lives(
    world, model, monkeypatch
):
    put_blobs = world.store.put_blobs

    async def slowly(blobs):
        if any(len(data) > 32_000_000 for data in blobs.values()):
            await asyncio.sleep(3)  # Longer than the SDK lets a workflow task block.
        await put_blobs(blobs)

    monkeypatch.setattr(world.store, "put_blobs", slowly)
    model.add(call("page", size=70_000_000), call("page", size=33_000_000, ignored="z" * 33_000_000), "done")
    session = await world.run(using=["local", page])
    assert await codes(session) == ["TOO_LARGE", None]
    assert model.requests[-1].texts("tool")[-1] == "x" * 33_000_000 + "33000000"
    assert await history_bytes(session) < 100_000
