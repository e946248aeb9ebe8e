"""Starting children, hearing from them, and what they inherit."""

from perdure.core.extension import tool
from perdure.plugins.subagents.workflow import Subagents
from perdure.testing import Gate, call, calls, error, hold, say
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin
from support.invariants import check_log
from support.team import PLUGINS, children, closed, last_id, letters


def waited(prompt, tool="subagent", **arguments):
    return call(tool, prompt=prompt, run_in_background=False, **arguments)


async def test_foreground_children_work_at_once_and_each_result_says_how_its_child_ended(world, cast):
    first, second, long = Gate(), Gate(), "é" * 200_000
    cast["boss"] = [
        calls(waited("@a", description="Count"), waited("@b"), waited("@broken"), usage=(1, 1)),
        say("Done.", usage=(1, 1)),
    ]
    cast["a"] = [say("Seven.", usage=(100, 10)).after(first)]
    cast["b"] = [say(long, usage=(200, 20)).after(second)]
    cast["broken"] = [calls(call("list_agents"), text="Half way."), error(400, "no such model")]
    parent = await world.start("@boss", using=PLUGINS, once=True)
    await first.wait()
    await second.wait()
    second.release()
    first.release()
    result = await parent.handle.result()

    a, b, broken = cast.requests["boss"][1].texts("tool")
    assert (a, b) == ("Seven.", long)
    assert broken.startswith("Error: the subagent failed") and "no such model" in broken
    assert broken.endswith("Half way.")
    assert (result["usage"], result["steps"]) == ({"input_tokens": 302, "output_tokens": 32}, 6)
    assert "report" not in cast.requests["a"][0].tools + cast.requests["boss"][0].tools
    assert "@boss" not in cast.requests["a"][0].text

    team = await children(parent, 3)
    await closed(*team)
    assert (await team[0].handle.describe()).parent_id == parent.id
    assert sum(event.ByteSize() for event in (await parent.histories())[0].events) < len(long)
    listing = (await world.cli("ls")).stdout.splitlines()
    top = next(index for index, line in enumerate(listing) if line.startswith(parent.id))
    assert any(line.index(team[0].id) > 0 and "Count" in line for line in listing[top:] if team[0].id in line)


async def test_a_background_child_reports_ends_and_is_resumed_by_its_parent_or_a_person(world, cast):
    gate = Gate()
    cast["boss"] = [call("subagent", prompt="@scout", description="Scout"), "Waiting."]
    cast["scout"] = [
        calls(call("report", output="One."), call("report", output="Two.")).after(gate),
        "Three.",
    ]
    cast["more"] = [
        call("list_agents"),
        lambda r: call("send_message", subagent_id=last_id(r), message="@again"),
    ]
    cast["again"] = [say("Four.", usage=(5, 1))]
    cast["person"] = [say("Five.", usage=(7, 1))]
    parent = await world.start("@boss", using=PLUGINS)
    await parent.until("turn/end")
    (child,) = await children(parent)
    status = await parent.status()
    assert status.busy and status.plugins["subagents"]["agents"] == [{"id": child.id, "label": "Scout"}]
    gate.release()
    await parent.rest()
    await closed(child)
    await parent.ask("@more")
    await closed(child)
    assert "Three." in cast.requests["again"][0].text
    assert (await parent.results())[1].message.text == f"{child.id} [ready] Scout"

    await world.client.ask(child.id, "@person")
    await parent.when(lambda status: status.usage.input_tokens == 12 and not status.busy)
    lead = f"The subagent {child.id} (Scout)"
    assert await letters(parent) == [
        f"{lead} reports:\n\nOne.",
        f"{lead} reports:\n\nTwo.",
        *(f"{lead} finished. Its last message:\n\n{text}" for text in ("Three.", "Four.", "Five.")),
    ]
    check_log(await parent.events())


async def test_a_fork_sees_finished_turns_and_no_child_gets_more_than_its_parent(world, cast):
    cast["first"] = ['"The password is swordfish."']
    cast["boss"] = [waited("@fork", "subagent_fork"), '"Done."']
    cast["fork"] = [waited("@leaf"), "Forked."]
    cast["leaf"] = [say("Deep.", usage=(9, 1))]
    plugins = ["output_schema", {"plugin": "subagents", "config": {"max_depth": 2}}]
    options = {"permission": "read-only", "approvals": "ask", "output_schema": {"type": "string"}}
    parent = await world.run("@first", using=plugins, **options)
    status = await parent.ask("@boss")

    (fork,) = await children(parent)
    (leaf,) = await children(fork)
    assert (await parent.results())[0].message.text == "Forked."
    assert "swordfish" in cast.requests["fork"][0].text and "@boss" not in cast.requests["fork"][0].text
    assert "swordfish" not in cast.requests["leaf"][0].text
    assert "subagent" in cast.requests["fork"][0].tools and cast.requests["leaf"][0].tools == []
    assert status.usage.total_tokens == 10
    for depth, child in enumerate((fork, leaf), 1):
        opened = (await child.events("session/opened"))[-1].body
        assert (opened.header.delegation_depth, opened.header.cwd) == (depth, str(world.cwd))
        assert (opened.options.permission, opened.options.approvals) == ("read-only", "never")


async def test_bad_calls_are_refused_and_a_preset_needs_the_consent_of_the_config(world, cast):
    bare = world.preset("retry")
    cast["boss"] = [
        calls(
            waited(" "),
            waited("@a", preset="minimal"),
            call("send_message", subagent_id="nobody", message="Hi."),
            call("interrupt_agent", agent_id="nobody"),
            waited("@a", preset="missing"),
            waited("@a", preset=bare),
        )
    ]
    cast["a"] = [say("I lack the plugin.", usage=(3, 1))]
    parent = await world.run(
        "@boss", using=[{"plugin": "subagents", "config": {"presets": [bare, "missing"]}}]
    )
    results = await parent.results()
    assert [result.error.code for result in results[:5]] == ["INVALID_ARGS"] * 4 + ["SUBAGENT_FAILED"]
    assert "missing" in results[4].message.text
    assert results[5].message.text == "I lack the plugin."
    assert (await parent.status()).usage.total_tokens == 4
    offered = {t["function"]["name"]: t["function"]["parameters"] for t in cast.requests["boss"][0]["tools"]}
    assert offered["subagent"]["properties"]["preset"]["enum"] == [bare, "missing"]


class Racing(Plugin):
    @tool
    async def race(self, call: Call) -> list[str]:
        """Takes the first answer, and cancels the other child."""
        team, keys = self.agent.plugin(Subagents), [f"{call.key}/quick", f"{call.key}/slow"]
        team.launch(keys[0], "@quick", model="small", output_schema={"type": "array"})
        assert team.launch(keys[1], "@slow") == team.launch(keys[1], "@slow")
        await call.wait(lambda: team.ending(keys[0]))
        team.cancel(keys[1])
        await call.wait(lambda: team.ending(keys[1]))
        quick, slow = map(team.ending, keys)
        for key in keys:
            team.forget(key)
        assert team.state.children == {}
        return [quick.content[0].text, slow.outcome]


async def test_another_plugin_can_launch_await_cancel_and_forget_children(world, cast):
    cast["boss"], cast["quick"], cast["slow"] = [call("race")], ["No.", "[1]"], [hold(Gate())]
    parent = await world.run("@boss", using=["output_schema", "subagents", Racing])
    assert (await parent.results())[0].message.text == '["[1]","was cancelled"]'
    assert cast.requests["quick"][0]["model"] == "small"
    assert await letters(parent) == []


async def test_in_the_standard_preset_a_child_works_in_the_folder_and_only_reads_in_plan_mode(world, cast):
    for name in ("built", "planned"):
        cast[name] = [waited(f"@write_{name}")]
        cast[f"write_{name}"] = [call("write", file_path=name, content="Text."), "Tried."]
    parent = await world.run("@built")
    await world.client.command(parent.id, "plan")
    await parent.ask("@planned")
    assert [result.message.text for result in await parent.results()] == ["Tried.", "Tried."]
    assert [path.name for path in world.cwd.iterdir()] == ["built"]
    assert {"ask_user_question", "exit_plan_mode"}.isdisjoint(cast.requests["write_planned"][0].tools)
