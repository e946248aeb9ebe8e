"""Waiting for a command to succeed or a port to open, with one loop that runs as any other command does."""

import re
from pathlib import Path

from ....plugin import (
    INVALID_ARGS,
    UNATTENDED,
    Command,
    Exit,
    ToolContext,
    ToolError,
    ToolOutput,
    check_script,
    head_and_tail,
    masked,
)
from ...sandbox.records import session_access
from ..records import Wait

TRY_SECONDS = 600
"""One try that hangs must not take the rest of the wait with it."""
CONNECT_SECONDS = 5
SHOWN_BYTES = 8000
_CANNOT_RUN = 3
"""The loop's exit code for a command that is wrong from the start."""
_END_OF_TRY = re.compile(rb"\x1etry ended with (\d+)\x1e")
_LOOP = Path(__file__).with_name("repeat.sh")


class RepeatedCheck:
    def __init__(self, ctx: ToolContext, wait: Wait) -> None:
        self._ctx, self._wait, self._key = ctx, wait, ctx.key
        self._process = ctx.workspace.process(ctx.key)

    async def look(self) -> ToolOutput | None:
        ended = await self._find_loop()
        if not await self._process.started():
            await self._ctx.workspace.start(self._key, self._loop())
        return ended and await self._result(ended)

    async def give_up(self) -> ToolOutput | None:
        await self._find_loop()
        ended = await self._process.stop()
        return await self._result(ended) if ended.reason == "exited" else None

    async def status(self) -> ToolOutput:
        if self._wait.port:
            return ToolOutput.of("It is still closed.")
        code, text = await self._last_try()
        told = "No try has ended yet." if code is None else f"The last try had the exit code {code}."
        return ToolOutput.of(f"{told}\n{text}".strip())

    async def _find_loop(self) -> Exit | None:
        """One that died with its machine is followed by another, under a key that derives from its own."""
        while (ended := await self._process.wait(0)) and ended.reason == "lost":
            self._key += "r"
            self._process = self._ctx.workspace.process(self._key)
        return ended

    def _loop(self) -> Command:
        wait = self._wait
        if wait.port:
            script, pauses, limit = self._connect(wait.port), (1, 5), CONNECT_SECONDS
        else:
            script, pauses, limit = wait.command or "", (1, 60), TRY_SECONDS
        check_script(script)
        shortest, longest = (wait.every_seconds,) * 2 if wait.every_seconds else pauses
        arguments = map(str, (script, shortest, longest, limit))
        return Command(
            ["bash", "-c", _LOOP.read_text(), "bash", *arguments],
            self._ctx.workspace.root,
            UNATTENDED,
            timeout=wait.timeout_seconds + TRY_SECONDS,  # In case the workflow is terminated meanwhile.
            max_output=0,  # Only the tail is kept, so days of tries fill no disk.
        )

    def _connect(self, port: int) -> str:
        script = f"exec 3<>/dev/tcp/127.0.0.1/{port} || exec 3<>/dev/tcp/::1/{port} || exit 1"
        if port in session_access(self._ctx.fold, *map(str, self._ctx.grants.values())).ports:
            # The sandbox's forwarder takes every connection, and hangs up if nothing is behind it.
            script += "\nread -rn1 -t2 <&3 || (($? > 128 || BASH_VERSINFO < 4))"
        return script

    async def _result(self, ended: Exit) -> ToolOutput:
        _, text = await self._last_try()
        if ended.reason == "exited" and ended.code == 0:
            met = f"Port {self._wait.port} is open." if self._wait.port else f"It succeeded.\n{text}"
            return ToolOutput.of(met.strip())
        if ended.reason == "exited" and ended.code == _CANNOT_RUN:
            raise ToolError(f"the command cannot run, so it was not repeated.\n{text}", code=INVALID_ARGS)
        raise ToolError(f"the checks were stopped from outside.\n{text}".strip())

    async def _last_try(self) -> tuple[int | None, str]:
        """The exit code and the output of the last one that ended, or else the output so far."""
        data = await masked(self._ctx, await self._process.read(0, await self._process.size()))
        *_, output, code, rest = b"", b"", b"", *_END_OF_TRY.split(data)
        return int(code) if code else None, head_and_tail(output if code else rest, SHOWN_BYTES, None).strip()
