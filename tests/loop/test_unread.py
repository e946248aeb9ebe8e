"""A message reaches the model, stays queued, or is discarded where a person can see it."""

import pytest

from perdure.core.errors import PerdureError
from perdure.core.extension import hook
from perdure.testing import Gate, hold
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin
from support.gates import Gates, pause, reached, release
from support.invariants import check_log


def slow_at(point):
    class Slow(Plugin):
        @hook(point)
        async def wait(self, step, next):
            if step.turn == 1:
                await pause(self, "claimed")
            return await next()

    return Slow


async def claimed(world, point=hooks.PRE_STEP):
    """An agent that has claimed `aside` and `first`, with `second` and `steer` behind them."""
    session = await world.run(None, using=[Gates, slow_at(point)])
    await session.signal("inject", "aside")
    await session.signal("followup", "first")
    await reached(session, "claimed")
    await session.signal("followup", "second")
    await session.signal("steer", "steer")
    return session


async def discards(session):
    events = await session.events("agent/inbox/discarded")
    return [(event.body.cause, [message.text for message in event.body.messages]) for event in events]


@pytest.mark.parametrize("point", [hooks.PRE_STEP, hooks.REQUEST], ids=lambda point: point.name)
async def test_a_cancel_that_keeps_the_inbox_puts_claimed_messages_back_at_the_head(world, model, point):
    session = await claimed(world, point)
    await session.signal("cancel", {"keep_inbox": True})
    await release(session, "claimed")
    assert [one.text for one in (await session.rest()).inbox] == ["aside", "steer", "first", "second"]
    assert model.requests == []
    model.otherwise = "ok"
    await session.ask("third")
    assert model.requests[-1].texts("user") == ["aside", "steer", "first", "second", "third"]
    assert await discards(session) == []


async def test_claimed_messages_outlive_a_terminated_run(world, model):
    session = await claimed(world)
    await session.until("agent/inbox/spliced", 6)
    await world.client.recover(session.id)
    assert [one.text for one in (await session.rest()).inbox] == ["aside", "steer", "first", "second"]
    check_log(await session.events())


@pytest.mark.parametrize(("verb", "cause"), [("cancel", "user"), ("close", "disposed")])
async def test_what_a_cancel_or_a_close_discards_is_logged_and_can_be_sent_again(world, model, verb, cause):
    session = await claimed(world)
    await session.signal("cancel", {"keep_inbox": True})
    if verb == "cancel":
        await session.signal("cancel")
        await release(session, "claimed")
    else:
        await release(session, "claimed")
        await session.rest()
        await session.signal("close")
    assert (await session.rest()).queued == 0
    ((found, texts),) = await discards(session)
    assert (found, sorted(texts)) == (cause, ["aside", "first", "second", "steer"])
    assert "second" in "".join([piece async for piece in world.client.export(session.id, format="markdown")])

    model.otherwise = "ok"
    assert await world.client.resend(session.id) == await world.client.resend(session.id)
    await session.rest()
    assert model.requests[-1].texts("user") == texts


async def test_a_cancel_keeps_the_notices_of_plugins_and_shows_the_work_that_it_drops(world, model):
    def notice(text):
        return {"text": text, "source": {"kind": "plugin", "name": "jobs"}}

    session = await world.run(None, using=[Gates, slow_at(hooks.PRE_STEP)])
    await session.signal("inject", notice("undone"))
    await session.signal("followup", "first")
    await reached(session, "claimed")
    for message in ("before", notice("ended"), "after"):
        await session.signal("steer", message)
    await session.signal("followup", notice("due"))
    await session.signal("cancel")
    await release(session, "claimed")
    assert [one.text for one in (await session.rest()).inbox] == ["undone", "ended"]
    assert await discards(session) == [("user", ["first", "before", "after", "due"])]
    assert "due" in "".join([piece async for piece in world.client.export(session.id, format="markdown")])
    model.add("ok")
    await session.ask("next")
    assert [request.texts("user") for request in model.requests] == [["undone", "ended", "next"]]


@pytest.mark.parametrize("decision", [hooks.Reject("not today"), hooks.Enter(())], ids=["reject", "empty"])
async def test_what_a_hook_keeps_from_the_model_is_logged_with_its_text(world, decision):
    class Refuses(Plugin):
        @hook(hooks.PRE_STEP)
        async def refuse(self, step, next):
            return decision

    session = await world.run("Please.", using=[Refuses])
    assert (await discards(session), (await session.status()).queued) == ([("hook", ["Please."])], 0)


async def test_the_command_line_shows_what_it_discards_and_how_to_send_it_again(world, model):
    model.add(hold(gate := Gate()), "ok")
    session = await world.start("Work.", using=[])
    await gate.wait()
    with pytest.raises(PerdureError, match="no message of yours"):
        await world.client.resend(session.id)
    await session.signal("followup", "Then the café,\nplease.")
    shown = (await world.cli("cancel", session.id)).stderr
    assert "Discarded unread by a cancel:\n  | Then the café,\n  | please.\n" in shown
    assert (await world.cli(*shown.rpartition("again: perdure ")[2].split())).returncode == 0
    await session.rest()
    assert model.requests[-1].texts("user") == ["Work.", "Then the café,\nplease."]
