"""Workflow histories as files, and replaying them."""

import gzip
import os
from pathlib import Path

from temporalio.api.history.v1 import History
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer

from perdure.core.registry import PluginDefinition
from perdure.host.discovery import load_plugins
from perdure.workflows.looking import LookWorkflow
from perdure.workflows.preparing import build_validators
from perdure.workflows.workflow import AgentWorkflow
from support.gates import Gates

FOLDER = Path(__file__).parents[1] / "upgrades" / "histories"
SUFFIX = ".pb.gz"


def capture(histories, folder):
    """Save the runs of the test at hand, without what tells of the machine that they ran on."""
    test = os.environ["PYTEST_CURRENT_TEST"].split("::test_")[-1].split(" ")[0].split("[")[0][:70]
    for history in histories:
        message = History(events=history.events)
        _blank(message)
        message.events[0].workflow_execution_started_event_attributes.workflow_id = history.workflow_id
        path = folder / f"{test}-{history.run_id[-6:]}{SUFFIX}"
        path.write_bytes(gzip.compress(message.SerializeToString(), mtime=0))


def _blank(message):
    for field, value in message.ListFields():
        sticky_queue = field.name == "name" and getattr(message, "normal_name", "")
        if field.name in ("identity", "stack_trace") or sticky_queue:
            message.ClearField(field.name)
        elif field.message_type and not field.message_type.GetOptions().map_entry:
            for child in value if field.is_repeated else [value]:
                _blank(child)


def load(path):
    events = History.FromString(gzip.decompress(path.read_bytes())).events
    return WorkflowHistory(events[0].workflow_execution_started_event_attributes.workflow_id, events)


def replayer():
    registry = load_plugins()
    registry.add(PluginDefinition("gates", half=Gates))
    build_validators(registry)
    workflows = [AgentWorkflow, LookWorkflow, *registry.workflows().values()]
    # Otherwise a step that takes two seconds, on a busy machine or under coverage, counts as a deadlock.
    return Replayer(workflows=workflows, build_id="replay", debug_mode=True)


async def replay(histories):
    """Replay runs that may still be open. The SDK's replayer hangs on one that has had no task yet."""
    player = replayer()
    for history in histories:
        if any(event.HasField("workflow_task_started_event_attributes") for event in history.events):
            await player.replay_workflow(history)
