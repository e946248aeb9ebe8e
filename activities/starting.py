"""Starting and signalling workflows from inside an activity."""

from collections.abc import Generator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import pack
from ..core.errors import StoreUnavailable
from ..core.records import Record
from ..core.wire import WORKFLOW_TYPE, AgentInput

_TASK_TIMEOUT = timedelta(seconds=5)


@contextmanager
def asking_temporal() -> Generator[None]:
    """A run that is not there ends the block quietly. An outage has the activity tried again."""
    try:
        yield
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise StoreUnavailable(f"cannot reach Temporal: {error.message}") from error


async def start_workflow(type: str, id: str, input: Record, **how: Any) -> None:
    """On the activity's own task queue, unless it runs already. `how` is for Temporal's client."""
    how = {"id_conflict_policy": WorkflowIDConflictPolicy.USE_EXISTING, "task_timeout": _TASK_TIMEOUT} | how
    with asking_temporal():
        await activity.client().start_workflow(
            type, pack(input), id=id, task_queue=activity.info().task_queue, **how
        )


async def signal_session(
    id: str,
    signal: str,
    argument: Record | dict[str, str],
    *,
    input: AgentInput | None = None,
    title: str = "",
) -> None:
    """A session that has closed is resumed for it, with `input`."""
    input = input or AgentInput()
    with asking_temporal():
        input = input.replace(
            previous_run=(await activity.client().get_workflow_handle(id).describe()).run_id
        )
    payload = pack(argument) if isinstance(argument, Record) else argument
    how = {"start_signal": signal, "start_signal_args": [payload], "static_summary": title or None}
    await start_workflow(WORKFLOW_TYPE, id, input, **how)
