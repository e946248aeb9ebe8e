"""Agents driven with nothing of ours."""

import asyncio
import json
import subprocess

from temporalio import workflow
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from perdure.testing import Gate, hold
from support.waiting import eventually
from support.world import unique


async def test_the_temporal_cli_alone_starts_steers_and_reads_an_agent(world, server):
    id = world.session(unique("agent")).id

    async def temporal(verb, *arguments):
        command = [server.command[0], "workflow", verb, "--address", server.address, "-w", id, *arguments]
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, check=True)
        return done.stdout

    async def at_rest():
        (status,) = json.loads(await temporal("query", "--type", "status", "-o", "json"))["queryResult"]
        return None if status["busy"] else status

    world.model.add(hold(gate := Gate(), "Bonjour"), "Hallo.")
    await temporal("start", "--type", "Agent", "--task-queue", world.queue, "-i", json.dumps(world.options))
    await temporal("signal", "--name", "followup", "-i", '"Say hello."')
    await gate.wait()
    await temporal("signal", "--name", "steer", "-i", '"In German."')
    gate.release()
    status = await eventually(at_rest)
    assert (status["last_answer"], status["turn"]) == ("Hallo.", 1)
    assert "In German." in world.model.requests[1].texts("user")


@workflow.defn
class Review:
    @workflow.run
    async def run(self, input: dict, task_queue: str) -> str:
        id = f"{workflow.info().workflow_id}-agent"
        result = await workflow.execute_child_workflow("Agent", input, id=id, task_queue=task_queue)
        return f"{result['reason']['kind']}: {result['answer']}"


async def test_a_once_agent_is_the_child_of_another_workflow(world):
    world.model.add("Looks good.")
    queue, input = unique("theirs"), world.options | {"prompt": "Review it.", "once": True}
    runner = UnsandboxedWorkflowRunner()
    async with Worker(world.temporal, task_queue=queue, workflows=[Review], workflow_runner=runner):
        result = await world.temporal.execute_workflow(
            Review.run, args=[input, world.queue], id=unique("review"), task_queue=queue
        )
    assert result == "completed: Looks good."
