"""Phases, waking, the inbox and cancellation."""

import json

import pytest
from temporalio.client import WorkflowFailureError
from temporalio.exceptions import CancelledError

from perdure.core.extension import hook
from perdure.core.messages import Message
from perdure.testing import Gate, call, error, hold, say
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin, command, signal
from support.gates import Gates, note, notes, pause, reached, reasons, release


class Watcher(Plugin):
    @hook(hooks.STATUS)
    def status(self, status):
        note(self, status)


class Chores(Plugin):
    @command("chore")
    async def chore(self, args):
        async def job(scope):
            await pause(self, "chore")
            scope.check()
            return "swept"

        return await self.agent.run_maintenance(job)


async def splices(session):
    return [
        (e.data["target"], e.data.get("removed_count", 0), len(e.data["inserted"]), e.data.get("outcome"))
        for e in await session.events("agent/inbox/spliced")
    ]


async def held(world, *more, then=("one", "two", "three")):
    """An agent that is in the middle of a tool call, which ends when the gate `g` opens."""
    world.model.add(call("alone", gate="g"), *then)
    session = await world.start("first", using=[Gates, *more])
    await reached(session, "g")
    return session


async def test_status_is_announced_only_on_change_and_queued_turns_follow_without_idling(world):
    session = await held(world, Watcher)
    await session.signal("followup", "second")
    await session.signal("followup", "third")
    assert (await session.status()).status == "running"
    await release(session, "g")
    await session.rest()
    assert [text for text in await notes(session) if text in ("running", "idle")] == ["running", "idle"]
    assert await session.endings() == ["completed"] * 3
    assert [request.texts("user")[-1] for request in world.model.requests[2:]] == ["second", "third"]


async def test_a_wake_opens_a_turn_even_if_its_message_is_removed_and_the_turn_has_no_step(world):
    class Fickle(Plugin):
        @signal("fickle", None)
        def fickle(self, _):
            self.agent.inbox.remove(self.agent.followup(Message.of("never mind")).id)

    session = await world.run(None, using=[Fickle])
    await session.signal("fickle")
    await session.rest()
    assert await session.types("turn/start", "step/start", "turn/end") == ["turn/start", "turn/end"]
    assert await session.endings() == ["completed"]
    assert world.model.requests == []


async def test_maintenance_reads_as_idle_opens_no_turn_and_latches_a_wake(world, model):
    model.add("done")
    session = await world.start(using=[Gates, Chores, Watcher])
    await session.signal("command", "chore")
    await reached(session, "chore")
    await session.signal("followup", "hello")
    status = await session.status()
    assert (status.status, status.phase, status.turn, status.busy) == ("idle", "maintenance", 0, True)
    await release(session, "chore")
    assert (await session.rest()).last_answer == "done"
    assert (await session.until("command/done")).data["text"] == "swept"
    assert await notes(session) == ["at chore", "running", "idle"]


async def test_a_latch_starts_nothing_once_the_inbox_is_empty(world):
    session = await world.start(using=[Gates, Chores])
    await session.signal("command", "chore")
    await reached(session, "chore")
    await session.signal("followup", {"id": "m", "text": "hello"})
    await session.signal("remove", "m")
    await release(session, "chore")
    assert (await session.rest()).turn == 0


async def test_maintenance_is_refused_while_a_turn_runs_and_can_be_cancelled(world):
    session = await held(world, Chores)
    await session.signal("command", "chore")
    assert "busy" in (await session.until("command/done")).data["text"]
    await release(session, "g")
    await session.rest()
    await session.signal("command", "chore")
    await reached(session, "chore")
    await session.signal("cancel")
    await release(session, "chore")
    assert (await session.until("command/done", 2)).data["text"] == "cancelled"


async def test_after_an_error_messages_stay_parked_and_the_older_go_first(world, model):
    session = await held(world, then=[error(400), "a", "b"])
    await session.signal("followup", "parked")
    await release(session, "g")
    assert [queued.text for queued in (await session.rest()).inbox] == ["parked"]
    await session.ask("later")
    assert [request.texts("user")[-1] for request in model.requests[2:]] == ["parked", "later"]
    assert await session.endings() == ["error", "completed", "completed"]


async def test_when_idle_outlasts_a_latched_restart_and_does_not_raise_for_a_failed_turn(world):
    class Waiter(Plugin):
        @signal("watch", None)
        def watch(self, _):
            async def wait():
                await self.agent.when_idle()
                note(self, f"idle after turn {self.agent.state.turn}")

            self.agent.spawn(wait())

    session = await held(world, Waiter, then=[error(400)])
    for verb in (["watch"], ["cancel"], ["followup", "again"], ["open", "g"]):
        await session.signal(*verb)
    await session.rest()
    assert await session.endings() == ["aborted", "error"]
    assert (await notes(session))[-1] == "idle after turn 2"


async def test_closing_cancels_clears_the_inbox_and_latches_no_later_wake(world, model):
    class Mourner(Plugin):
        @hook(hooks.DISPOSED)
        def disposed(self, agent):
            note(self, f"disposed while {agent.phase}")

        @hook(hooks.EVENT)
        def wake(self, event):
            if event.type == "step/end":
                self.agent.followup(Message.of("too late"))

    model.add(hold(gate := Gate()))
    session = await world.start("go", using=[Mourner])
    await gate.wait()
    await session.signal("followup", "dropped")
    await session.signal("close")
    assert (await session.handle.result())["reason"] == {"kind": "aborted", "cause": "disposed"}
    assert await notes(session) == ["disposed while idle"]
    assert ("next-turn", 1, 0, "canceled") in await splices(session)
    assert await session.endings() == ["aborted"]


async def test_cancelling_the_workflow_cancels_the_turn(world, model):
    model.add(hold(gate := Gate()))
    session = await world.start("go", using=[])
    await gate.wait()
    await session.handle.cancel()
    with pytest.raises(WorkflowFailureError) as failure:
        await session.handle.result()
    assert isinstance(failure.value.cause, CancelledError)
    assert await reasons(session) == [{"kind": "aborted", "cause": "disposed"}]


async def test_inject_while_idle_only_logs_and_the_first_claim_takes_next_step_then_one_followup(
    world, model
):
    model.add("ok")
    session = await world.run(None, using=[])
    await session.signal("inject", "a")
    await session.signal("send", {"message": "b", "target": "next-turn", "wakeup": False})
    await session.signal("send", {"message": "c", "target": "next-step", "wakeup": False})
    assert (await session.rest()).turn == 0
    assert await session.types() == ["session/opened", *["agent/inbox/spliced"] * 3]
    await session.signal("steer", "d")
    await session.rest()
    assert [event.message.text for event in await session.events("user/message")] == ["a", "c", "d", "b"]
    assert (await splices(session))[-2:] == [("next-step", 3, 0, None), ("next-turn", 1, 0, None)]


async def test_input_during_a_tool_waits_for_the_next_claim_which_takes_only_next_step(world, model):
    session = await held(world)
    await session.signal("followup", "next turn")
    await session.signal("steer", "turn left")
    await release(session, "g")
    await session.rest()
    assert [message["role"] for message in model.requests[1].messages] == [
        "user",
        "assistant",
        "tool",
        "user",
    ]
    assert model.requests[1].texts("user") == ["first", "turn left"]


async def test_a_steer_during_the_last_reply_does_not_interrupt_it_and_gets_a_step(world, model):
    model.add(hold(gate := Gate(), "almost ", then=say("done")), "steered")
    session = await world.start("go", using=[])
    await gate.wait()
    await session.signal("steer", "one more thing")
    await session.when(lambda status: status.queued == 1)
    gate.release()
    status = await session.rest()
    assert model.requests[1].texts()[-2:] == ["almost done", "one more thing"]
    assert (status.turn, status.step) == (1, 2)


async def test_a_message_id_is_delivered_once_even_after_its_claim(world, model):
    model.add("ok")
    session = await world.run(None, using=[])
    await session.signal("inject", {"id": "m", "text": "once"})
    await session.signal("followup", {"id": "m", "text": "twice"})
    await session.ask()
    await session.signal("followup", {"id": "m", "text": "thrice"})
    assert (await session.rest()).turn == 1
    assert [event.message.text for event in await session.events("user/message")] == ["once", "Go on."]


async def test_malformed_and_unknown_signals_are_logged_and_the_agent_lives(world, model):
    model.add("fine")
    session = await world.run(None, using=[])
    bad = [["followup"], ["followup", 5], ["steer", " "], ["inject", b"\xff"], ["followup", "a", "b"]]
    bad += [
        ["folowup", "hi"],
        ["cancel", {"keep": True}],
        ["followup", {"id": "x", "txt": "hi"}],
        ["answer", "y"],
        ["configure", {"output_schema": json.loads('{"not":' * 196 + "{}" + "}" * 196)}],
    ]
    for signal_ in bad:
        await session.signal(*signal_)
    assert (await session.ask()).last_answer == "fine"
    rejected = [event.data for event in await session.events("agent/signal-rejected")]
    assert [data["signal"] for data in rejected] == [signal_[0] for signal_ in bad]
    assert "must be JSON" in rejected[3]["reason"]
    assert "followup" in rejected[5]["reason"]
    assert rejected[7]["message_id"] == "x"
    assert "nested more than 100 levels" in rejected[9]["reason"]


@pytest.mark.parametrize(
    ("input", "cause"),
    [({"promt": "x"}, "promt"), ({"prompt": " "}, "empty"), ({"cwd": "/no/such"}, "/no/such")],
)
async def test_bad_start_input_fails_the_workflow_with_its_cause(world, input, cause):
    session = await world.start(**input)
    with pytest.raises(WorkflowFailureError) as failure:
        await session.handle.result()
    assert cause in failure.value.cause.message


async def test_queued_messages_can_be_edited_promoted_and_removed_until_they_are_claimed(world, model):
    class Listener(Plugin):
        @hook(hooks.INSERTED)
        def inserted(self, message):
            note(self, f"+{message.text}")

        @hook(hooks.DISCARDED)
        def discarded(self, message):
            note(self, f"-{message.text}")

        @hook(hooks.CLAIMED)
        def claimed(self, message, turn):
            note(self, f"{message.text} in {turn}")

    session = await held(world, Listener)
    for id in "abc":
        await session.signal("followup", {"id": id, "text": id})
    await session.signal("replace", {"id": "a", "message": "A"})
    await session.signal("remove", "b")
    await session.signal("replace", {"id": "c", "target": "next-step"})
    await release(session, "g")
    await session.rest()
    await session.signal("remove", "a")
    assert "no longer queued" in (await session.until("agent/signal-rejected")).data["reason"]
    assert (await notes(session))[3:] == [
        *["+a", "+b", "+c", "-a", "+A", "-b", "-c", "+c", "past g", "c in 1", "A in 2"]
    ]
    assert ("next-turn", 1, 1, "canceled") in await splices(session)


async def test_a_refused_splice_changes_nothing_and_a_no_op_logs_nothing(world):
    class Censor(Plugin):
        @hook(hooks.CHECK_EVENT)
        def check(self, event):
            if event.type == "agent/inbox/spliced":
                raise ValueError("not today")

    session = await world.run(None, using=[Censor])
    await session.signal("cancel")
    status = await session.ask()
    assert (status.queued, status.turn) == (0, 0)
    assert await session.types() == ["session/opened", "agent/signal-rejected"]


async def test_cancel_clears_next_step_then_next_turn_and_the_first_cause_is_recorded(world):
    session = await held(world)
    await session.signal("followup", "a")
    await session.signal("steer", "b")
    await session.signal("cancel", {"cause": "hook", "reason": "enough"})
    await session.signal("followup", "latched")
    await session.signal("cancel", "parent")
    await release(session, "g")
    assert (await session.rest()).turn == 1
    assert (await splices(session))[4:6] == [("next-step", 1, 0, "canceled"), ("next-turn", 1, 0, "canceled")]
    assert await reasons(session) == [{"kind": "aborted", "cause": "hook", "reason": "enough"}]


async def test_cancel_can_keep_the_inbox_and_while_idle_it_affects_no_later_turn(world):
    session = await held(world)
    await session.signal("followup", "kept")
    await session.signal("cancel", {"keep_inbox": True})
    await release(session, "g")
    assert (await session.rest()).queued == 1
    await session.signal("cancel", {"keep_inbox": True})
    await session.ask()
    assert await session.endings() == ["aborted", "completed", "completed"]


async def test_a_steer_while_a_cancelled_turn_winds_down_goes_to_the_next_turn_but_an_inject_does_not(world):
    session = await held(world)
    await session.signal("cancel")
    await session.signal("steer", "steered")
    await session.signal("inject", "injected")
    inbox = (await session.status()).inbox
    assert {queued.text: queued.target for queued in inbox} == {
        "steered": "next-turn",
        "injected": "next-step",
    }
    await release(session, "g")
    await session.rest()
    assert await session.endings() == ["aborted", "completed"]
