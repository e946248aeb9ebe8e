"""Reaching a job's agent, whose run may have closed, and reading its log."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError

from ....plugin import (
    WORKFLOW_TYPE,
    AgentInput,
    Fold,
    Head,
    Nothing,
    PerdureError,
    Record,
    Services,
    SetupError,
    explain,
    pack,
    performs,
)
from ..job import DELETED, SHOW, Show
from ..records import ENTRY, ShipState

_TASK_TIMEOUT = timedelta(seconds=5)


async def read_session(services: Services, session: str) -> tuple[Head, Fold]:
    if (stored := await services.store.session(session)) is None:
        raise PerdureError(f"the session {session} has been deleted", code=DELETED)
    async with services.views.at(session, stored.head) as view:
        return view.head or stored.head, view.fold


def state_of(fold: Fold) -> ShipState:
    if not isinstance(state := fold.plugins.get(ENTRY), ShipState):
        raise SetupError(f"the session {fold.session.session.id} has lost the plugin of its job")
    return state


async def open_session(services: Services, session: str, input: AgentInput, title: str) -> None:
    """Start it, and wait until the store has it."""
    await _start(session, input, title)
    handle = activity.client().get_workflow_handle(session)
    while await services.store.session(session) is None:
        try:
            await asyncio.wait_for(handle.result(), 0.1)
        except (TimeoutError, RPCError):
            continue
        except WorkflowFailureError as error:
            raise SetupError(explain(error.cause)) from None


async def tell(services: Services, session: str, signal: str, argument: Record) -> None:
    """A session that has closed is resumed for it."""
    if (stored := await services.store.session(session)) is None:
        raise PerdureError(f"the session {session} has been deleted", code=DELETED)
    previous = None
    with suppress(RPCError):
        previous = (await activity.client().get_workflow_handle(session).describe()).run_id
    await _start(session, AgentInput(previous_run=previous), stored.status.title, signal, argument)


@performs(SHOW)
async def show(services: Services, request: Show) -> Nothing:
    if request.staged:
        await tell(services, request.session, "ship_stage", request.staged)
    if request.close:
        await tell(services, request.session, "close", Nothing())
        with suppress(WorkflowFailureError, RPCError):
            await activity.client().get_workflow_handle(request.session).result(follow_runs=False)
    return Nothing()


async def _start(
    session: str, input: AgentInput, title: str, signal: str | None = None, *args: Record
) -> None:
    try:
        await activity.client().start_workflow(
            WORKFLOW_TYPE,
            pack(input),
            id=session,
            task_queue=activity.info().task_queue,
            task_timeout=_TASK_TIMEOUT,
            static_summary=title or None,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            start_signal=signal,
            start_signal_args=[pack(each) for each in args],
        )
    except RPCError as error:
        raise ApplicationError(f"Temporal does not answer: {error}") from None  # So it is tried again.
