"""Watches for what a wait is about. Any worker can take over, since all that counts is on disk."""

import asyncio
import time
from typing import Protocol

from ....plugin import ToolContext, ToolFault, ToolOutput, resumable, tool
from ...sandbox.records import Escalation, Justification
from ..records import NOT_YET, Every, FilePath, JobId, Pattern, Port, Script, Timeout, Wait
from .checks import RepeatedCheck
from .files import FileWatch
from .output import JobWatch


class Watch(Protocol):
    async def look(self) -> ToolOutput | None:
        """The result, once there is nothing more to wait for."""
        ...

    async def give_up(self) -> ToolOutput | None:
        """Stop for good. The result if it has come after all."""
        ...

    async def status(self) -> ToolOutput:
        """How things stood when the watch was given up."""
        ...


@tool(
    runs="command",
    waits=True,
    on_demand="wait, for days if need be, for a job's output, a port, a file or a command. Use it, not sleep",
)
@resumable
async def wait_for(
    ctx: ToolContext,
    timeout_seconds: Timeout,
    job_id: JobId = None,
    pattern: Pattern = None,
    port: Port = None,
    file_path: FilePath = None,
    command: Script = None,
    every_seconds: Every = None,
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Wait for one thing: a job, a port, a file or a command. With none of them, just sleep.

    Waiting costs nothing, so prefer one long wait to polling. A message for you ends it early.
    A command should only check, and not change things.
    """
    wait = Wait(
        timeout_seconds=timeout_seconds,
        job_id=job_id,
        pattern=pattern,
        port=port,
        file_path=file_path,
        command=command,
        every_seconds=every_seconds,
    )
    watch, began = _watch(ctx, wait), time.monotonic()
    if ctx.cancelled:
        not_yet = ToolFault(name="ToolError", code=NOT_YET)
        return await watch.give_up() or (await watch.status()).replace(error=not_yet)
    while (output := await watch.look()) is None:
        await asyncio.sleep(min(max((time.monotonic() - began) / 20, 0.05), 1))
    return output


def _watch(ctx: ToolContext, wait: Wait) -> Watch:
    if wait.job_id:
        return JobWatch(ctx, wait.job_id, wait.pattern)
    return FileWatch(ctx, wait.file_path) if wait.file_path else RepeatedCheck(ctx, wait)
