"""Long output: showing it live, shortening it for the model, and saving the whole of it."""

import asyncio
import codecs
import os
import time

import structlog

from ...core.errors import PerdureError
from ...core.excerpts import without_middle
from .base import Exit, Process, Workspace
from .context import ToolContext

LIVE_SECONDS = 0.1
"""How often a running command's output is passed on."""
LIVE_BYTES = 16 * 1024
SLOWEST_LOOK_SECONDS = 1


def pause_since(news: float) -> float:
    """How long to wait before looking again at what last changed at this `time.monotonic`."""
    return min(max((time.monotonic() - news) / 10, LIVE_SECONDS), SLOWEST_LOOK_SECONDS)


async def spill(workspace: Workspace, data: bytes) -> str | None:
    """Save text in the session's private folder. A result is worth more than its file, so that may fail."""
    try:
        path = await workspace.scratch() / "spill" / f"{os.urandom(6).hex()}.txt"
        await workspace.create(path, data, private=True)
    except (OSError, PerdureError) as error:
        structlog.get_logger().warning("could not save a long result", error=str(error))
        return None
    return str(path)


async def masked(ctx: ToolContext, data: bytes) -> bytes:
    """A command's output, before it is cut: a part of a secret would not be recognised."""
    mask = await ctx.mask(fresh=True)
    return await asyncio.to_thread(mask.data, data) if len(data) > LIVE_BYTES else mask.data(data)


def head_and_tail(data: bytes, limit: int, saved: str | None) -> str:
    """At most `limit` bytes. The end gets most of them, since that is where commands report."""
    if len(data) <= limit:
        return data.decode(errors="replace")
    where = f" The whole text is in {saved}: use read or grep on it." if saved else ""
    gap = f"\n\n[The middle is left out.{where}]\n\n"
    room = max(limit - len(gap.encode()), 4)
    return without_middle(data, room // 4, room - room // 4, gap)


async def shortened(workspace: Workspace, data: bytes, limit: int) -> tuple[str, str | None]:
    """Output as the model gets it, and the file with all of it if that is more."""
    saved = await spill(workspace, data) if len(data) > limit else None
    return head_and_tail(data, limit, saved), saved


class LiveOutput:
    """Streams what a command prints. Of a flood it shows only the newest part."""

    def __init__(self, ctx: ToolContext, process: Process, offset: int = 0) -> None:
        self._ctx, self._process, self._offset = ctx, process, offset
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")

    async def catch_up(self, *, until: int) -> None:
        start = max(self._offset, until - LIVE_BYTES)
        data = await self._process.read(start, max(until - start, 0))
        gap = "\n[…]\n" if start > self._offset else ""
        self._offset = start + len(data)
        if not data:
            return
        # The command may just have written the file that it prints.
        mask = await self._ctx.mask(fresh=True)
        if gap:
            # It may begin in the middle of a secret, or end the wait for one.
            ends = [end for begin, end in mask.spans(data) if begin < mask.longest]
            data, self._ctx.call.unshown = data[max([mask.longest, *ends]) :], b""
        await self._ctx.show(gap + self._decoder.decode(data))

    async def until_exit(self) -> Exit:
        printed = time.monotonic()
        while (ended := await self._process.wait(pause_since(printed))) is None:
            if (size := await self._process.size()) > self._offset:
                printed = time.monotonic()
                await self.catch_up(until=size)
        return ended
