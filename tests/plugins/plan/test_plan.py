from itertools import pairwise

from perdure.testing import Gate, call
from support.gates import Gates

PLAN = "# Split the parser\n\n1. Move the lexer out."


async def test_a_plan_is_revised_until_the_user_approves_and_every_request_extends_the_last(world, model):
    model.add(
        call("exit_plan_mode", plan="No title"),
        call("exit_plan_mode", plan=PLAN),
        call("exit_plan_mode", plan=PLAN + "\n2. Test it."),
        call("exit_plan_mode", plan=PLAN),
        "Done.",
    )
    session = await world.start(using=["plan"], history={"events": 30})
    assert (await world.client.command(session.id, "plan", "Tidy the parser.")).text == "Plan mode is on."
    status = await session.when(lambda status: status.questions)
    [first] = status.questions
    assert (first.kind, first.title, first.detail) == ("plan", "Split the parser", PLAN)
    assert status.plugins == {"plan": {"active": True}}
    assert "Tidy the parser." in model.requests[0].text and "Plan mode is on" in model.requests[0].text

    await world.client.answer(session.id, first.id, choice="reject", text="Add a test.")
    [second] = (await session.when(lambda status: status.questions not in ((), (first,)))).questions
    assert "Add a test." in model.requests[2].texts("tool")[-1]
    await world.client.answer(session.id, second.id, choice="approve")
    assert (await session.rest()).plugins == {}

    assert "Plan mode is off." in model.requests[3].texts()[-1]
    codes = [result.error and result.error.code for result in await session.results()]
    assert codes == ["INVALID_ARGS", None, None, "NOT_IN_PLAN_MODE"]
    for before, after in pairwise(model.requests):
        assert after.messages[: len(before.messages)] == before.messages
        assert after["tools"] == before["tools"]
    assert len(await session.histories()) > 1


async def test_a_switch_in_mid_step_waits_for_the_next_and_survives_a_resume_and_a_fork(world, model):
    gate = Gate()
    model.add(call("echo", text="a").after(gate), "Planning.")
    session = await world.start("Go.", using=["plan", Gates])
    await gate.wait()
    assert "from the next step" in (await world.client.command(session.id, "plan")).text
    gate.release()
    await session.rest()
    assert await session.types("tool/result", "plan/mode") == ["tool/result", "plan/mode"]
    assert ["Plan mode is on" in request.text for request in model.requests] == [False, True]

    await session.signal("close")
    await session.handle.result()
    fork = world.session(await world.client.fork(session.id))
    assert (await fork.rest()).plugins["plan"] == {"active": True}
    await world.client.command(session.id, "plan", "OFF")
    assert [event.body.active for event in await session.events("plan/mode")] == [True, False]
