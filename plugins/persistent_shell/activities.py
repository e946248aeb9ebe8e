"""One shell for each agent, which keeps its folder and variables, also through a restart of the worker."""

import re
import shlex
import time
from typing import Annotated

from pydantic import Field

from ...plugin import (
    LIVE_SECONDS,
    UNATTENDED,
    Command,
    Exit,
    LiveOutput,
    Process,
    Record,
    ToolContext,
    ToolOutput,
    Typed,
    aborted,
    check_script,
    digest_of,
    head_and_tail,
    masked,
    report_exit,
    resumable,
    tool,
)

_MARKS = 199
"""A copy of the shell's output that a command's own redirections leave alone."""


class Config(Typed):
    timeout_ms: int = Field(default=300_000, gt=0)
    max_output_bytes: int = Field(default=16_000, ge=1000)
    idle_seconds: int = Field(default=86_400, gt=0)
    """A shell that gets no command for this long ends."""


class Place(Record):
    """Which shell a command goes to, and where its output begins."""

    shell: str
    offset: int = 0
    confinement: str
    """A shell keeps the sandbox that it started in, so other permissions need another shell."""
    replaces_one: bool = False


@tool(summary="command", runs="command")
@resumable
async def bash(
    ctx: ToolContext, command: Annotated[str, Field(description="The script to run.")]
) -> ToolOutput:
    """Run a command in a bash shell that keeps its folder and variables from call to call.

    There is no terminal and no input. Start what runs for long in the background, with `&`.
    """
    config, mark = ctx.config(Config), digest_of(ctx.key.encode())
    check_script(command)
    if (intent := await ctx.ledger.intend(lambda: _choose_shell(ctx))) is None:
        return aborted(dispatched=False)
    place = Place.model_validate_json(intent)
    shell = ctx.workspace.process(place.shell)
    if not ctx.cancelled:
        await _open(ctx, place, config)
        await shell.send(ctx.key, _script(command, mark, first=place.shell == _new_shell(ctx)))
    data, ended = await _collect(ctx, shell, place.offset, mark, config.timeout_ms / 1000)
    text = head_and_tail(await masked(ctx, data), config.max_output_bytes, None)
    output = report_exit(text, ended, config.timeout_ms)
    notes = ["[This ran in a new shell: the earlier one had ended.]"] if place.replaces_one else []
    if await shell.wait(0):
        await shell.stop()
        notes.append("[The shell has ended. Its folder, variables and background commands are gone.]")
    return output.replace(content=ToolOutput.of("\n".join([output.text, *notes])).content)


def _new_shell(ctx: ToolContext) -> str:
    return f"shell-{ctx.key}"


async def _choose_shell(ctx: ToolContext) -> bytes:
    confinement, kept = ctx.workspace.confinement, ctx.folder.recall("shell")
    if kept:
        place = Place.model_validate_json(kept)
        shell = ctx.workspace.process(place.shell)
        if place.confinement == confinement and await shell.started() and not await shell.wait(0):
            return place.replace(offset=await shell.size(), replaces_one=False).to_json()
        await shell.stop()
    return Place(shell=_new_shell(ctx), confinement=confinement, replaces_one=bool(kept)).to_json()


async def _open(ctx: ToolContext, place: Place, config: Config) -> None:
    if place.shell == _new_shell(ctx) and ctx.ledger.result() is None:
        ctx.folder.remember("shell", place.to_json().decode())
        argv, root = ["bash", "--noprofile", "--norc"], ctx.workspace.root
        command = Command(argv, root, UNATTENDED, config.idle_seconds, interactive=True, when_full="stop")
        await ctx.workspace.start(place.shell, command)


def _script(command: str, mark: str, *, first: bool) -> bytes:
    """Through `eval`, so that a syntax error or an open quote cannot swallow the mark that ends it."""
    opening = f"exec {_MARKS}>&1\n" if first else ""
    closing = f"{{ builtin printf '%s:%d\\n' {mark} $? >&{_MARKS}; }} 2>/dev/null"
    return f"{opening}builtin eval -- {shlex.quote(command)} </dev/null; {closing}\n".encode()


async def _collect(
    ctx: ToolContext, shell: Process, offset: int, mark: str, seconds: float
) -> tuple[bytes, Exit]:
    end = re.compile(rf"{mark}:(\d+)\n".encode())
    data, live, ended = bytearray(), LiveOutput(ctx, shell, offset), None
    began = shown = time.monotonic()
    while True:
        searched = max(len(data) - 64, 0)
        data += await shell.read(offset + len(data), max(await shell.size() - offset - len(data), 0))
        if found := end.search(data, searched):
            return bytes(data[: found.start()]), Exit("exited", int(found[1]))
        if ended:
            return bytes(data), ended
        if (now := time.monotonic()) - shown > LIVE_SECONDS:
            shown = now
            await live.catch_up(until=offset + len(data))
        if ctx.cancelled or now - began > seconds:
            ended = await shell.stop()
            ended = Exit("timeout") if ended.reason == "stopped" and not ctx.cancelled else ended
        else:
            ended = await shell.wait(min(max((now - began) / 10, 0.002), 0.015))
