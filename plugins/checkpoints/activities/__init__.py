"""Takes a checkpoint around each call that can change files, and answers diff and undo from them."""

import asyncio
from collections.abc import Awaitable, Callable

from ....plugin import (
    TOOL_BODY,
    WORKSPACE,
    PerdureError,
    ToolContext,
    ToolOutput,
    Workspace,
    blobs,
    explain,
    hook,
    implements,
    masked,
    see_through,
    shorten,
    warn,
    wrappers_of,
)
from ...claude_code.records import EXPAND_COMMAND, RUN_HOOKS
from ..records import BLAME, NOTICES, REVERT, REVIEW, Line, Origin, Report, Revert, Selection
from .blame import blame
from .journal import Author, Place
from .recording import Recording
from .reverting import revert
from .review import review
from .sessions import shadow_of
from .shadow import Shadow

SHOWN_LINES = 100
_RUN_COMMANDS = ("bash", "check", RUN_HOOKS, EXPAND_COMMAND)
"""Calls that have no spec which says so. Sessions of release 0.1.0 logged none for `bash`."""


@hook(WORKSPACE)
async def leaving_evidence(ctx: ToolContext, next: Callable[[], Awaitable[Workspace]]) -> Workspace:
    return Recording(await next(), ctx)


@hook(TOOL_BODY)
async def around_a_change(ctx: ToolContext, next: Callable[[], Awaitable[ToolOutput]]) -> ToolOutput:
    """A checkpoint that fails never fails the call."""
    spec, layers = ctx.spec, [layer for layer in wrappers_of(ctx.opened) if isinstance(layer, Recording)]
    if not layers or ctx.only_watches or (spec and spec.read_only):
        return await next()
    (shadow, author), recording = await _open(ctx, ctx.key), layers[0]
    recording.call = shadow, author
    recording.runs_commands = bool(spec and spec.runs) or ctx.name in _RUN_COMMANDS

    async def attempt(step: Callable[[Author], None]) -> None:
        unwatched = ctx.call.runs_on or (step == shadow.end and (recording.missed or not recording.used))
        try:
            await see_through(lambda: step(author.model_copy(update={"unwatched": unwatched})))
        except Exception as error:
            warn("a checkpoint failed", session=ctx.session.session.id, exc_info=True)
            shadow.notices.append(
                f"A checkpoint failed, so diff and undo may miss a change: {explain(error)}"
            )

    try:
        await attempt(shadow.begin)
        output = await next()
        await attempt(shadow.end)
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
    (shadow, _), mask = await _open(ctx, "", selection), await ctx.mask(fresh=True)
    changes, patch = await see_through(lambda: review(shadow, ctx.session.session.id, selection, mask.data))
    if (shown := await masked(ctx, patch)) != patch:
        problem = "secret values are masked in the patch, so do not apply it"
        patch, changes = shown, changes.replace(problem=problem)
    if len(patch) > blobs.MAX_CONTENT_BYTES:
        changes = changes.replace(
            problem=f"the patch is over {blobs.MAX_CONTENT_BYTES:,} bytes. Name some paths"
        )
    elif patch:
        changes = changes.replace(patch=await ctx.store.keep(patch))
    whole = await ctx.store.keep(changes.to_json())
    return Report(whole=whole, summary=_first_lines(changes.summary()))


@implements(BLAME)
async def blame_line(ctx: ToolContext, line: Line) -> Origin:
    shadow, _ = await _open(ctx, "")
    return await see_through(lambda: blame(shadow, ctx.session.session.id, line))


@implements(REVERT)
async def revert_changes(ctx: ToolContext, request: Revert) -> Report:
    shadow, author = await _open(ctx, request.id, request)
    undone = await see_through(lambda: revert(shadow, ctx.session.session.id, request, author))
    whole = await ctx.store.keep(undone.to_json())
    touched = _first_lines("\n".join((*undone.restored, *undone.git)))
    return Report(whole=whole, summary=_first_lines(undone.summary()), touched=touched)


async def _open(ctx: ToolContext, key: str, selection: Selection | None = None) -> tuple[Shadow, Author]:
    state = ctx.session
    if selection and (selection.to or 0) > ctx.head.seq:
        raise PerdureError(f"the session has no event {selection.to}")
    if selection and selection.turn is not None and not 1 <= selection.turn <= state.turn:
        raise PerdureError(f"the session has no turn {selection.turn}")
    shadow, above = await shadow_of(ctx)
    seq = next((call.seq for call in state.open_calls if call.key == key), None) or ctx.head.seq
    here = Place(seq=seq, turn=state.turn, step=state.step)
    return shadow, Author(key=key, tool=ctx.name, places=above | {state.session.id: here})


def _first_lines(text: str) -> str:
    lines = text.split("\n")
    more = [f"and {len(lines) - SHOWN_LINES:,} more"] if len(lines) > SHOWN_LINES else []
    return "\n".join([*(shorten(line, 400) for line in lines[:SHOWN_LINES]), *more])
