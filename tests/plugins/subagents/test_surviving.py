"""A report or an ending arrives once, whatever happens to either side."""

import runpy
from pathlib import Path

from perdure.testing import Gate, call, calls, hold, say
from support.histories import replay
from support.invariants import check_log
from support.team import PLUGINS, children, closed, last_id, letters
from support.waiting import eventually

FANOUT = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "fanout.py"))


async def test_both_sides_continue_as_new_and_a_terminated_child_is_found_and_resumed(world, cast):
    gate = Gate()
    cast["boss"] = [call("subagent", prompt="@talker", description="T"), "Waiting."]
    cast["talker"] = [*(calls(call("report", output=f"R{n}"), text=f"At {n}") for n in range(3)), hold(gate)]
    cast["more"] = [lambda request: call("send_message", subagent_id=last_id(request), message="@again")]
    cast["again"] = ["Back."]
    parent = await world.start("@boss", using=PLUGINS, history={"events": 30})
    await gate.wait()
    (child,) = await children(parent)
    await parent.until("subagent/heard", 3)
    await parent.when(lambda status: status.phase == "idle")
    assert len(await parent.histories()) > 1 and len(await child.histories()) > 1

    await child.handle.terminate()
    await parent.rest()
    await parent.ask("@more")
    lead = f"The subagent {child.id} (T)"
    assert await letters(parent) == [
        *(f"{lead} reports:\n\nR{n}" for n in range(3)),
        f"{lead} was interrupted: its run was terminated. Its last message:\n\nAt 2",
        f"{lead} finished. Its last message:\n\nBack.",
    ]
    await closed(child)
    await replay([*await parent.histories(), *await child.histories()])


async def test_a_terminated_parent_gets_what_it_missed_when_it_resumes(world, cast):
    gates = Gate(), Gate()
    cast["boss"] = [
        call("subagent", prompt="@back"),
        call("subagent", prompt="@fore", run_in_background=False),
    ]
    cast["back"] = [call("report", output="Early."), call("report", output="Late.").after(gates[0]), "Back."]
    cast["fore"] = [say("Fore.", usage=(40, 2)).after(gates[1])]
    parent = await world.start("@boss", using=PLUGINS)
    back, fore = await children(parent, 2)
    await parent.until("subagent/heard")
    await parent.handle.terminate()
    for gate in gates:
        gate.release()
    await closed(back, fore)

    for _ in range(2):
        await world.client.recover(parent.id)
        status = await parent.rest()
        said = [text.rpartition("\n")[2] for text in await letters(parent)]
        assert (said, status.usage.total_tokens) == (["Early.", "Late.", "Back.", "Fore."], 42)
    check_log(await parent.events())


async def test_a_foreground_call_waits_across_runs_while_a_person_steers_its_child(world, cast):
    gate = Gate()
    cast["boss"] = [call("subagent", prompt="@slow", run_in_background=False)]
    cast["slow"], cast["turn"] = [say("Left.").after(gate)], ["Right."]
    parent = await world.start("@boss", using=PLUGINS, history={"events": 20})
    await gate.wait()
    (child,) = await children(parent)

    async def continued():
        return (await parent.handle.describe()).run_id != (await child.handle.describe()).parent_run_id

    await parent.signal("inject", "Anything.")
    await eventually(continued, "the parent to continue as new")
    await world.client.steer(child.id, "@turn")
    gate.release()
    await parent.rest()
    assert [result.message.text for result in await parent.results()] == ["Right."]
    assert await parent.types("subagent/started") == ["subagent/started"]


async def test_a_dozen_children_answer_once_each_though_the_worker_is_killed(mortal):
    outcome = await FANOUT["fan_out"](mortal, children=12, kills=2, using=PLUGINS)
    assert outcome.faults == {"lost": 0, "repeated": 0, "miscounted tokens": 0, "left open": 0}
    assert outcome.kills == 2
