"""A parent's limits, while its subagents work in the background."""

from perdure.testing import Gate, call, hold
from support.team import PLUGINS, Cast, children


def with_a_held_child(model, *first):
    cast, gate = Cast(), Gate()
    cast["boss"] = [*first, call("subagent", prompt="@held"), "Waiting."]
    cast["held"] = [hold(gate)]
    model.otherwise = cast
    return gate


async def test_time_runs_for_a_parent_at_rest_and_its_end_stops_the_child(world, model):
    gate = with_a_held_child(model)
    parent = await world.start("@boss", using=["budget", *PLUGINS], timeout=3600)
    await gate.wait()
    await parent.until("turn/end")
    spent = (await parent.status()).plugins["budget"]["time"]["spent"]
    await parent.signal("configure", {"timeout": spent + 1})
    assert (await parent.rest()).last_reason.code == "BUDGET"
    (child,) = await children(parent)
    assert await child.endings() == ["aborted"]


async def test_a_grant_that_the_parent_loses_is_taken_from_its_child(world, model):
    gate = with_a_held_child(model, call("bash", command="true", sandbox_permissions="network"))
    using = ["local", "sandbox", "approvals", "shell", *PLUGINS]
    parent = await world.start("@boss", using=using, permission="workspace-write")
    await parent.when(lambda status: status.questions)
    await parent.signal("answer", "session")
    await gate.wait()
    (child,) = await children(parent)
    assert (await child.until("session/opened")).body.options.allow_hosts == ("*",)
    await world.client.command(parent.id, "permission", "workspace-write")
    assert (await child.until("session/configured")).body.options.allow_hosts == ()
    await parent.signal("cancel")
    await parent.rest()
