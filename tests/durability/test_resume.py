"""Resuming and forking a session from its log, with a plain Temporal client."""

import pytest
from temporalio.client import WorkflowFailureError

from perdure.testing import call, calls
from support.gates import Gates, codes, reached, reasons
from support.invariants import check_log, fates
from support.world import World, unique


async def in_mid_call(world):
    world.model.add(calls(call("alone", gate="g"), call("echo")))
    session = await world.start("go", using=[Gates])
    await reached(session, "g")
    await session.signal("followup", "queued")
    await session.until("agent/inbox/spliced", 3)
    return session


async def test_resume_closes_the_open_turn_restores_the_inbox_and_does_not_wake(world, model):
    session = await in_mid_call(world)
    last = (await session.events())[-1]
    await session.handle.terminate()
    status = await (await world.start(id=session.id)).rest()
    added = (await session.events())[last.seq + 1 :]
    assert [event.type for event in added] == [
        "tool/result",
        "tool/result",
        "step/end",
        "turn/end",
        "session/end-seed",
    ]
    assert {event.time for event in added[:-1]} == {last.time}
    assert await codes(session) == ["TOOL_OUTCOME_UNKNOWN", "TOOL_NOT_STARTED"]
    assert (status.turn, status.queued, await reasons(session)) == (1, 1, [{"kind": "interrupted"}])

    await session.handle.terminate()
    await (await world.start(id=session.id)).rest()
    assert len(await session.events()) == added[-1].seq + 1
    model.add("two", "three")
    assert (await session.ask()).turn == 3


async def test_a_fork_closes_the_turn_at_its_cut_and_starts_with_an_empty_inbox(world, model):
    parent = await in_mid_call(world)
    before = await parent.events()
    model.add("forked")
    fork = await world.run("instead", fork={"session": parent.id})
    events = await fork.events()
    check_log(events)
    assert events[: len(before)] == before == await parent.events()
    assert await fork.endings() == ["forked", "completed"]
    header = (await world.store.session(fork.id)).header
    assert (header.parent_session, header.seed_length) == (parent.id, len(before))
    assert "queued" not in model.requests[1].text

    early = await world.run(None, fork={"session": parent.id, "at": 1})
    assert ((await early.status()).queued, (await early.events())[-1].data) == (0, {"inherited": True})
    with pytest.raises(WorkflowFailureError) as failure:
        await world.run(None, fork={"session": parent.id, "at": 999})
    assert "cannot fork at 999" in failure.value.cause.message


async def test_signals_that_terminated_runs_accepted_and_never_applied_are_delivered_once(world, model):
    session = await world.run(None, using=[])
    await session.signal("inject", "applied")
    await session.rest()
    await session.handle.terminate()
    unserved = World(world.temporal, world.services, unique("no-worker"), model, world.cwd)
    for number in "12":
        previous = (await session.handle.describe()).run_id
        await unserved.start(f"prompt {number}", id=session.id, previous_run=previous)
        await session.signal("inject", f"signal {number}")
        await session.handle.terminate()
    model.add("a", "b")
    await world.run(None, id=session.id, previous_run=(await session.handle.describe()).run_id)
    claimed = fates(await session.events())["claimed"]
    assert claimed == dict.fromkeys(["applied", "prompt 1", "signal 1", "prompt 2", "signal 2"], 1)


async def test_a_session_that_was_terminated_before_any_worker_saw_it_keeps_its_input(world, model):
    unserved = World(world.temporal, world.services, unique("no-worker"), model, world.cwd)
    session = await unserved.start("the task", using=[])
    await session.handle.terminate()
    model.add("done")
    previous = {"previous_run": (await session.handle.describe()).run_id}
    await world.temporal.start_workflow("Agent", previous, id=session.id, task_queue=world.queue)
    assert (await world.session(session.id).rest()).last_answer == "done"
    assert model.requests[0].texts("user") == ["the task"]
