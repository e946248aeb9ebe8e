"""Reaching a job's agent, whose run may have closed, and reading its log."""

import asyncio
from contextlib import suppress

from temporalio import activity
from temporalio.client import WorkflowFailureError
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
    performs,
    signal_session,
    start_workflow,
)
from ..job import DELETED, SHOW, Show
from ..records import ENTRY, ShipState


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
    await start_workflow(WORKFLOW_TYPE, session, input, static_summary=title or None)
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
    await signal_session(session, signal, argument, title=stored.status.title)


@performs(SHOW)
async def show(services: Services, request: Show) -> Nothing:
    if request.staged:
        await tell(services, request.session, "ship_stage", request.staged)
    if request.close:
        await tell(services, request.session, "close", Nothing())
        with suppress(WorkflowFailureError, RPCError):
            await activity.client().get_workflow_handle(request.session).result(follow_runs=False)
    return Nothing()
