import os
import sqlite3
from contextlib import closing

import pytest

from support import shipping
from support.ship_chaos import soak
from support.waiting import eventually
from support.world import unique

SEED, RUNS, LANES = (
    int(os.environ.get(name, usual)) for name, usual in (("SEED", 1), ("RUNS", 20), ("LANES", 4))
)


@pytest.mark.soak
@pytest.mark.timeout(0)
async def test_each_outward_act_happens_once_whatever_is_killed(tmp_path):
    await soak(tmp_path, range(SEED, SEED + RUNS), LANES)


@pytest.mark.soak
async def test_a_job_gets_past_a_conflict_that_only_gitea_still_sees(world, model, gitea):
    project = await gitea.project({"greeting": "Hello\n"})
    await project.protect(approvals=1)
    number, model.otherwise = await project.writer.open_issue("Greet the world"), shipping.agent
    given = world.options | shipping.TERMS | {"cwd": str(project.clone(world.cwd / "app"))}
    job = world.session(unique("job"))
    await world.temporal.start_workflow(
        "AgentShip", given | {"issue": project.issue_url(number)}, id=job.id, task_queue=world.queue
    )

    async def tested():
        return [pull for pull in await project.pulls() if pull["mergeable"]]

    [pull] = await eventually(tested, "Gitea to test the merge")
    with closing(sqlite3.connect(gitea.folder / "data/gitea.db", timeout=30)) as database, database:
        database.execute(
            "UPDATE pull_request SET status = 0 WHERE id = ?", [pull["id"]]
        )  # As a crash leaves it.
    await project.writer.review(pull["number"], "APPROVED")

    assert (await job.handle.result())["stage"] == "merged"
    messages = [each["commit"]["message"] for each in await project.owner.every("commits?sha=main")]
    assert messages.count("Have the forge test the merge again\n") == 1
