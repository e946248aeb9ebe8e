import json
from itertools import pairwise

from perdure.plugin import Plugin, tool
from perdure.testing import Gate, call, calls, hold

GARDEN = "tend the garden"


class Chores(Plugin):
    @tool
    def sweep(self) -> str:
        """Sweep."""
        return "swept"

    @tool(on_demand=GARDEN)
    def dig(self, depth: int) -> str:
        """Dig a hole."""
        return f"dug {depth}"

    @tool(on_demand=GARDEN)
    def water(self) -> str:
        """Water the beds."""
        return "watered"

    @tool(on_demand="mend the roof")
    def climb(self, rungs: int) -> str:
        """Climb the ladder."""
        return f"climbed {rungs}"


EVERYTHING = ["climb", "dig", "load_tools", "sweep", "water", "use_tool"]


async def test_kindred_tools_load_together_and_outlive_compaction_continuing_and_resuming(world, model):
    model.add(call("load_tools", names=["dig", "fly"]), call("load_tools", names=["dig"]), "Loaded. " * 400)
    session = await world.run(using=[Chores, "on_demand", "compaction"], history={"events": 20})
    first, _, third = model.requests
    assert first.tools == ["load_tools", "sweep", "use_tool"] and "Dig a hole" not in str(first.body)
    assert "- climb: mend the roof\n- dig, water: tend the garden" in first.texts("system")[0]
    assert third.texts("tool") == [
        "Error: there is no tool named 'fly'. You can load: climb, dig, water.",
        "Loaded: dig, water.",
    ]
    model.otherwise = "Fine."
    await session.ask()
    await session.signal("compact")
    await session.until("compaction/end")
    await session.ask()
    assert model.requests[-1].texts("tool") == [] and len(await session.histories()) > 1
    await session.signal("close")
    await session.handle.result()
    await world.run("Again.", id=session.id)
    assert (third.tools, third.late_tools) == (first.tools, ["dig", "water"])
    assert {tuple(request.tools) for request in model.requests[-2:]} == {
        ("dig", "load_tools", "sweep", "water", "use_tool")
    }
    assert len({request.texts("system")[0] for request in model.requests}) == 1


async def test_a_tool_that_is_not_loaded_can_be_called_and_a_wrong_guess_brings_its_schema(world, model):
    model.add(calls(call("dig", depth=2), call("climb", steps=3), call("watr")), "Done.")
    await world.run(using=[Chores, "on_demand"])
    dug, guessed, misspelt = model.requests[1].texts("tool")
    assert dug == "dug 2" and "Its arguments are: rungs" in guessed and "Did you mean water?" in misspelt
    assert model.requests[1].late_tools == ["climb", "dig", "water"]


async def test_a_session_that_began_without_the_plugin_keeps_its_tools(world, model):
    model.otherwise = "Fine."
    session = await world.run(using=[Chores])
    await session.signal("close")
    await session.handle.result()
    await world.run("Again.", id=session.id, using=[Chores, "on_demand"])
    assert [request.tools for request in model.requests] == [["climb", "dig", "sweep", "water"], EVERYTHING]


async def test_settings_choose_what_is_left_out_and_with_nothing_to_load_there_is_no_loader(world, model):
    model.otherwise = "Fine."
    for config in ({"always": ["c*"], "also": {"sw*": "clean"}}, {"always": ["*"]}):
        await world.run(using=[Chores, {"plugin": "on_demand", "config": config}])
    chosen, everything = model.requests
    assert chosen.tools == ["climb", "load_tools", "use_tool"] and "- sweep: clean" in chosen.text
    assert everything.tools == ["climb", "dig", "sweep", "water"] and "More tools" not in everything.text


async def test_code_mode_declares_only_what_is_loaded_and_programs_can_call_the_rest(world, model):
    model.add(call("run_code", code="await load_tools(['water'])\nreturn await climb(4)"), "Done.")
    await world.run(using=[Chores, "on_demand", "code"])
    before, after = (request.texts("system")[0] for request in model.requests)
    assert "def sweep" in before and "def dig" not in before and "def climb" not in before
    assert "def dig" in after and "climbed 4" in model.requests[1].texts("tool")[0]


async def test_the_standard_preset_leaves_out_its_rare_tools_until_a_goal_needs_its_own(world, model):
    model.add("Fine.", hold(Gate()))
    session = await world.run()
    assert {"bash", "read", "subagent", "load_tools"} <= set(model.requests[0].tools)
    assert {"workflow", "schedule_create", "update_goal", "send_message"}.isdisjoint(model.requests[0].tools)
    await world.client.command(session.id, "goal", "Tidy up.")
    await model.arrived(2)
    assert "update_goal" in model.requests[1].late_tools and "workflow" not in model.requests[1].late_tools


async def test_each_request_starts_with_the_last_as_tools_load_and_modes_change(world, model):
    model.add(
        call("load_tools", names=["schedule_list"]),
        call("use_tool", name="schedule_list", arguments={}),
        call("use_tool", name="wait_for", arguments='{"timeout_seconds": "soon"}'),
        call("schedule_list"),
        "Done.",
    )
    model.otherwise = "Fine."
    session = await world.run(history={"events": 40})
    await world.client.command(session.id, "plan", "on")
    await session.ask()
    await world.client.command(session.id, "plan", "off")
    await session.signal("configure", {"permission": "read-only"})
    await session.ask()
    for earlier, later in pairwise(model.requests):
        assert later["tools"] == earlier["tools"]
        assert later.messages[: len(earlier.messages)] == earlier.messages
    logged = [event.body.name for event in await session.events("tool/call")]
    assert logged == ["load_tools", "schedule_list", "wait_for", "schedule_list"]
    sent = [each["function"] for message in later.messages for each in message.get("tool_calls", ())]
    assert [each["name"] for each in sent] == ["load_tools", *["use_tool"] * 3]
    assert json.loads(sent[2]["arguments"]) == {"name": "wait_for", "arguments": {"timeout_seconds": "soon"}}
    _, listed, refused, again = later.texts("tool")
    assert listed == again and "timeout_seconds" in refused and len(model.requests) == 7
