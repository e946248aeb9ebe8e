"""Watches, reads and stops the processes of background jobs."""

import asyncio
import codecs

from ...plugin import Exit, Nothing, ToolContext, implements, masked, shortened
from .records import READ_JOB, STOP_JOBS, WATCH_JOB, Ending, Printed, Read, Stop, Watch


@implements(WATCH_JOB)
async def watch_job(ctx: ToolContext, request: Watch) -> Ending:
    process = ctx.workspace.process(request.key)
    if not await process.started():
        # The run that logged the job was terminated before it could start it.
        return _ending(await process.stop())
    ended = await process.wait()
    assert ended is not None
    return _ending(ended)


@implements(READ_JOB)
async def read_job(ctx: ToolContext, request: Read) -> Printed:
    process = ctx.workspace.process(request.key)
    # Asked first, so that an ending always comes with the last of the output.
    ended = await process.wait(0)
    data = await process.read(request.offset, max(await process.size() - request.offset, 0))
    if ended is None:
        data = _whole_characters(data[: len(data) - (await ctx.mask()).unfinished(data)])
    offset, data = request.offset + len(data), await masked(ctx, data)
    text, _ = await shortened(ctx.workspace, data, request.max_bytes)
    return Printed(text=text, offset=offset, ending=ended and _ending(ended))


@implements(STOP_JOBS)
async def stop_jobs(ctx: ToolContext, request: Stop) -> Nothing:
    await asyncio.gather(*(ctx.workspace.process(key).stop() for key in request.keys))
    return Nothing()


def _whole_characters(data: bytes) -> bytes:
    """Leave a character that is half written for the next read."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(data[-4:])
    return data[: len(data) - len(decoder.getstate()[0])]


def _ending(ended: Exit) -> Ending:
    match ended.reason:
        case "exited":
            return Ending(status="failed" if ended.code else "completed", exit_code=ended.code)
        case "lost":
            return Ending(status="failed", detail="its process is gone, as after a restart of the machine")
        case "unstarted":
            return Ending(status="failed", detail="it never started")
        case "stopped" | "timeout" | "full":
            return Ending(status="killed")
