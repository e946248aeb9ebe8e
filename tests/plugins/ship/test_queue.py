"""A queue of labelled issues."""

import pytest
from temporalio.api.workflowservice.v1 import DeleteWorkflowExecutionRequest
from temporalio.service import RPCError
from temporalio.worker import Replayer

from perdure.client.queues import Queue
from perdure.core.errors import SetupError
from perdure.plugins.ship.queue import QueueInput, QueueStatus, Taken
from perdure.plugins.ship.records import job_id, session_of_issue
from perdure.plugins.ship.workflow import QueueWorkflow
from perdure.testing import say
from support.waiting import eventually
from support.world import unique

PRICED = {"price": {"input": 1000, "output": 1000}}


def test_the_shares_of_open_jobs_never_add_up_to_more_than_the_budget():
    def share(*open, **fields):
        jobs = [Taken(number=1, session="s", cost=cost, allowed=allowed) for cost, allowed in open]
        return QueueStatus(id="q", at_once=3, jobs=jobs, **{"max_cost": 30} | fields).share()

    assert share(max_cost=None) is None
    assert [share(), share((0, 10)), share((0, 10), (9, 10))] == [10, 10, 10]
    assert share((0, 10), (9, 10), ended=1, spent=2) == 8
    assert share((0, 10), (14, 10)) == 6  # One step may pass a limit.
    assert share((0, 10), (0, 20)) == 0  # Its user has raised one.
    assert share(ended=4, spent=20) == 5
    assert share(ended=4, spent=25) == 0


@pytest.mark.parametrize(
    "fields", [{"label": "a,b"}, {"label": " "}, {"issue": "https://x/a/b/issues/1"}, {"workspace": "w"}]
)
def test_an_input_that_no_job_could_use_is_refused(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        QueueInput.model_validate({"label": "good first issue"} | fields)


# Temporal takes half a minute to delete a workflow.
@pytest.mark.parametrize("forgetful", ["store", pytest.param("temporal", marks=pytest.mark.soak)])
async def test_each_issue_is_taken_once_within_the_budget_whoever_forgets(world, model, gitea, forgetful):
    project = await gitea.project()
    first, clash, second, third, plain = [await project.writer.open_issue(f"Issue {n}") for n in range(5)]
    for number in (first, clash, second):
        await project.writer.label(number, "perdure")
    taken_name = f"perdure/{session_of_issue(project.repo, clash)}"
    await project.owner.call("POST", "branches", {"new_branch_name": taken_name})
    model.otherwise = say("There is nothing to change.", usage=(900, 100))
    queue = Queue(world.client, world.session(unique("queue")).id)
    jobs = {number: world.session(job_id(project.repo, number)).handle for number in (first, second, third)}
    for number in jobs:
        world.session(session_of_issue(project.repo, number))

    async def until(condition):
        async def seen():
            return status if condition(status := await queue.status()) else None

        return await eventually(seen, "the queue to get there")

    def resting(*numbers):
        return lambda status: (
            [job.number for job in status.jobs if job.line.startswith("stopped")] == [*numbers]
        )

    with world.provider(**PRICED) as priced:
        given = (
            world.options | priced | {"label": "perdure", "at_once": 1, "max_cost": 1000, "preset": "minimal"}
        )
        input = QueueInput(**given, poll_seconds=0.3, history={"events": 60})
        await queue.start(input, set())
        with pytest.raises(SetupError, match="needs a clone"):
            await queue.first_look()

        input = input.replace(cwd=str(project.clone(world.cwd / "app")))
        await queue.start(input, set())
        status = await until(resting(first))
        assert (status.backlog, status.waiting, status.jobs[0].allowed) == (
            2,
            "waiting for a job to end",
            1000,
        )
        assert not await queue.start(input.replace(at_once=2, max_cost=5), {"at_once"})
        await until(lambda status: status.waiting == "its open jobs hold the rest of the budget")

        await queue.start(input, {"at_once"})
        await jobs[first].cancel()
        status = await until(resting(second))
        assert (status.ended, status.spent, status.jobs[0].allowed) == (1, 1, 999)
        assert [each.startswith(f"#{clash}: ") and taken_name in each for each in status.failures] == [True]
        await eventually(lambda: Queue.all_running(world.client), "Temporal to list the queue")
        histories = await world.session(queue.id).histories()
        assert len(histories) > 1
        for history in histories:
            await Replayer(workflows=[QueueWorkflow]).replay_workflow(history)

        await queue.stop()
        assert await Queue.all_running(world.client) == []
        if forgetful == "temporal":
            await forget(world.temporal, jobs[first])
        else:
            await world.store.remove(session_of_issue(project.repo, first))
        await project.writer.close(clash)
        await project.writer.label(third, "perdure")
        await queue.start(input, set())
        status = await queue.first_look()
        assert ([job.number for job in status.jobs], status.backlog) == ([second], 1)
        await queue.stop()

    assert (len(model.requests), await exists(jobs[third])) == (2, False)
    assert await world.store.session(session_of_issue(project.repo, plain)) is None


async def exists(handle):
    try:
        return bool(await handle.describe())
    except RPCError:
        return False


async def forget(temporal, handle):
    """As the end of the namespace's retention does."""
    request = DeleteWorkflowExecutionRequest(
        namespace="default", workflow_execution={"workflow_id": handle.id}
    )
    await temporal.workflow_service.delete_workflow_execution(request)

    async def gone():
        return not await exists(handle)

    await eventually(gone, "Temporal to forget the job")
