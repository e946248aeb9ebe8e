import pytest

from perdure.core import events as ev
from perdure.core.errors import ToolError
from perdure.core.fold import Fold
from perdure.core.messages import Usage
from perdure.core.options import Options
from perdure.core.registry import Registry
from perdure.plugins.budget.records import MAX_GAP_MS, Spending, remaining
from perdure.testing import Gate, call, calls, say
from support.gates import Gates
from support.waiting import eventually

PLUGINS = ["budget", Gates]


def codes(events):
    return [event.body.reason.code for event in events]


async def test_a_steer_at_the_step_limit_reaches_the_model_once_the_budget_is_raised(world, model):
    gate = Gate()
    model.add(say("First.").after(gate), "Second.")
    session = await world.start("Go.", using=PLUGINS, max_steps=1)
    await gate.wait()
    await session.signal("steer", "Mind the tests.")
    await session.when(lambda status: status.queued)
    gate.release()
    status = await session.rest()
    assert (status.last_reason.code, status.last_reason.reason) == (
        "BUDGET",
        "the budget is used up (steps: 1 of 1)",
    )
    assert [queued.text for queued in status.inbox] == ["Mind the tests."]
    assert (await session.ask("And the docs.")).last_reason.code == "BUDGET"
    assert len(model.requests) == 1

    await session.signal("configure", {"max_steps": 2})
    status = await session.rest()
    assert (status.last_answer, status.last_reason.kind, status.queued) == ("Second.", "completed", 0)
    assert model.requests[1].texts("user")[:3] == ["Go.", "Mind the tests.", "And the docs."]


async def test_the_command_line_stops_with_its_own_code_and_goes_on_with_a_larger_budget(world, model):
    model.add(call("echo"), "Done.")
    session = await world.start(using=PLUGINS)
    await session.rest()
    stopped = await world.cli("run", "Go.", "--id", session.id, "--max-steps", 1)
    assert stopped.returncode == 5 and "steps: 1 of 1" in stopped.stderr
    resumed = await world.cli("run", "--id", session.id, "--max-steps", 2)
    assert (resumed.returncode, resumed.stdout) == (0, "Done.\n")


async def test_tokens_and_money_stop_the_agent_and_the_command_shows_and_lifts_them(world, model):
    model.add(calls(call("echo"), usage=(900, 100)), calls(call("echo"), usage=(900, 100)), "Done.")
    with world.provider(models={"scripted": {"price": {"input": 1000, "output": 1000}}}) as route:
        session = await world.run(using=PLUGINS, max_tokens=1000, max_cost=1.5, **route)
        assert "tokens: 1,000 of 1,000" in (await session.rest()).last_reason.reason
        shown = await world.client.command(session.id, "budget", "tokens none")
        assert "tokens: 1,000\ncost: 1 of 1.5\n" in shown.text
        assert "cost: 2 of 1.5" in (await session.rest()).last_reason.reason
        for wrong in ("cost", "cost lots", "steps 1.5", "time -1h", "cost nan", "money 3"):
            assert (await world.client.command(session.id, "budget", wrong)).kind == "error"
        await world.client.command(session.id, "budget", "Cost 10")
        assert (await session.ask()).last_answer == "Done."


async def test_a_budget_of_money_with_no_price_stops_before_the_first_request(world, model):
    model.add("Done.")
    session = await world.run(using=PLUGINS, max_cost=1)
    reason = (await session.rest()).last_reason
    assert reason.code == "BUDGET" and 'models."scripted"' in reason.reason
    assert model.requests == []
    with world.provider(models={"scripted": {"price": {"input": 1, "output": 1}}}) as route:
        await session.signal("configure", route)
        assert (await session.ask()).last_answer == "Done."
    assert model.requests[0].texts("user")[0] == "Go."


async def test_a_timeout_stops_a_long_command_and_then_every_message(world, model):
    model.add(call("bash", command="touch started; sleep 600", timeout_ms=600_000))
    session = await world.start("Go.", using=["budget", "local", "shell"])
    await eventually((world.cwd / "started").exists)
    worked = (await session.events("tool/call"))[0].time - (await session.events("turn/start"))[0].time
    await session.signal("configure", {"timeout": worked / 1000 + 1.5})
    await session.rest()
    assert [result.error.code for result in await session.results()] == ["ABORTED"]
    outcome = await world.client.ask(session.id, "More.")
    assert "time:" in outcome.reason.reason
    assert codes(await session.events("turn/end")) == ["BUDGET", "BUDGET"]
    assert [queued.text for queued in (await session.rest()).inbox] == ["More."]


def test_time_counts_work_but_not_rest_a_person_or_a_sleeping_machine():
    completed = ev.EndReason(kind="completed")
    timeline = [
        (0, ev.TurnStart(turn=1)),
        (5, ev.PersonAsked(id="q", kind="approval", title="May I?")),
        (50, ev.PersonAnswered(id="q")),
        (52, ev.TurnEnd(turn=1, reason=completed)),
        (70, ev.TurnStart(turn=2)),
        (30_000, ev.TurnEnd(turn=2, reason=completed)),
    ]
    clock = Spending()
    for seq, (seconds, body) in enumerate(timeline):
        clock.apply(ev.Event.of(body, seq, seconds * 1000))
    assert clock.worked_ms == 7000 + MAX_GAP_MS


def test_a_subagent_gets_what_is_left_and_its_spending_counts():
    fold = Fold(Registry(), plugins={"budget": Spending(worked_ms=4000)})
    fold.session.options = options = Options(max_steps=5, max_cost=2, timeout=10)
    spent = ev.UsageAdded(source="child", usage=Usage(input_tokens=7), cost=0.5, steps=3)
    fold.apply(ev.Event.of(spent, 0, 0))
    assert options.adjusted(remaining(fold)) == Options(max_steps=2, max_cost=1.5, timeout=6)
    fold.apply(ev.Event.of(spent, 1, 0))
    with pytest.raises(ToolError, match="steps: 6 of 5"):
        remaining(fold)
