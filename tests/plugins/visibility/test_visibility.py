"""Temporal lists agents by their search attributes, where the namespace has them."""

from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest
from temporalio.client import Client
from temporalio.service import RPCError

from perdure import worker
from perdure.core.events import Question
from perdure.core.extension import tool
from perdure.testing import call
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin
from support.waiting import eventually
from support.world import World, unique


class Asking(Plugin):
    @tool
    async def ask(self, call: Call) -> str:
        """Asks."""
        await self.agent.questions.ask(call, Question(id=call.key, kind="question", title="Well?"))
        return "Answered."


async def test_agents_are_listed_by_phase_and_by_waiting_for_a_person(world, model):
    model.add(call("ask"), "Done.")
    session = await world.start("Go.", using=["visibility", Asking])

    async def listed(condition):
        async def check():
            return (
                await world.temporal.count_workflows(f"WorkflowId = '{session.id}' AND {condition}")
            ).count

        await eventually(check, condition)

    await listed("PerdurePhase = 'running' AND PerdureWaiting = true")
    await session.signal("answer", "Yes.")
    await listed("PerdurePhase = 'idle' AND PerdureWaiting = false")
    await session.signal("close")
    await listed("PerdurePhase = 'closed'")
    [history] = await session.histories()
    upserts = [
        e for e in history.events if e.event_type == EventType.EVENT_TYPE_UPSERT_WORKFLOW_SEARCH_ATTRIBUTES
    ]
    names = [e.upsert_workflow_search_attributes_event_attributes.search_attributes for e in upserts]
    assert sum("TemporalChangeVersion" not in each.indexed_fields for each in names) == 5


async def test_a_namespace_without_the_attributes_runs_agents_without_them(
    server, temporal, services, model, tmp_path
):
    request = RegisterNamespaceRequest(
        namespace=unique("bare"), workflow_execution_retention_period={"seconds": 86400}
    )
    await temporal.workflow_service.register_namespace(request)
    client = await Client.connect(server.address, namespace=request.namespace)

    async def known():
        try:
            return await client.count_workflows()
        except RPCError:
            return None

    await eventually(known, "the namespace")
    model.add("Done.")
    async with (
        worker.running(client, services),
        World(client, services, "perdure", model, tmp_path / "work") as world,
    ):
        session = await world.run(using=["visibility", "retry"])
        assert await session.endings() == ["completed"]
        [opened] = await session.events("session/opened")
        assert [entry.id for entry in opened.body.composition.entries] == ["retry"]
