"""Inputs that meet in one workflow task, or arrive just as a run opens or ends."""

import asyncio

import pytest
from temporalio import workflow
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError

from perdure.client.agents import AgentClient
from perdure.core.activity_types import HAND_OVER, Nothing
from perdure.core.errors import StoreUnavailable
from perdure.core.extension import hook
from perdure.core.messages import Message
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin, signal
from support.invariants import check_log
from support.world import World, unique


async def test_an_activity_that_starts_after_a_cancel_does_not_hang_the_turn(world, model):
    class Late(Plugin):
        @hook(hooks.PRE_STEP)
        async def late(self, step, next):
            self.agent.cancel()
            await self.agent.activities.run(HAND_OVER, Nothing(), scope=self.agent.scope)
            return await next()

    assert await (await world.run(using=[Late])).endings() == ["aborted"]


async def test_cancelling_the_workflow_while_it_opens_cancels_it_and_runs_no_turn(world, model, monkeypatch):
    find, opening, cancelled = world.store.session, asyncio.Event(), asyncio.Event()

    async def slowly(id):
        opening.set()
        await cancelled.wait()
        return await find(id)

    monkeypatch.setattr(world.store, "session", slowly)
    session = await world.start("go", using=[], once=True)
    await opening.wait()
    await session.handle.cancel()
    cancelled.set()
    with pytest.raises(WorkflowFailureError) as failure:
        await session.handle.result()
    assert (type(failure.value.cause), model.requests) == (CancelledError, [])


async def test_a_turn_that_starts_as_a_resting_run_continues_keeps_what_it_claimed(world, model):
    class Rounds(Plugin):
        def start(self):
            self.agent.spawn(self.wake_just_after_the_hand_over_begins())

        async def wake_just_after_the_hand_over_begins(self):
            agent = self.agent
            await agent.scope.wait(lambda: agent.phase == "idle" and agent.state.turn == 1)
            await asyncio.sleep(0)
            agent.followup(Message.of("again"))

        @hook(hooks.TURN_STOPPING)
        async def crowd(self, turn):
            await self.agent.log.flush()
            self.agent.log.crowded = turn == 1

        @hook(hooks.PRE_STEP)
        async def slow(self, step, next):
            for _ in range(3 if step.turn == 2 else 0):
                await self.agent.activities.run(HAND_OVER, Nothing())
            return await next()

    model.add("one", "two")
    session = await world.start("go", using=[Rounds], history={"events": 20})
    await session.until("turn/end", 2)
    assert [request.texts("user") for request in model.requests] == [["go"], ["go", "again"]]
    check_log(await session.events())


def lingering(summary):
    class Lingers(Plugin):
        """Keeps the run from ending until two signals wait."""

        def start(self):
            agent, run = self.agent, self.agent.activities.run

            async def once_both_wait(activity, request, **options):
                if options.get("summary") == summary:
                    await workflow.wait_condition(lambda: len(agent.signals.waiting) == 2)
                return await run(activity, request, **options)

            agent.activities.run = once_both_wait

        @signal("crowd", None)
        def crowd(self, _):
            self.agent.log.crowded = True

    return Lingers


async def test_a_message_behind_a_close_outlives_the_hand_over_that_held_both(world, model):
    model.add("still here")
    session = await world.run(None, using=[lingering("continuing as new")])
    await session.signal("crowd")
    await session.status()
    await session.signal("close")
    await session.signal("followup", "one more")
    await session.until("turn/end")
    assert (model.requests[0].texts("user"), len(await session.histories())) == (["one more"], 3)


async def test_a_session_that_has_logged_its_close_is_busy_once_a_message_waits_for_it(world, model):
    model.add("still here")
    session = await world.run(None, using=[lingering("closing")])
    await session.signal("close")
    await session.until("session/closed")
    await session.signal("followup", "one more")
    assert (await session.status()).busy
    await session.signal("inject", "and this")
    assert (await session.rest()).last_answer == "still here"


async def test_a_backlog_of_signals_is_applied_in_batches_and_outlives_a_termination_between_them(
    world, model, monkeypatch
):
    append, terminated = world.store.append, asyncio.Event()
    sizes, sent = [], [f"note {number}" for number in range(400)]

    async def terminating(header, segment, *rest):
        sizes.append(len(segment.events))
        if segment.parent and not terminated.is_set():
            await session.handle.terminate()
            terminated.set()
            raise StoreUnavailable("gone")
        return await append(header, segment, *rest)

    async def resume():
        return await world.start(id=session.id, previous_run=(await session.handle.describe()).run_id)

    unserved = World(world.temporal, world.services, unique("no-worker"), model, world.cwd)
    session = await unserved.start(using=[])
    for start in range(0, len(sent), 20):
        await asyncio.gather(*(session.signal("inject", text) for text in sent[start : start + 20]))
    await session.handle.terminate()
    monkeypatch.setattr(world.store, "append", terminating)
    await resume()
    await terminated.wait()
    model.add("read")
    await (await resume()).ask("go")
    assert sorted(model.requests[0].texts("user")) == sorted([*sent, "go"])
    assert max(sizes) < 300


async def test_an_open_session_can_be_steered_and_closed_by_a_client_that_cannot_reach_the_store(
    world, model
):
    class Gone:
        async def session(self, id):
            raise StoreUnavailable("gone")

    model.add("first", "second")
    session = await world.run(using=[])
    client = AgentClient(world.temporal, Gone(), task_queue=world.queue)
    await client.steer(session.id, "More.")
    assert (await session.rest()).last_answer == "second"
    await client.cancel(session.id)
    await client.close(session.id)
    await session.handle.result()
    closed = await session.handle.describe()
    with pytest.raises(StoreUnavailable):
        await client.followup(session.id, "Again.")
    assert (await session.handle.describe()).run_id == closed.run_id
