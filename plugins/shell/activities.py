"""Runs shell commands, which go on through a restart of the worker."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...plugin import (
    INVALID_ARGS,
    UNATTENDED,
    Command,
    LiveOutput,
    ToolContext,
    ToolError,
    ToolOutput,
    Typed,
    check_script,
    masked,
    report_exit,
    resumable,
    shortened,
    tool,
)
from ..sandbox.records import Escalation, Justification

MAX_ARGUMENT_BYTES = 100_000
"""Linux refuses one argument over 128 KiB, so a longer script comes on standard input."""


class Config(Typed):
    timeout_ms: int = Field(default=60_000, gt=0)
    """For a call that names none."""
    max_timeout_ms: int = Field(default=600_000, gt=0)
    max_output_bytes: int = Field(default=64_000, ge=1000)
    """Longer output is saved to a file, and the result has its start and its end."""


@tool(summary="command", runs="command")
@resumable
async def bash(
    ctx: ToolContext,
    command: Annotated[str, Field(description="The script to run.")],
    description: Annotated[str | None, Field(description="What it does, in a few words.")] = None,
    timeout_ms: Annotated[int | None, Field(gt=0, description="Default 60000, at most 600000.")] = None,
    workdir: Annotated[str | None, Field(description="Default: the working folder.")] = None,
    run_in_background: Annotated[
        bool, Field(description="Run it as a job, with no timeout, and return at once.")
    ] = False,
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Run a bash command and get its output, with the exit code if that is not 0.

    Each call has a new shell, so `cd` and variables do not carry over. There is no terminal and no
    input. Long output is shortened and saved to a file. To read, search or change files, prefer the
    tools made for that.
    """
    if run_in_background and "jobs" not in ctx.grants:
        message = "this session has no background jobs. Run the command without run_in_background."
        raise ToolError(message, code=INVALID_ARGS)
    config = ctx.config(Config)
    timeout_ms = min(timeout_ms or config.timeout_ms, config.max_timeout_ms)
    process = ctx.workspace.process(ctx.key)
    # What an earlier attempt started is attached to unchecked: it may have removed its own folder.
    if not await process.started():
        seconds = None if run_in_background else timeout_ms / 1000
        script = shell_command(command, await working_folder(ctx, workdir), seconds)
        process = await ctx.workspace.start(ctx.key, script)
    if run_in_background and not ctx.cancelled:
        return ToolOutput.of("Started.")
    ended = await LiveOutput(ctx, process).until_exit()
    data = await masked(ctx, await process.read(0, ended.size))
    text, saved = await shortened(ctx.workspace, data, config.max_output_bytes)
    output = report_exit(text, ended, timeout_ms)
    return output.replace(meta=(output.meta or {}) | {"spill": saved}) if saved else output


async def working_folder(ctx: ToolContext, workdir: str | None) -> Path:
    folder = await ctx.workspace.resolve(workdir or ".")
    found = await ctx.workspace.stat(folder)
    if found is None or found.kind != "folder":
        raise ToolError(f"cannot run a command in {folder}: there is no such folder", code="FS_NOT_FOUND")
    return folder


def shell_command(script: str, folder: Path, timeout: float | None) -> Command:
    check_script(script)
    if len(data := script.encode()) <= MAX_ARGUMENT_BYTES:
        return Command(["bash", "-c", "--", script], folder, UNATTENDED, timeout)
    return Command(["bash", "-c", 'eval -- "$(cat)" </dev/null'], folder, UNATTENDED, timeout, input=data)
