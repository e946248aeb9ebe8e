import asyncio
from contextlib import aclosing

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, ResetReapplyExcludeType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest

from perdure import CaughtUp, Event, Frame, Rewind, Stalled
from perdure.testing import Gate, call, hold, say
from support.waiting import eventually
from support.world import unique


class Screen:
    """What a front end would show: the events, and the text of the reply that is streaming."""

    def __init__(self, updates):
        self.events, self.text, self.rewinds, self.stalls, self.head = [], "", [], [], None
        self.updates = updates

    async def __aenter__(self):
        self.task = asyncio.create_task(self.draw())
        return self

    async def __aexit__(self, *_):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled(), self.task.exception()

    async def draw(self):
        async with aclosing(self.updates):
            async for update in self.updates:
                match update:
                    case Event():
                        self.events.append(update)
                        self.text = "" if update.type == "assistant/message" else self.text
                    case Frame(kind="start"):
                        self.text = ""
                    case Frame(kind="chunks"):
                        self.text += "".join(one.text for one in update.chunks if one.type == "text-delta")
                    case Rewind(seq=seq):
                        self.rewinds.append(seq)
                        self.events = [event for event in self.events if event.seq < seq]
                    case CaughtUp(head=head):
                        self.head = head
                    case Stalled(reason=reason):
                        self.stalls.append(reason)

    async def shows_the_log_of(self, agents, id):
        head = (await agents.wait(id)).head
        await eventually(lambda: self.head == head, "the follower to catch up")
        assert [event.to_data() for event in self.events] == [e.to_data() async for e in agents.read(id)]
        assert self.text == ""


async def test_a_follower_that_joins_in_mid_stream_sees_the_text_so_far_once(world, agents, begin):
    gate = Gate()
    world.model.add(hold(gate, "So far", then=say(" and the rest.")))
    id = await begin("Go.")
    async with Screen(agents.follow(id)) as early:
        await eventually(lambda: early.text == "So far")
        async with Screen(agents.follow(id)) as late:
            await eventually(lambda: late.text == "So far")
            gate.release()
            await early.shows_the_log_of(agents, id)
            await late.shows_the_log_of(agents, id)


async def test_ask_and_followers_carry_on_across_continue_as_new_and_the_log_pages(world, agents, begin):
    (world.cwd / "a").write_text("a")
    world.model.add(*(call("read", file_path="a") for _ in range(8)), "Done.")
    id = await begin(history={"events": 30})
    async with Screen(agents.follow(id)) as screen:
        assert (await agents.ask(id, "Go.")).answer == "Done."
        await screen.shows_the_log_of(agents, id)
    assert len(await world.session(id).histories()) > 1
    assert [event.seq for event in await agents.events(id, start=5, limit=3)] == [5, 6, 7]
    assert [event.seq for event in await agents.events(id, start=-2)] == [e.seq for e in screen.events[-2:]]


async def test_after_a_reset_followers_rewind_and_take_the_new_branch(world, agents, begin):
    world.model.add("Kept.", "Undone.", "New.")
    id = await begin()
    handle = world.session(id).handle
    await agents.ask(id, "One?")
    kept = (await agents.wait(id)).head
    async with Screen(agents.follow(id)) as screen:
        await agents.ask(id, "Two?")
        await screen.shows_the_log_of(agents, id)
        dead, history = screen.head, (await handle.fetch_history()).events
        signalled = [e for e in history if e.event_type == EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED]
        tasks = [e for e in history if e.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED]
        await world.temporal.workflow_service.reset_workflow_execution(
            ResetWorkflowExecutionRequest(
                namespace="default",
                workflow_execution=WorkflowExecution(workflow_id=id),
                workflow_task_finish_event_id=[e for e in tasks if e.event_id < signalled[-1].event_id][
                    -1
                ].event_id,
                reset_reapply_exclude_types=[ResetReapplyExcludeType.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL],
                request_id=unique("reset"),
            )
        )
        assert (await agents.ask(id, "Three?")).answer == "New."
        await screen.shows_the_log_of(agents, id)
    assert screen.rewinds and screen.rewinds[0] <= kept.seq + 1
    assert "Undone." not in str(screen.events)
    async with aclosing(agents.follow(id, start=dead)) as returning:
        assert isinstance(await anext(returning), Rewind)


async def test_a_follower_is_told_of_a_dead_worker_and_sees_no_text_doubled(mortal):
    agents, first, second = mortal.client, Gate(), Gate()
    mortal.model.add(hold(first, "Lost words"), hold(second, "Fresh", then=say(" words.")))
    id = (await mortal.start(using=["local"])).id
    async with Screen(agents.follow(id)) as screen:
        asking = asyncio.create_task(agents.ask(id, "Go."))
        await eventually(lambda: screen.text == "Lost words")
        mortal.worker.kill()
        await eventually(lambda: screen.stalls and "no worker" in (screen.stalls[-1] or ""))
        mortal.worker.start()
        await eventually(lambda: screen.text == "Fresh")
        second.release()
        assert (await asking).answer == "Fresh words."
        await screen.shows_the_log_of(agents, id)
    assert screen.stalls[-1] is None
