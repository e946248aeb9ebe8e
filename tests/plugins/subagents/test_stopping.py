"""Cancelling, closing, interrupting and restricting a tree of agents."""

from perdure.testing import Gate, call, calls, hold, say
from support.gates import reasons
from support.team import PLUGINS, children, closed, letters
from support.waiting import eventually


async def tree(world, cast, *, background):
    """A parent, a child and a grandchild whose reply is held."""
    gate = Gate()
    cast["boss"] = [call("subagent", prompt="@middle", run_in_background=background), "Waiting."]
    cast["middle"] = [calls(call("subagent", prompt="@leaf"), usage=(8, 1)), "Waiting too."]
    cast["leaf"] = [hold(gate, "So far", then=say(" so good."))]
    parent = await world.start("@boss", using=PLUGINS)
    await gate.wait()
    (middle,) = await children(parent)
    (leaf,) = await children(middle)
    await middle.until("turn/end")
    return gate, parent, middle, leaf


async def test_cancelling_a_call_stops_its_child_and_all_below_it(world, cast):
    gate, parent, middle, leaf = await tree(world, cast, background=False)
    await parent.signal("cancel", {"keep_inbox": True})
    await parent.rest()
    await closed(middle, leaf)
    assert await reasons(leaf) == [{"kind": "aborted", "cause": "parent"}]
    assert (await parent.results())[0].error.code == "ABORTED"
    assert await letters(parent) == []
    await eventually(gate.abandoned.is_set)


async def test_cancelling_an_idle_parent_stops_the_tree_and_wakes_nobody(world, cast):
    _, parent, middle, leaf = await tree(world, cast, background=True)
    await parent.until("turn/end")
    await parent.signal("cancel")
    status = await parent.rest()
    await closed(middle, leaf)
    assert (status.turn, status.queued) == (1, 1)
    assert "was cancelled" in status.inbox[0].text
    assert (await middle.endings(), await leaf.endings()) == (["completed"], ["aborted"])


async def test_closing_a_parent_closes_the_tree_for_good(world, cast):
    _, parent, middle, leaf = await tree(world, cast, background=True)
    await parent.signal("close")
    await closed(parent, middle, leaf)
    assert (await parent.handle.result())["usage"]["input_tokens"] == 8
    for session in (parent, middle, leaf):
        assert await session.types("session/closed", "session/end-seed") == ["session/closed"]


async def test_a_parent_sees_restricts_and_interrupts_its_grandchild(world, cast):
    _, parent, middle, leaf = await tree(world, cast, background=True)
    await parent.signal("configure", {"permission": "read-only"})
    assert (await leaf.until("session/configured")).body.options.permission == "read-only"

    cast["halt"] = [call("list_agents", scope="descendants"), call("interrupt_agent", agent_id=leaf.id)]
    await parent.ask("@halt")
    listing = (await parent.results())[1].message.text
    assert listing == f"{middle.id} [idle] @middle\n  {leaf.id} [running] @leaf"
    assert (await letters(middle))[-1].endswith("was cancelled. Its last message:\n\nSo far")
    (ending,) = await letters(parent)
    assert ending.endswith("finished. Its last message:\n\nNoted.")


async def test_a_childs_spending_uses_up_its_parents_budget_while_it_works(world, cast):
    gate = Gate()
    cast["boss"] = [
        calls(call("subagent", prompt="@held"), call("subagent", prompt="@greedy"), usage=(100, 0))
    ]
    cast["held"] = [calls(call("list_agents"), usage=(600, 0)), hold(gate)]
    cast["greedy"] = [calls(call("list_agents"), usage=(600, 0)), hold(gate)]
    parent = await world.run("@boss", using=["budget", *PLUGINS], max_tokens=1000)
    team = await children(parent, 2)
    assert (await parent.status()).usage.total_tokens == 1300
    assert (await reasons(parent))[-1]["code"] == "BUDGET"
    for child in team:
        assert (await child.events("session/opened"))[0].body.options.max_tokens == 900
        assert await child.endings() == ["aborted"]
