"""`diff`, `undo`, `redo` and `blame`."""

import os
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from .exits import ExitCode
from .invoke import AsJson, Commands, SessionId, connected
from .terminal import is_interactive, note, printable, say, say_exactly, say_json

if TYPE_CHECKING:
    from ...plugins.checkpoints.records import Changes, Undone
    from ..agents import AgentClient

app = Commands()

Paths = Annotated[list[str] | None, typer.Argument(metavar="PATH", help="Only these files and folders.")]
To = Annotated[
    int | None,
    typer.Option("--to", metavar="SEQ", min=0, help="Only the changes after this event. See diff --steps."),
]
Turn = Annotated[
    int | None, typer.Option("--turn", metavar="N", min=1, help="Only the changes of this turn.")
]
_COLORS = {"+": "green", "-": "red", "@": "cyan"}


@app.command()
async def diff(
    id: SessionId,
    paths: Paths = None,
    to: To = None,
    turn: Turn = None,
    stat: Annotated[bool, typer.Option("--stat", help="List the files.")] = False,
    steps: Annotated[bool, typer.Option("--steps", help="List the calls that changed files.")] = False,
    hunks: Annotated[
        bool, typer.Option("--hunks", help="Show each hunk with its id, for undo --only.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Show an agent's changes to files, without your own edits."""
    async with connected() as client:
        changes = await client.changes(id, to=to, turn=turn, paths=await _locate(client, id, paths))
        if json:
            say_json(changes.to_json())
        elif steps:
            for point in changes.checkpoints:
                files = f"{point.files:,} file{'s' * (point.files != 1)}"
                step = f"turn {point.turn}, step {point.step}"
                say(f"--to {point.seq - 1:<6} before {step}: {point.tool}, {files}")
        elif not (changes.files or changes.git or changes.lost):
            note(f"The agent has changed nothing in {', '.join(paths)}." if paths else changes.summary())
        elif stat:
            say(changes.summary())
        elif hunks:
            _show_hunks(changes)
        else:
            _show_patch(await client.blob(changes.patch) if changes.patch else b"", changes)
    if changes.lost:
        raise typer.Exit(ExitCode.OTHER)


@app.command()
async def undo(
    id: SessionId,
    paths: Paths = None,
    to: To = None,
    turn: Turn = None,
    only: Annotated[
        list[str] | None, typer.Option("--only", metavar="HUNK", help="Only this hunk. See diff --hunks.")
    ] = None,
    uncertain: Annotated[
        bool, typer.Option("--uncertain", help="Also the changes that may be someone else's.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what it would take back.")] = False,
    expect: Annotated[
        str | None,
        typer.Option("--expect", metavar="CODE", help="Refuse unless the dry run's list still holds."),
    ] = None,
    json: AsJson = False,
) -> None:
    """Take back an agent's changes to files, and keep your own."""
    if dry_run and only:
        raise typer.BadParameter("diff --hunks shows what --only would take back", param_hint="--dry-run")
    async with connected() as client:
        located, asks = await _locate(client, id, paths), is_interactive() and not (json or only or uncertain)
        if dry_run or (asks and not expect):
            changes = await client.changes(id, to=to, turn=turn, paths=located)
            if dry_run:
                _preview(changes, json)
                return
            named = {Path(path).name for path in located}
            unnamed = (file for file in changes.files if Path(file.path).name not in named)
            if any(change.uncertain for change in (*unnamed, *changes.git)):
                note(changes.summary())
                expect, uncertain = (
                    changes.fingerprint,
                    typer.confirm("Undo the uncertain ones too?", err=True),
                )
        undone = await client.undo(
            id, to=to, turn=turn, paths=located, only=only or (), uncertain=uncertain, expect=expect
        )
    if undone.uncertain and not json:
        note("To undo what was left, name the files or add --uncertain.", color="yellow")
    _show(undone, json, f"To bring the changes back: perdure redo {shlex.quote(id)}")


@app.command()
async def redo(id: SessionId, json: AsJson = False) -> None:
    """Bring back what the last undo took."""
    async with connected() as client:
        _show(await client.redo(id), json, None)


@app.command()
async def blame(place: Annotated[str, typer.Argument(metavar="FILE:LINE")], json: AsJson = False) -> None:
    """Show the session, the request and the call that wrote a line."""
    from datetime import datetime

    from ...core.records import one_line

    name, _, number = place.rpartition(":")
    if not (name and number.isascii() and number.isdecimal() and int(number)):
        raise typer.BadParameter("give a file and a line, such as src/app.py:12")
    if not Path(name).is_file():
        raise typer.BadParameter(f"{name} is not a file")
    with Path(name).open("rb") as file:
        if (count := sum(1 for _ in file)) < int(number):
            raise typer.BadParameter(f"{name} has {count:,} line{'s' * (count != 1)}")
    async with connected() as client:
        found = await client.blame(name, int(number))
    if found is None:
        note("No session has a record of writing that line.")
        raise typer.Exit(ExitCode.OTHER)
    if json:
        say_json(found.to_json())
        return
    origin, when = found.origin, datetime.fromtimestamp(found.origin.time / 1000).astimezone()
    say(f"session  {origin.session}  {found.title}")
    say(f"request  {one_line(found.request, 400)}")
    say(f"call     {origin.tool} {one_line(found.call.arguments, 400) if found.call else ''}")
    say(f"when     {when:%Y-%m-%d %H:%M}, turn {origin.turn}, step {origin.step}, event {origin.seq}")
    if origin.uncertain:
        note("The line changed during that call, but someone else may have written it.", color="yellow")


async def _locate(client: "AgentClient", id: str, paths: list[str] | None) -> list[str]:
    """From inside the session's folder, paths start here. From elsewhere, they start at that folder."""
    if not paths or not all(paths):  # An empty one is refused, so it must not become this folder.
        return paths or []
    status = await client.status(id)
    inside = status.cwd and not status.workspace and Path.cwd().is_relative_to(status.cwd)
    return [os.path.normpath(Path.cwd() / path) for path in paths] if inside else paths


def _show_patch(patch: bytes, changes: "Changes") -> None:
    """What a patch cannot say goes to stderr."""
    if sys.stdout.isatty():
        show_lines(patch.decode(errors="replace"))
    else:
        say_exactly(patch)
    apart = tuple(file for file in changes.files if file.uncertain or not (patch and file.in_patch))
    if apart or changes.git or changes.lost:
        heading = "Besides what the patch says:\n" if patch else ""
        note(heading + changes.replace(files=apart).summary(), color="yellow")
    if changes.problem:
        note(f"perdure: {changes.problem}", color="yellow")


def _show_hunks(changes: "Changes") -> None:
    for file in changes.files:
        say(file.line() + "  [uncertain]" * file.uncertain)
        for hunk in file.hunks:
            say(f"--only {hunk.id}", color="yellow")
            show_lines(hunk.text)
    if changes.git or changes.lost:
        say(changes.replace(files=()).summary())


def show_lines(text: str) -> None:
    for line in text.split("\n")[:-1]:
        say(printable(line.removesuffix("\r"), exact=True), color=_COLORS.get(line[:1]))


def _preview(changes: "Changes", json: bool) -> None:
    if json:
        say_json(changes.to_json())
    else:
        say(changes.summary())
        if changes.files or changes.git:
            note(f"To undo exactly this, put --expect {changes.fingerprint} for --dry-run.", color="dim")
    if changes.lost:
        raise typer.Exit(ExitCode.OTHER)


def _show(undone: "Undone", json: bool, hint: str | None) -> None:
    if json:
        say_json(undone.to_json())
    else:
        say(undone.summary())
        if (undone.restored or undone.git) and hint:
            note(hint, color="dim")
    if undone.conflicts:
        note("perdure: what is in conflict was left as it is", color="red")
    if not undone.complete:
        raise typer.Exit(ExitCode.OTHER)
