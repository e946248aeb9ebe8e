"""Deploys in the middle of a turn."""

from contextlib import AsyncExitStack, aclosing

import pytest
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.client import Client
from temporalio.common import WorkerDeploymentVersion
from temporalio.service import RPCError

from perdure import worker
from perdure.core.errors import SetupError
from perdure.core.options import Options
from perdure.host.doctor import Doctor
from perdure.testing import Gate, call, say
from support.histories import replay
from support.plugins import installed, needs
from support.waiting import eventually
from support.world import World, unique

PLUGINS = [*installed("visibility", "upgrade"), "local", "files", "shell"]


@pytest.fixture
async def own(temporal, services, model, tmp_path):
    """Agents on a task queue that no worker polls yet."""
    async with World(temporal, services, unique("queue"), model, tmp_path / "work") as world:
        yield world


async def make_current(world, build):
    request = SetWorkerDeploymentCurrentVersionRequest(
        namespace="default", deployment_name=world.queue, build_id=build
    )

    async def accepted():
        try:
            return [await world.temporal.workflow_service.set_worker_deployment_current_version(request)]
        except RPCError:
            return None

    await eventually(accepted, f"{build} to become current")


async def build_of(session):
    info = (await session.handle.describe()).raw_description.workflow_execution_info
    return info.versioning_info.deployment_version.build_id


@needs("upgrade")
async def test_agents_move_to_a_new_version_in_mid_turn_and_at_rest(own, model, monkeypatch):
    def running(build, **role):
        version = WorkerDeploymentVersion(own.queue, build)
        return worker.running(own.temporal, own.services, task_queue=own.queue, version=version, **role)

    moved = False

    def next_step(request):
        return say("Done.") if moved else call("bash", command="echo line >> lines")

    async def advised():
        return "set-current-version" in (await workers_check()).text

    async def workers_check():
        async with aclosing(Doctor("agents", Options()).examine()) as findings:
            return await anext(each async for each in findings if each.check == "workers")

    for name in ("TEMPORAL_ADDRESS", "PERDURE_TASK_QUEUE"):
        monkeypatch.setenv(name, own.env[name])
    gate = Gate()
    model.add("Resting.", call("bash", command="echo line >> lines").after(gate), *[next_step] * 1000)
    async with running("none", role="workspace", workspace="files"), running("two", role="agents"):
        async with running("one", role="agents"):
            await eventually(advised, "the doctor to miss a current version")
            await make_current(own, "one")
            resting = await own.run(using=PLUGINS, workspace="files")
            assert (await workers_check()).state == "ok"
            working = await own.start("Go.", using=PLUGINS, workspace="files")
            await model.arrived(2)
            await make_current(own, "two")
            assert await build_of(working) == await build_of(resting) == "one"
            gate.release()

            async def both_moved():
                if await build_of(resting) == "one":
                    await resting.signal("upgrade")
                return await build_of(working) == await build_of(resting) == "two"

            await eventually(both_moved, "both agents to move")
        moved = True
        assert (await working.rest()).last_answer == "Done."
        assert await working.endings() == ["completed"]
        assert len((own.cwd / "lines").read_text().split()) == len(await working.results())
        await resting.ask()
        assert await resting.endings() == ["completed"] * 2
    histories = await working.histories()
    assert len(histories) == 2
    await replay(histories)


async def test_workers_are_replaced_one_by_one_while_a_reply_and_a_command_are_under_way(own, model):
    gate, reply = Gate(), call("bash", command="echo line >> lines; until [ -e go ]; do sleep 0.1; done")
    model.add(reply.after(gate), reply, "Done.")
    async with AsyncExitStack() as everything:

        async def start():
            stack = await everything.enter_async_context(AsyncExitStack())
            client = await Client.connect(own.env["TEMPORAL_ADDRESS"])
            await stack.enter_async_context(worker.running(client, own.services, task_queue=own.queue))
            return stack

        first = await start()
        session = await own.start("Go.", using=PLUGINS)
        await model.arrived(1)
        second = await start()
        await first.aclose()
        gate.release()
        await eventually((own.cwd / "lines").exists, "the command to start")
        await start()
        await second.aclose()
        (own.cwd / "go").touch()
        assert (await session.rest()).last_answer == "Done."
    assert [result.error for result in await session.results()] == [None]
    assert (own.cwd / "lines").read_text() == "line\n"


async def test_an_agents_worker_refuses_file_work_of_a_session_that_another_worker_opened(own, model):
    model.add("Ready.", call("read", file_path="a"), call("bash", command="touch b"), "Done.")
    (own.cwd / "a").write_text("text")
    async with worker.running(own.temporal, own.services, task_queue=own.queue):
        session = await own.run(using=PLUGINS)
    async with worker.running(own.temporal, own.services, task_queue=own.queue, role="agents"):
        await session.ask()
    assert ["Name a workspace" in result.message.text for result in await session.results()] == [True, True]
    assert not (own.cwd / "b").exists()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"role": "workspace"}, "needs a name"),
        ({"role": "agents", "workspace": "a"}, "holds no files"),
        ({"workspace": "a b"}, "letters, digits"),
        ({"deployment": "prod"}, "--build-id"),
        ({"deployment": "a.b", "build_id": "1"}, "no dot"),
    ],
)
async def test_a_worker_refuses_options_that_cannot_work(options, problem):
    with pytest.raises(SetupError, match=problem):
        await worker.serve(**options)
