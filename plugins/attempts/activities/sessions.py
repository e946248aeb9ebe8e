"""Starts, follows and ends the sessions of attempts, from outside them."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress

from temporalio import activity
from temporalio.client import WorkflowFailureError
from temporalio.common import RawValue, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from ....plugin import (
    WORKFLOW_TYPE,
    Context,
    EndReason,
    Failure,
    Nothing,
    PerdureError,
    Services,
    Store,
    StoredSession,
    asking_temporal,
    explain,
    implements,
    performs,
    shorten,
    signal_session,
    start_workflow,
)
from ....plugin.events import CommandDone, SignalRejected
from .. import effects
from .. import records as shared
from ..records import Comparison, Ending

ANSWER_CHARS = 2000
CLOSE_SECONDS = 30
MOVE_SECONDS = 120


@implements(effects.ATTEMPT)
async def run_attempt(ctx: Context, launch: effects.Launch) -> Ending:
    id = launch.session
    if launch.input:
        with suppress(WorkflowAlreadyStartedError):
            await start_workflow(
                WORKFLOW_TYPE, id, launch.input, id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE
            )
    failure = await (_result(id) if launch.input else _close(id))
    stored = await ctx.store.session(id)
    reason = EndReason(kind="error", failure=failure) if failure else None
    if stored is None:
        return Ending(reason=reason or EndReason(kind="aborted"))
    status = stored.status
    # What it inherited has a last turn too.
    own = status.last_reason if await _had_turn(ctx.store, stored) else None
    return Ending(
        reason=reason or own or EndReason(kind="aborted"),
        answer=shorten(status.last_answer, ANSWER_CHARS) if status.steps else "",
        model=status.model,
        usage=status.usage,
        cost=status.cost,
        steps=status.steps,
    )


@implements(effects.CLOSE)
async def close_attempts(_: Context, sessions: effects.Sessions) -> Nothing:
    """A person may have resumed them."""
    await asyncio.gather(*map(_close, sessions.ids))
    return Nothing()


@implements(effects.RELEASE)
async def release_attempts(ctx: Context, release: effects.Release) -> Nothing:
    """The winner's worktree has gone by now, so its own command only logs the move."""
    for id in release.losers:
        if await ctx.store.session(id):
            await ctx.store.remove(id)
    if (id := release.winner) and (before := await ctx.store.session(id)):
        command = {"id": f"{id}-moves", "name": "merge", "args": "remove"}

        async def is_done(stored: StoredSession) -> bool:
            async with aclosing(ctx.store.read(stored.head, start=stored.header.seed_length or 0)) as events:
                bodies = (event.body async for event in events if isinstance(event.body, CommandDone))
                return command["id"] in [body.command_id async for body in bodies]

        if not await is_done(before):
            await signal_session(id, "command", command, input=release.input)
            try:
                await asyncio.wait_for(_until(ctx.store, id, is_done), MOVE_SECONDS)
            except TimeoutError:
                raise PerdureError(f"{id} has yet to move to the folder: perdure status {id}") from None
    return Nothing()


@performs(shared.RUN_ATTEMPTS)
async def run_attempts(services: Services, run: shared.Run) -> Comparison:
    store, id, request = services.store, run.session, run.request
    if (before := await store.session(id)) is None:
        raise PerdureError(f"there is no session {id!r}")

    def ours(stored: StoredSession) -> Comparison | None:
        found = shared.comparison_in(stored.status)
        return found if found and found.id == request.id else None

    async def rests(stored: StoredSession) -> bool:
        if found := ours(stored):
            return not found.busy
        async with aclosing(store.read(stored.head, start=before.head.seq + 1)) as events:
            async for event in events:
                if isinstance(event.body, SignalRejected) and event.body.message_id == request.id:
                    raise PerdureError(event.body.reason, code="REJECTED")
        return False

    if not ours(before):
        await signal_session(id, shared.SIGNAL, request)
    found = ours(await _until(store, id, rests))
    assert found
    return found


async def _had_turn(store: Store, stored: StoredSession) -> bool:
    async with aclosing(store.read(stored.head, start=stored.header.seed_length or 0)) as events:
        return bool(await anext((event async for event in events if event.type == "turn/start"), None))


async def _until(store: Store, id: str, holds: Callable[[StoredSession], Awaitable[bool]]) -> StoredSession:
    async with store.subscribe(id) as subscription:
        while stored := await store.session(id):
            if await holds(stored):
                return stored
            with suppress(TimeoutError):
                await asyncio.wait_for(subscription.next(), 5)
    raise PerdureError(f"the session {id!r} has been deleted")


async def _result(id: str) -> Failure | None:
    """Wait for the end of its run, and say why if that was not orderly."""
    try:
        with asking_temporal():
            await activity.client().get_workflow_handle(id, result_type=RawValue).result()
    except WorkflowFailureError as error:
        return Failure(message=explain(error.cause), code=getattr(error.cause, "type", None) or "UNKNOWN")
    return None


async def _close(id: str) -> Failure | None:
    handle = activity.client().get_workflow_handle(id)
    with asking_temporal():
        await handle.signal("close")
        try:
            return await asyncio.wait_for(_result(id), CLOSE_SECONDS)
        except TimeoutError:
            await handle.terminate(reason="the attempt did not stop")
    return None
