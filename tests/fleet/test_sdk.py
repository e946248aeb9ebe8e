"""Perdure in somebody else's Worker."""

import dataclasses
import json
import logging
from collections.abc import Sequence

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from temporalio import activity, workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import RawValue
from temporalio.contrib.pydantic import pydantic_data_converter
from temporalio.converter import PayloadCodec
from temporalio.worker import ActivityInboundInterceptor, Interceptor, Replayer, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from perdure.core.errors import SetupError
from perdure.sdk import PerdurePlugin, activity_tool, tool, workflow_tool
from perdure.testing import call, calls
from support.shop import REFUNDED, Refund, Ship, Support, refund
from support.waiting import eventually
from support.world import World, unique


@tool(place="agent", read_only=True)
def stock(item: str) -> int:
    """How many are in stock."""
    return len(item)


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [
            Payload(metadata={"encoding": b"reversed"}, data=p.SerializeToString()[::-1]) for p in payloads
        ]

    async def decode(self, payloads):
        return [Payload.FromString(p.data[::-1]) for p in payloads]


class Watching(Interceptor):
    def __init__(self):
        self.seen = set()

    def intercept_activity(self, next):
        seen = self.seen

        class Inbound(ActivityInboundInterceptor):
            async def execute_activity(self, input):
                seen.add(activity.info().activity_type)
                return await super().execute_activity(input)

        return Inbound(next)


async def test_an_application_keeps_its_worker_and_offers_its_own_tools(
    server, services, model, tmp_path, caplog
):
    caplog.set_level(logging.INFO, "perdure")
    converter = dataclasses.replace(pydantic_data_converter, payload_codec=Reversing())
    client, watching = await Client.connect(server.address, data_converter=converter), Watching()
    provider, spans = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(spans))
    tools = [stock, activity_tool(refund), workflow_tool(Ship, name="ship")]
    plugin = PerdurePlugin(tools=tools, name=unique("shop"), tracer_provider=provider)
    worker = Worker(
        client,
        task_queue=unique("queue"),
        workflows=[Ship, Support],
        activities=[refund],
        interceptors=[watching],
        workflow_runner=SandboxedWorkflowRunner(
            SandboxRestrictions.default.with_passthrough_modules("support")
        ),
        build_id="shop",
        plugins=[plugin],
    )
    assert {"support", "perdure"} <= worker.config(active_config=True)[
        "workflow_runner"
    ].restrictions.passthrough_modules
    model.add(
        calls(
            call("stock", item="nails"),
            call("refund", request={"order": "A1", "cents": 250}),
            call("ship", order="A1"),
            call("refund", request={"order": "A2", "cents": 9999}),
            call("refund", request={"order": "A3"}),
        ),
        "Sorted.",
        call("ship", order="stuck"),
    )
    async with worker, World(client, services, worker.task_queue, model, tmp_path / "work") as world:
        input, id = (
            world.options | {"prompt": "Help.", "once": True, "preset": world.preset("retry")},
            unique("ticket"),
        )
        assert await client.execute_workflow(Support.run, input, id=id, task_queue=world.queue) == "Sorted."
        session = world.session(f"{id}-agent")
        counted, refunded, shipped, refused, invalid = [
            result.message.text for result in await session.results()
        ]
        assert (counted, json.loads(refunded), shipped) == (
            "5",
            {"refunded": 250, "reason": "none"},
            "shipped A1",
        )
        assert "over the limit" in refused and "request.cents" in invalid
        assert [Refund("A1", 250), Refund("A2", 9999)] == REFUNDED

        stuck = await world.start("Ship it.", using=["retry"])

        async def children():
            return (await stuck.handle.describe()).raw_description.pending_children

        [child] = await eventually(children, "the child workflow")
        await stuck.signal("cancel")
        await stuck.rest()
        assert [result.error.code for result in await stuck.results()] == ["ABORTED"]
        assert (
            await client.get_workflow_handle(child.workflow_id).describe()
        ).status == WorkflowExecutionStatus.CANCELED

    assert {"call_model", "stock", "refund"} <= watching.seen
    assert {span.name for span in spans.get_finished_spans()} == {"chat scripted", "execute_tool stock"}
    assert any("model replied" in line and session.id in line for line in caplog.messages)
    [history] = await session.histories()
    assert b"Sorted." not in history.events[-1].SerializeToString()
    await Replayer(workflows=[], data_converter=converter, plugins=[plugin]).replay_workflow(history)


@activity.defn(name="bash")
async def their_bash() -> None:
    """Theirs."""


@activity.defn(dynamic=True)
async def anything(arguments: Sequence[RawValue]) -> None: ...


@workflow.defn(name="Agent", sandboxed=False)
class TravelAgent:
    @workflow.run
    async def run(self) -> None: ...


async def test_a_name_that_is_taken_is_refused_with_the_way_out(temporal):
    plugin = PerdurePlugin()
    for theirs, problem in [
        ({"activities": [their_bash]}, "bash. Rename them"),
        ({"activities": [anything]}, "dynamic activity"),
        ({"workflows": [TravelAgent]}, "TravelAgent has the type 'Agent'"),
    ]:
        with pytest.raises(SetupError, match=problem):
            Worker(temporal, task_queue="unused", plugins=[plugin], **theirs)
    for options, problem in [
        ({"tools": [activity_tool(their_bash)], "name": unique("app")}, "two entries offer the tool 'bash'"),
        ({"tools": [stock], "name": "shell"}, "already has a plugin named 'shell'"),
        ({"tools": [stock, stock]}, "more than one tool is named stock"),
        ({"tools": [refund]}, "pass it to activity_tool"),
    ]:
        with pytest.raises(SetupError, match=problem):
            PerdurePlugin(**options)
