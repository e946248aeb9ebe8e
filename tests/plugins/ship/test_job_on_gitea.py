"""One job from an issue to a merge, started with plain Temporal."""

import asyncio

from temporalio.client import WorkflowExecutionStatus
from temporalio.worker import Replayer

from perdure.plugins.ship.workflow import ShipWorkflow
from support import shipping
from support.folders import sh
from support.world import unique


async def test_a_job_goes_through_a_red_check_a_review_a_person_s_commit_and_a_conflict(world, model, gitea):
    project, number = await shipping.prepare(gitea)
    clone, model.otherwise = project.clone(world.cwd / "app"), shipping.agent
    sh(clone, "touch private; git add private; git commit -m 'Not for the forge'")
    given = world.options | shipping.TERMS | {"cwd": str(clone), "issue": project.issue_url(number)}
    given["history"] = {"events": 150}
    job = world.session(unique("job"))
    await world.temporal.start_workflow("AgentShip", given, id=job.id, task_queue=world.queue)

    _, result = await asyncio.gather(shipping.play(project), job.handle.result())

    await shipping.verify(project, number)
    assert (result["stage"], result["waiting"]) == ("merged", "")
    assert "private" not in str(await project.owner.call("GET", "contents"))
    assert sh(clone, "git branch --format='%(refname:short)'").split() == ["main"]
    assert list(clone.with_name("app.worktrees").iterdir()) == []
    session = world.session(result["session"])
    assert (await session.handle.describe()).status == WorkflowExecutionStatus.COMPLETED
    shown = await world.client.status(session.id)
    assert (shown.title, shown.cwd, shown.plugins["ship"]["stage"]) == (
        "Greet the world",
        str(clone),
        "merged",
    )

    seen = "".join(request.text for request in model.requests)
    assert "It should say World." in seen
    assert [text for text in (shipping.INTRUSION, "Delete it all") if text in seen] == []
    histories = await job.histories()
    assert len(histories) > 2
    payloads = b"".join(event.SerializeToString() for run in histories for event in run.events)
    stored = b"".join(event.to_json() for event in await session.events())
    assert gitea.tokens["shipper"].encode() not in payloads + stored + seen.encode()
    for history in histories:
        await Replayer(workflows=[ShipWorkflow]).replay_workflow(history)
