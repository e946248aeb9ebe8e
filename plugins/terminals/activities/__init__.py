"""The tools for programs that need a terminal, and the effects that stop one or lend it to the user."""

import asyncio
import re
from contextlib import suppress
from typing import Annotated

from pydantic import Field, JsonValue

from ....plugin import (
    INVALID_ARGS,
    Command,
    Nothing,
    Screen,
    Terminal,
    ToolContext,
    ToolError,
    ToolOutput,
    aborted,
    check_script,
    implements,
    in_terminal,
    resumable,
    shortened,
    tool,
)
from ...sandbox.records import Escalation, Justification
from ...sandbox.records import WorkerConfig as Ceiling
from ..records import (
    GRANT,
    LEND_TERMINAL,
    STOP_TERMINALS,
    TERMINAL_GONE,
    TERMINAL_HELD,
    Config,
    Lend,
    Opened,
    Returned,
    Stop,
)
from .keys import sequence_of
from .lending import lend
from .watching import Wait

PURPOSE = "drive an interactive program in a terminal, or let the user type a password"
SHELL = "bash --noprofile --norc"
MAX_TEXT_CHARS = 64_000
TIMEOUT_MS, MAX_TIMEOUT_MS = 30_000, 600_000
GOES_ON_SECONDS = 300
"""Long enough for the model to make its next call. After that, a change is as likely to be the user's."""

Pattern = Annotated[
    str | None,
    Field(
        max_length=1000,
        description="Return when this regex matches what was printed since the last input, such as a prompt.",
    ),
]
Quiet = Annotated[
    int | None,
    Field(ge=0, description="Return after this long a silence. Default: 1 to 5 s, or never with wait_for."),
]
Timeout = Annotated[
    int, Field(gt=0, le=MAX_TIMEOUT_MS, description="Return by then in any case. The program goes on.")
]


@tool(summary="command", on_demand=PURPOSE, runs="command")
@resumable
async def terminal_open(
    ctx: ToolContext,
    command: Annotated[str, Field(max_length=MAX_TEXT_CHARS // 4, description="A bash script.")] = SHELL,
    workdir: Annotated[str | None, Field(description="Default: the working folder.")] = None,
    wait_for: Pattern = None,
    quiet_ms: Quiet = None,
    timeout_ms: Timeout = TIMEOUT_MS,
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Start an interactive program in a terminal, and get its screen: a REPL, a debugger, an editor.

    For anything that needs no input, use bash. Never ask the user to tell you a password: ask them to
    take the terminal and type it there. You are told when they hand it back.
    """
    wait, config = Wait(wait_for, quiet_ms, timeout_ms), ctx.config(Config)
    terminal = ctx.workspace.terminal(ctx.key)
    if ctx.cancelled:
        return aborted(dispatched=(await ctx.workspace.process(ctx.key).stop()).reason != "unstarted")
    if not await ctx.workspace.process(ctx.key).started():
        check_script(command)
        folder = await ctx.workspace.resolve(workdir or ".")
        if (found := await ctx.workspace.stat(folder)) is None or found.kind != "folder":
            raise ToolError(
                f"cannot open a terminal in {folder}: there is no such folder", code="FS_NOT_FOUND"
            )
        ctx.folder.remember(f"terminal-{ctx.key}", _ceiling(ctx))
        # With no file for its history, a shell does not save what the user types.
        program = Command(["bash", "-c", "--", command], folder, {"HISTFILE": ""})
        await ctx.workspace.start(ctx.key, in_terminal(program, config.rows, config.columns))
    return await _report(ctx, terminal, wait)


@tool(summary="text", on_demand=PURPOSE, types="text")
@resumable
async def terminal_send(
    ctx: ToolContext,
    terminal_id: str,
    text: Annotated[str, Field(max_length=MAX_TEXT_CHARS, description="Typed first, as it is.")] = "",
    keys: Annotated[
        tuple[str, ...],
        Field(max_length=100, description="Pressed after the text: Enter, Escape, Tab, Up, Ctrl-C, F5, q."),
    ] = (),
    submit: Annotated[
        bool | None, Field(description="Press Enter last. Default: yes, unless there are keys.")
    ] = None,
    wait_for: Pattern = None,
    quiet_ms: Quiet = None,
    timeout_ms: Timeout = TIMEOUT_MS,
    sandbox_permissions: Escalation = None,
    justification: Justification = None,
) -> ToolOutput:
    """Type text and press keys in a terminal, wait for its answer, and get its screen."""
    text = re.sub(r"\r?\n", "\r", text)
    enter = not (keys or text.endswith("\r")) if submit is None else submit
    if not (parts := [*filter(None, [text, *map(sequence_of, keys), "\r" * enter])]):
        raise ToolError("there is nothing to type. To only look, use terminal_read.", code=INVALID_ARGS)
    wait = Wait(wait_for, quiet_ms, timeout_ms, echo=text)
    intent = await ctx.ledger.intend(lambda: asyncio.sleep(0, b"type"))
    if intent is None or ctx.cancelled:
        return aborted(dispatched=intent is not None)
    terminal = await _within_ceiling(ctx, _subject(ctx).key)
    try:
        await terminal.type(ctx.key, parts)
    except ToolError as error:
        if error.code != "TERMINAL_ENDED":
            raise ToolError(f"nothing was typed: {_explained(error)}", code=error.code) from None
        return await _report(ctx, terminal, wait, note="Nothing was typed. ")
    return await _report(ctx, terminal, wait)


@tool(summary="terminal_id", on_demand=PURPOSE)
@resumable
async def terminal_read(
    ctx: ToolContext,
    terminal_id: str,
    history: Annotated[int, Field(ge=0, description="Also get this many lines from above the screen.")] = 0,
    wait_for: Pattern = None,
    quiet_ms: Quiet = None,
    timeout_ms: Timeout = TIMEOUT_MS,
) -> ToolOutput:
    """Get a terminal's screen, after waiting for a pattern or for quiet."""
    # It is not read-only, so that what the program changes meanwhile is checkpointed and guarded.
    wait = Wait(wait_for, quiet_ms, timeout_ms)
    if ctx.cancelled:
        return aborted(dispatched=True)
    return await _report(ctx, await _within_ceiling(ctx, _subject(ctx).key), wait, history=history)


@tool(summary="terminal_id", on_demand=PURPOSE)
@resumable
async def terminal_close(ctx: ToolContext, terminal_id: str) -> ToolOutput:
    """Close a terminal, and end all that runs in it."""
    subject = _subject(ctx)
    if ctx.cancelled:
        return aborted(dispatched=True)
    try:
        await ctx.workspace.terminal(subject.key).screen(ctx.mask)
    except ToolError as error:
        if error.code == TERMINAL_HELD:
            raise ToolError(_explained(error), code=error.code) from None
    await ctx.workspace.process(subject.key).stop()
    return ToolOutput.of(f"Closed {subject.id}.", meta={"ended": True})


@implements(STOP_TERMINALS)
async def stop_terminals(ctx: ToolContext, request: Stop) -> Nothing:
    await asyncio.gather(*(ctx.workspace.process(key).stop() for key in request.keys))
    return Nothing()


@implements(LEND_TERMINAL)
async def lend_terminal(ctx: ToolContext, request: Lend) -> Returned:
    with suppress(ToolError):  # It is stopped then, which the person is told.
        await _within_ceiling(ctx, request.key)
    return Returned(news=await lend(ctx.store, ctx.workspace.terminal(request.key), request.holder))


def _subject(ctx: ToolContext) -> Opened:
    return Opened.model_validate(ctx.grants[GRANT])


def _ceiling(ctx: ToolContext) -> str:
    settings = ctx.services.settings
    return f"{settings.section('sandbox', Ceiling).model_dump_json()} {settings.workspace_roots}"


async def _within_ceiling(ctx: ToolContext, key: str) -> Terminal:
    """The workflow sees the session's limits change, but not those of a worker that was restarted."""
    if ctx.folder.recall(f"terminal-{key}") not in (None, _ceiling(ctx)):
        await ctx.workspace.process(key).stop()
        message = "the terminal was closed, since the worker's sandbox settings have changed. Open another."
        raise ToolError(message, code=TERMINAL_GONE)
    return ctx.workspace.terminal(key)


def _explained(error: ToolError) -> str:
    return (
        f"{error}. You will be told when they hand it back." if error.code == TERMINAL_HELD else f"{error}."
    )


async def _report(
    ctx: ToolContext, terminal: Terminal, wait: Wait, *, history: int | None = None, note: str = ""
) -> ToolOutput:
    """Without `history`, the lines that the last input made scroll off come along."""
    id = _subject(ctx).id
    try:
        screen, status, working = await wait.over(ctx, terminal)
    except ToolError as error:
        if error.code != TERMINAL_HELD:
            raise
        if history is not None:
            raise ToolError(_explained(error), code=error.code) from None
        return ToolOutput.of(f"[{id}: done, but {_explained(error)}]", value={"terminal_id": id})
    shown = _text(screen, screen.new_above if history is None else history)
    text, _ = await shortened(ctx.workspace, shown.encode(), ctx.config(Config).max_output_bytes)
    cursor = ". The cursor is in row {}, column {}".format(*screen.cursor) if screen.cursor else ""
    meta: dict[str, JsonValue] | None = {"goes_on_seconds": GOES_ON_SECONDS} if working else None
    return ToolOutput.of(
        f"{text or '(the screen is empty)'}\n[{note}{id}: {status}{cursor}]",
        value={"terminal_id": id, "screen": text, "exit_code": screen.exit_code},
        meta={"ended": True, "exit_code": screen.exit_code} if screen.exit_code is not None else meta,
    )


def _text(screen: Screen, history: int) -> str:
    return "\n".join([*screen.above[max(len(screen.above) - history, 0) :], *screen.lines])
