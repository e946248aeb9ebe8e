import re

import pytest

from perdure.core.extension import hook
from perdure.testing import Gate, call, error, hold, say
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin
from support.gates import Gates, pause, reached, release


def update(action, **more):
    """Reply with the goal's id and revision, as the latest round gave them."""

    def reply(request):
        id, revision = re.findall(r"goal_id (\S+), revision (\d+)", request.text)[-1]
        return call("update_goal", **{"goal_id": id, "revision": int(revision), "action": action} | more)

    return reply


async def test_rounds_follow_each_other_until_the_model_completes_the_goal(world, model):
    model.add(call("create_goal", objective="Make the tests pass."), "Started.")
    model.add(update("blocked", blocked_reason="Hard."), update("pause"), "Round one.")
    model.add(update("complete", revision=7), call("create_goal", objective="More."), "Round two.")
    model.add(update("complete"), "All pass.")
    session = await world.start("See it through.", using=["goals"], once=True, history={"events": 30})
    assert (await session.handle.result())["answer"] == "All pass."
    codes = [result.error and result.error.code for result in await session.results()]
    assert codes == [None, "GOAL_TOO_EARLY", "NEEDS_USER", "GOAL_STALE", "NEEDS_USER", None]
    assert re.findall(r"automatic round (\d)", model.requests[-1].text) == ["1", "2", "3"]
    assert (await session.events("goal/change"))[-1].body.goal.phase == "complete"
    assert len(await session.histories()) > 1


async def test_the_user_goes_first_at_no_cost_and_rounds_stop_at_their_limit(world, model):
    gate = Gate()
    model.add(say("One.").after(gate), "Hello.", "Two.")
    session = await world.start(using=[{"plugin": "goals", "config": {"max_rounds": 2}}])
    await world.client.command(session.id, "goal", "edit the README")
    await gate.wait()
    await session.signal("followup", "A word with you.")
    gate.release()
    goal = (await session.rest()).plugins["goals"]
    assert (goal["objective"], goal["phase"], goal["rounds"]) == ("edit the README", "blocked", 2)
    assert model.requests[1].texts("user")[-1] == "A word with you."

    assert "still blocked" in (await world.client.command(session.id, "goal", "Another.")).text
    await world.client.command(session.id, "goal", "edit Shorten the README.")
    model.add(update("blocked", blocked_reason="It is read-only."), "Stuck.")
    await world.client.command(session.id, "goal", "resume")
    assert (await session.rest()).plugins["goals"]["reason"] == "It is read-only."
    assert "Shorten the README." in model.requests[3].texts("user")[-1]
    await world.client.command(session.id, "goal", "clear")
    assert (await session.rest()).plugins == {}


@pytest.mark.parametrize(("point", "verb"), [(hooks.TURN_STARTING, "clear"), (hooks.PRE_STEP, "pause")])
async def test_a_round_that_was_due_does_not_run_once_its_goal_is_stopped(world, model, point, verb):
    class Slow(Plugin):
        @hook(point)
        async def wait(self, _, next=None):
            await pause(self, "due")
            return next and await next()

    model.otherwise = "Hello."
    session = await world.start(using=[Gates, Slow, "goals"])
    await world.client.command(session.id, "goal", "Rewrite everything.")
    await reached(session, "due")
    await world.client.command(session.id, "goal", verb)
    await session.signal("followup", "Only say hello.")
    await release(session, "due")
    await session.until("assistant/message")
    await session.rest()
    assert [request.texts("user") for request in model.requests] == [["Only say hello."]]


class BlocksFirstTurn(Plugin):
    @hook(hooks.PRE_STEP)
    async def block(self, step, next):
        return hooks.Reject("Not now.") if step.turn == 1 else await next()


@pytest.mark.parametrize("ending", ["aborted", "error", "blocked"])
async def test_a_turn_that_is_stopped_pauses_the_goal_until_the_user_resumes_it(world, model, ending):
    gate = Gate()
    model.add(*{"aborted": [hold(gate, "Work")], "error": [error(401)], "blocked": []}[ending])
    session = await world.start(using=["goals", BlocksFirstTurn] if ending == "blocked" else ["goals"])
    await world.client.command(session.id, "goal", "Make the tests pass.")
    if ending == "aborted":
        await gate.wait()
        await session.signal("cancel")
    assert (await session.rest()).plugins["goals"]["phase"] == "paused"
    assert await session.endings() == [ending]

    model.add(update("complete"), "Done.")
    await world.client.command(session.id, "goal", "resume")
    assert (await session.rest()).plugins["goals"]["phase"] == "complete"


async def test_a_goal_goes_on_after_a_recovery_but_not_in_a_fork(world, model):
    gate = Gate()
    model.add(hold(gate, "Work"), update("complete"), "Done.")
    session = await world.start(using=["goals"])
    await world.client.command(session.id, "goal", "Make the tests pass.")
    await gate.wait()
    fork = world.session(await world.client.fork(session.id))
    assert (await fork.rest()).plugins["goals"]["phase"] == "paused"
    await world.client.recover(session.id)
    assert (await session.rest()).plugins["goals"]["phase"] == "complete"
    assert await session.endings() == ["interrupted", "completed"]


async def test_a_goal_pauses_at_the_budget_and_goes_on_when_it_is_raised(world, model):
    model.add(*["Not yet."] * 4)
    session = await world.start(using=["budget", "goals"], max_steps=2)
    await session.signal("command", {"name": "goal", "args": "Keep at it."})
    await session.until("turn/end", 3)
    assert (await session.rest()).plugins["goals"]["phase"] == "paused"
    await session.signal("configure", {"max_steps": 4})
    await session.rest()
    codes = [event.body.reason.code for event in await session.events("turn/end")]
    assert codes == [None, None, "BUDGET"] * 2
