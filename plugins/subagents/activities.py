"""Finding out about subagents from outside them: from their runs, and from their logs."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from ...plugin import (
    Context,
    EndReason,
    Failure,
    Nothing,
    Options,
    SetupError,
    StoredSession,
    StoreUnavailable,
    Text,
    blobs,
    compose,
    explain,
    implements,
    shorten,
)
from ..claude_code.records import PLUGIN as CLAUDE_CODE
from ..claude_code.records import Known
from . import records as shared
from .records import Cursor, Ending, Family, Finding, Letter, News, Relative, Spent

_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_RESULT_BYTES = 500_000
_RESTRAINTS = ("sandbox", "budget")
"""Plugins that a child must have if its parent does."""


@implements(shared.WATCH)
async def watch(ctx: Context, _: Nothing) -> shared.Suspects:
    """It follows the parent's log, so one activity serves all children, also those that start later."""
    began, missing = time.monotonic(), set[str]()
    while working := list((await _family(ctx, ctx.session.session.id)).working):
        missed, missing = missing, set[str]()
        for id in working:
            if await _run_state(id) not in _OPEN:
                missing.add(id)
            await asyncio.sleep(0.02)
        # One round is grace for a child that is about to start, or whose ending is on its way.
        if missing & missed:
            return shared.Suspects(ids=tuple(sorted(missing & missed)))
        await asyncio.sleep(1 if missing or time.monotonic() - began < 60 else 5)
    return shared.Suspects(ids=())


@implements(shared.CHECK)
async def check(ctx: Context, request: shared.Check) -> shared.Findings:
    findings, size = list[Finding](), 0
    for cursor in request.cursors:
        findings.append(await _examine(ctx, cursor))
        if (size := size + len(findings[-1].to_json())) > _RESULT_BYTES:
            break
    return shared.Findings(findings=tuple(findings))


@implements(shared.SURVEY)
async def survey(ctx: Context, request: shared.Survey) -> shared.Relatives:
    async def below(parent: str, depth: int) -> AsyncGenerator[Relative]:
        for child in list((await _family(ctx, parent)).children.values()):
            status = "ready"
            if await _run_state(child.id) in _OPEN:
                stored = await ctx.store.session(child.id)
                status = "idle" if stored and stored.status.phase == "idle" else "running"
            yield Relative(id=child.id, label=child.label, parent=parent, depth=depth, status=status)
            if request.descendants:
                async for relative in below(child.id, depth + 1):
                    yield relative

    return shared.Relatives(agents=tuple([agent async for agent in below(ctx.session.session.id, 1)]))


@implements(shared.VET_PRESET)
async def vet_preset(ctx: Context, options: Options) -> Nothing:
    """Options alone restrain nothing: it takes the plugins that enforce them."""
    depth = (ctx.session.session.delegation_depth or 0) + 1
    child = compose(ctx.services.settings, ctx.services.registry, options, depth=depth)
    lost = {e.plugin for e in ctx.session.composition.entries} - {e.plugin for e in child.entries}
    found = (ctx.state(Known) or Known()).finding
    for name in (*_RESTRAINTS, *([CLAUDE_CODE] if found.restrains or found.agents else [])):
        if name in lost:
            raise SetupError(f"the preset {child.preset!r} needs the plugin {name!r}, as its parent has it")
    return Nothing()


async def _examine(ctx: Context, cursor: Cursor) -> Finding:
    # The run comes first: once that has ended, the log is complete.
    state = await _run_state(cursor.id)
    stored = await ctx.store.session(cursor.id)
    letters, more = await _letters(ctx, stored, cursor) if stored else ([], False)
    status = stored.status if stored else None
    news = News(
        child=cursor.id,
        spent=Spent(usage=status.usage, cost=status.cost, steps=status.steps) if status else Spent(),
        told=letters[-1].number if letters else cursor.heard,
        letters=tuple(letters),
    )
    if more or state in _OPEN or not (cursor.working or letters):
        return Finding(news=news, more=more)
    return Finding(news=news, gone=await _ending(ctx, cursor.id, state, stored))


async def _letters(ctx: Context, stored: StoredSession, cursor: Cursor) -> tuple[list[Letter], bool]:
    letters = list[Letter]()
    async with aclosing(ctx.store.read(stored.head, start=cursor.read_from)) as events:
        async for event in events:
            inherited = event.seq < (stored.header.seed_length or 0)
            if event.type == Letter.event_type and not inherited and isinstance(letter := event.body, Letter):
                if len(letters) * shared.INLINE_BYTES > _RESULT_BYTES:
                    return letters, True
                letters.append(letter.replace(content=await _light(ctx, letter.content)))
    return letters, False


async def _ending(
    ctx: Context, id: str, state: WorkflowExecutionStatus | None, stored: StoredSession | None
) -> Ending:
    """What a child would have said, had it not been cut off or had its preset had this plugin."""
    if state == WorkflowExecutionStatus.FAILED:
        return Ending(reason=EndReason(kind="error", failure=await _failure(id)))
    why = "its run was terminated" if state else "Temporal has no run of it"
    cut_off = EndReason(kind="interrupted", reason=why)
    if stored is None:
        return Ending(reason=cut_off)
    async with ctx.services.views.at(id, stored.head) as view:
        answer, reason = view.fold.session.answer, view.fold.session.last_reason
    orderly = stored.status.phase == "closed" and state != WorkflowExecutionStatus.TERMINATED
    return Ending(reason=reason if orderly and reason else cut_off, content=await _light(ctx, answer))


async def _failure(id: str) -> Failure:
    try:
        await activity.client().get_workflow_handle(id).result(follow_runs=False)
    except WorkflowFailureError as error:
        if isinstance(error.cause, ApplicationError):
            return Failure(message=error.cause.message, code=error.cause.type or "UNKNOWN")
        return Failure(message=explain(error), code="UNKNOWN")
    return Failure(message="its run failed", code="UNKNOWN")


async def _light(ctx: Context, content: tuple[Text, ...]) -> tuple[Text, ...]:
    """Long content as one blob, with a preview."""
    if sum(len(part.to_json()) for part in content) <= shared.INLINE_BYTES:
        return content
    parts = [await ctx.store.get_blob(p.blob.digest) if p.blob else p.text.encode() for p in content]
    preview = shorten("".join(part.text for part in content), blobs.PREVIEW_CHARS)
    return (Text(text=preview, blob=await ctx.store.keep(b"".join(parts))),)


async def _family(ctx: Context, id: str) -> Family:
    if stored := await ctx.store.session(id):
        async with ctx.services.views.at(id, stored.head) as view:
            return next((s for s in view.fold.plugins.values() if isinstance(s, Family)), Family())
    return Family()


async def _run_state(id: str) -> WorkflowExecutionStatus | None:
    try:
        return (await activity.client().get_workflow_handle(id).describe()).status
    except RPCError as error:
        if error.status == RPCStatusCode.NOT_FOUND:
            return None
        raise StoreUnavailable(f"cannot ask Temporal about {id}") from error
