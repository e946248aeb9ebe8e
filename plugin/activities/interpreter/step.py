"""One step of a program: from its stored state and the log to its next state, or to its end."""

import asyncio
from contextlib import aclosing
from itertools import islice

import pydantic_monty as monty
from pydantic_core import from_json

from ....activities.context import Context
from ....activities.workspace.results import fit_for_history
from ....core import blobs
from ....core.messages import Blob, Image, Message, Text, ToolCall
from ....core.stepping import Advance, Advanced, Dispatched, DispatchEnded, ProgramLimits, ProgramSource
from ....store.base import Store
from . import endings
from .machine import Machine, Paused, Results, Returned
from .progress import Halted, Printed, Progress

PAGE_BYTES = 512 * 1024
MAX_IMAGES = 8
MAX_STATE_BYTES = 64 * 1024 * 1024
MAX_STORED_BYTES = 2 * 1024**3
"""Every state stays with the log, so one that is large must not also be stored very often."""


async def advance_program(ctx: Context, request: Advance, limits: ProgramLimits) -> Advanced:
    """It changes nothing but the blobs, so it can be repeated."""
    progress, start = await _load(ctx, request.start, limits)
    machine = Machine(request.parent, progress, limits)
    try:
        match await machine.run(start, await _results(ctx, request.parent, progress, limits)):
            case Paused() if not progress.waiting:
                raise Halted("it waits for something that can never happen")
            case Paused(snapshot=snapshot):
                paused = await _pause(ctx.store, progress, snapshot, request.room)
                return paused.replace(notes=tuple(machine.notes))
            case Returned(value=value):
                output = await asyncio.to_thread(endings.returned, progress, value)
    except (monty.MontyError, Halted) as error:
        output = endings.failed(progress, error, limits)
    output = await fit_for_history(output, ctx.store, keep_value=request.keep_value)
    return Advanced(notes=tuple(machine.notes), output=output)


async def _load(
    ctx: Context, start: ProgramSource | Blob, limits: ProgramLimits
) -> tuple[Progress, ProgramSource | Paused]:
    if isinstance(start, ProgramSource):
        printed = Printed(keep=limits.shown_bytes // 2)
        progress = Progress(code=start.code, functions=start.functions, printed=printed, through=ctx.head.seq)
        return progress, start
    progress, snapshot = await asyncio.to_thread(Progress.unpack, await ctx.store.get_blob(start.digest))
    progress.stored_bytes += start.size
    return progress, Paused(snapshot)


async def _results(ctx: Context, parent: str, progress: Progress, limits: ProgramLimits) -> Results:
    """Results come from the log, so that none passes through Temporal's history a second time."""
    results, size = {}, 0
    async with aclosing(ctx.store.read(ctx.head, start=progress.through + 1)) as events:
        async for event in events:
            match event.body:
                case Dispatched() as call if call.parent == parent:
                    progress.waiting[call.call_id].dispatched = True
                case DispatchEnded() as result if result.parent == parent:
                    held = [result.value_blob, *(block.blob for block in result.content)]
                    if (size := size + sum(blob.size for blob in held if blob)) > limits.memory_bytes:
                        raise Halted(f"its calls returned more than {limits.memory_bytes:,} bytes at once")
                    results[progress.waiting.pop(result.call_id).future] = await _settled(ctx.store, result)
                    progress.images += [block for block in result.content if isinstance(block, Image)]
    progress.through, progress.images = ctx.head.seq, progress.images[-MAX_IMAGES:]
    return results


async def _settled(store: Store, result: DispatchEnded) -> monty.ExternalSettledResult:
    if result.value_blob:
        return {"return_value": from_json(await store.get_blob(result.value_blob.digest))}
    if result.value is not None:
        return {"return_value": result.value}
    texts = tuple(block for block in result.content if isinstance(block, Text))
    text = (await store.in_full(Message(content=texts))).text
    if result.error:
        problem = text.removeprefix("Error: ")
        return {"exception": RuntimeError(f"{result.name} failed ({result.error.code}): {problem}")}
    return {"return_value": text if result.content else None}


async def _pause(store: Store, progress: Progress, snapshot: bytes, room: int) -> Advanced:
    state = await asyncio.to_thread(progress.pack, snapshot)
    if len(state) > MAX_STATE_BYTES or progress.stored_bytes > MAX_STORED_BYTES:
        raise Halted(
            f"it keeps too much data ({len(state):,} bytes, compressed) while it waits for its calls. "
            "Keep only what you need of each result, and make calls together with asyncio.gather"
        )
    large: blobs.Blobs = {}
    due = [
        ToolCall(id=key, name=call.target, arguments=call.arguments)
        for key, call in islice(((k, c) for k, c in progress.waiting.items() if not c.dispatched), room + 1)
    ]
    page = _page(due[:room], large)
    paused = blobs.keep(state, large)
    await store.put_blobs(large)
    return Advanced(paused=paused, calls=page, more=len(due) > len(page))


def _page(due: list[ToolCall], large: blobs.Blobs) -> tuple[ToolCall, ...]:
    page, size = [], 0
    for call in due:
        if size < PAGE_BYTES:
            page += blobs.offload_blocks([call], large)
            size += len(page[-1].to_json())
    return tuple(page)
