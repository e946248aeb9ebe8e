"""`diff`, `undo` and `redo`."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .exits import ExitCode
from .invoke import AsJson, Commands, SessionId, connected
from .terminal import note, printable, say, say_exactly, say_json

if TYPE_CHECKING:
    from ...plugins.checkpoints.records import Undone
    from ..agents import AgentClient

app = Commands()

Paths = Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Only these files and folders.")]
To = Annotated[
    int | None,
    typer.Option("--to", metavar="SEQ", min=0, help="Only the changes after this event. See diff --steps."),
]
_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@app.command()
async def diff(
    id: SessionId,
    paths: Paths = None,
    to: To = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the files.")] = False,
    steps: Annotated[bool, typer.Option("--steps", help="List the calls that changed files.")] = False,
    json: AsJson = False,
) -> None:
    """Show an agent's changes to files, without your own edits."""
    async with connected() as client:
        changes = await client.changes(id, to=to, paths=await _locate(client, id, paths))
        if json:
            say_json(changes.to_json())
        elif steps:
            for point in changes.checkpoints:
                files = f"{point.files:,} file{'s' * (point.files != 1)}"
                step = f"turn {point.turn}, step {point.step}"
                say(f"--to {point.seq - 1:<6} before {step}: {point.tool}, {files}")
        elif paths and not changes.files:
            note(f"The agent has changed nothing in {', '.join(paths)}.")
        elif stat or changes.patch is None:
            (say if changes.files else note)(changes.summary())
        elif sys.stdout.isatty():
            for line in (await client.blob(changes.patch)).decode(errors="replace").split("\n")[:-1]:
                say(printable(line.removesuffix("\r"), exact=True), color=_COLORS.get(line[:1]))
        else:
            say_exactly(await client.blob(changes.patch))
    if changes.problem:
        note(f"perdure: this may not be all: {changes.problem}", color="yellow")


@app.command()
async def undo(id: SessionId, paths: Paths = None, to: To = None, json: AsJson = False) -> None:
    """Take back an agent's changes to files, and keep your own."""
    async with connected() as client:
        undone = await client.undo(id, to=to, paths=await _locate(client, id, paths))
    _show(undone, json, f"To bring the changes back: perdure redo {shlex.quote(id)}")


@app.command()
async def redo(id: SessionId, json: AsJson = False) -> None:
    """Bring back what the last undo took."""
    async with connected() as client:
        _show(await client.redo(id), json, None)


async def _locate(client: "AgentClient", id: str, paths: list[str] | None) -> list[str]:
    """From inside the session's folder, paths start here. From elsewhere, they start at that folder."""
    if not paths or not all(paths):  # An empty one is refused, so it must not become this folder.
        return paths or []
    status = await client.status(id)
    inside = status.cwd and not status.workspace and Path.cwd().is_relative_to(status.cwd)
    return [os.path.normpath(Path.cwd() / path) for path in paths] if inside else paths


def _show(undone: "Undone", json: bool, hint: str | None) -> None:
    if json:
        say_json(undone.to_json())
    else:
        say(undone.summary())
        if undone.restored and hint:
            note(hint, color="dim")
    if undone.conflicts:
        note("perdure: the files in conflict were left as they are", color="red")
        raise typer.Exit(ExitCode.OTHER)
