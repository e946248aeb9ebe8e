"""For a plugin's own workflow: its input, and the activities that it can run."""

import asyncio
from collections.abc import Sequence

from temporalio import workflow
from temporalio.exceptions import ApplicationError

from ...core.activity_types import Activity, Effect, In, Operation, Out, RunEffect
from ...core.records import explain
from ...core.segments import Head
from ...workflows.activities import Activities, ActivityFailed


def read_input(kind: type[In], arguments: Sequence[object]) -> In:
    """The `*arguments` of a workflow's `run` as one record. Bad input fails the workflow."""
    try:
        if len(arguments) > 1:
            raise ValueError(f"expected one argument, got {len(arguments)}")
        return kind.model_validate(arguments[0] if arguments and arguments[0] is not None else {})
    except ValueError as error:
        message = f"bad input for {workflow.info().workflow_type}: {explain(error)}"
        raise ApplicationError(message, type="BAD_INPUT", non_retryable=True) from None


async def perform(
    operation: Operation[In, Out], request: In, *, workspace: str | None = None, summary: str | None = None
) -> Out:
    """Run an operation, again if its worker dies. Raises `ActivityFailed`."""
    return await _run(operation, request, workspace if operation.place == "workspace" else None, summary)


async def run_effect(
    effect: Effect[In, Out],
    request: In,
    *,
    session: str,
    head: Head,
    plugin: str,
    workspace: str | None = None,
    summary: str | None = None,
) -> Out:
    """Run an effect for a session that has the entry `plugin`, as of `head`. The session may be closed."""
    call = RunEffect(request=request.to_data(), plugin=plugin, head=head, session=session)
    place = workspace if effect.place == "workspace" else None
    return await _run(Effect(effect.name, RunEffect, effect.returns), call, place, summary)


async def _run(activity: Activity[In, Out], request: In, workspace: str | None, summary: str | None) -> Out:
    """A cancel waits for the activity's end, and is then raised whatever that end was."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    try:
        result = await Activities().run(activity, request, workspace=workspace, summary=summary)
    except ActivityFailed:
        if task.cancelling() == before:
            raise
        raise asyncio.CancelledError from None
    if task.cancelling() > before:
        raise asyncio.CancelledError
    return result
