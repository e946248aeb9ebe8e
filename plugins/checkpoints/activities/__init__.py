"""Takes a checkpoint around each call that can change files, and answers diff and undo from them."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ....plugin import (
    TOOL_BODY,
    PerdureError,
    ToolContext,
    ToolOutput,
    blobs,
    explain,
    hook,
    implements,
    masked,
    see_through,
    shorten,
    warn,
)
from ..records import NOTICES, REVERT, REVIEW, Config, Report, Revert, Selection
from .journal import Author, Place
from .reverting import revert
from .review import review
from .sessions import open_shadow
from .shadow import Shadow

SHOWN_LINES = 100


@hook(TOOL_BODY)
async def around_a_change(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """A checkpoint that fails never fails the call."""
    tools = ctx.session.composition.tools
    if ctx.opened is None or any(spec.read_only or spec.waits for spec in tools if spec.name == ctx.name):
        return await next()
    shadow, author = await _open(ctx, ctx.key)

    async def attempt(step: Callable[..., None]) -> None:
        try:
            await see_through(lambda: step(author, cancelled=ctx.cancelled))
        except Exception as error:
            warn("a checkpoint failed", session=ctx.session.session.id, exc_info=True)
            shadow.notices.append(
                f"A checkpoint failed, so diff and undo may miss a change: {explain(error)}"
            )

    try:
        await attempt(shadow.begin)
        output = await next()
        seconds = (output.meta or {}).get("goes_on_seconds")
        await attempt(partial(shadow.end, goes_on_seconds=seconds if isinstance(seconds, int) else 0))
    except asyncio.CancelledError:
        if ctx.cancelled:  # Otherwise the worker is stopping, and the next one takes the call over.
            await attempt(shadow.end)
        raise
    finally:
        shadow.leave()
    if not shadow.notices:
        return output
    return output.replace(meta=(output.meta or {}) | {NOTICES: [*dict.fromkeys(shadow.notices)]})


@implements(REVIEW)
async def review_changes(ctx: ToolContext, selection: Selection) -> Report:
    shadow, _ = await _open(ctx, "", selection)
    changes, patch = await see_through(lambda: review(shadow, ctx.session.session.id, selection))
    if (shown := await masked(ctx, patch)) != patch:
        problem = "secret values are masked in the patch, so do not apply it"
        patch, changes = shown, changes.replace(problem=". ".join(filter(None, (changes.problem, problem))))
    if len(patch) > blobs.MAX_CONTENT_BYTES:
        changes = changes.replace(
            problem=f"the patch is over {blobs.MAX_CONTENT_BYTES:,} bytes. Name some paths"
        )
    elif patch:
        changes = changes.replace(patch=await ctx.store.keep(patch))
    whole = await ctx.store.keep(changes.to_json())
    warning = f"\nThis may not be all: {changes.problem}." if changes.problem else ""
    return Report(whole=whole, summary=_first_lines(changes.summary()) + warning)


@implements(REVERT)
async def revert_changes(ctx: ToolContext, request: Revert) -> Report:
    shadow, author = await _open(ctx, request.id, request)
    undone = await see_through(lambda: revert(shadow, ctx.session.session.id, request, author))
    whole = await ctx.store.keep(undone.to_json())
    touched = _first_lines("\n".join(undone.restored))
    return Report(whole=whole, summary=_first_lines(undone.summary()), touched=touched)


async def _open(ctx: ToolContext, key: str, selection: Selection | None = None) -> tuple[Shadow, Author]:
    state = ctx.session
    if selection and (selection.to or 0) > ctx.head.seq:
        raise PerdureError(f"the session has no event {selection.to}")
    shadow, above = await open_shadow(ctx.store, state.session, state.options.workspace, ctx.config(Config))
    seq = next((call.seq for call in state.open_calls if call.key == key), None) or ctx.head.seq
    here = Place(seq=seq, turn=state.turn, step=state.step)
    return shadow, Author(key=key, tool=ctx.name, places=above | {state.session.id: here})


def _first_lines(text: str) -> str:
    lines = text.split("\n")
    more = [f"and {len(lines) - SHOWN_LINES:,} more"] if len(lines) > SHOWN_LINES else []
    return "\n".join([*(shorten(line, 400) for line in lines[:SHOWN_LINES]), *more])
