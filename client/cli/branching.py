"""`fork`, `merge` and `rewind`."""

import shlex
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .exits import ExitCode
from .invoke import AsJson, Commands, SessionId, connected
from .terminal import is_interactive, note, printable, say, say_json

if TYPE_CHECKING:
    from ...plugins.worktree.records import Merged
    from ..agents import AgentClient

app = Commands()


@app.command()
async def fork(
    id: SessionId,
    at: Annotated[int | None, typer.Option(metavar="SEQ", min=0, help="The last event to keep.")] = None,
    new_id: Annotated[str | None, typer.Option("--id", metavar="NEW", help="The new session's id.")] = None,
    worktree: Annotated[bool, typer.Option("--worktree", help="Branch the files too.")] = False,
) -> None:
    """Branch a session, and print the new one's id."""
    async with connected() as client:
        say(new_id := await client.fork(id, at=at, new_id=new_id, worktree=worktree))
        cwd = (await client.status(new_id)).cwd
    if cwd and worktree:
        note(f"It works in {cwd}. To bring its work home: perdure merge {shlex.quote(new_id)}", color="dim")
    elif cwd:
        note(
            f"It shares {cwd} with {id}, so each can overwrite the other's files. See --worktree.",
            color="dim",
        )


@app.command()
async def merge(
    id: SessionId,
    remove: Annotated[
        bool, typer.Option("--remove", help="Then remove the worktree, without asking.")
    ] = False,
    discard: Annotated[
        bool, typer.Option("--discard", help="With --remove: even if only it has some ignored files.")
    ] = False,
    json: AsJson = False,
) -> None:
    """Bring a worktree's commits and uncommitted work home."""
    if discard and not remove:
        raise typer.BadParameter("it needs --remove", param_hint="--discard")
    async with connected() as client:
        merged = await client.merge(id)
        if not json:
            say(merged.summary())
        try:
            if not (merged.conflicts or merged.removed) and (
                remove or await _offer_removal(id, merged, json)
            ):
                gone = await client.remove_worktree(id, discard=merged.left if discard or not remove else ())
                merged = merged.replace(removed=True, left=gone.left)
                note(gone.summary())
        finally:
            if json:
                say_json(merged.to_json())
    if merged.conflicts:
        raise typer.Exit(ExitCode.OTHER)


async def _offer_removal(id: str, merged: "Merged", json: bool) -> bool:
    if merged.left:
        note("Only the worktree has these, which no merge brings:", color="yellow")
        for path in merged.left:
            note(f"  {printable(path, exact=True)}")
    if json or not is_interactive():
        flags = "--remove --discard" if merged.left else "--remove"
        note(f"To remove the worktree: perdure merge {shlex.quote(id)} {flags}", color="dim")
        return False
    return _confirm(f"Remove {merged.worktree}{', and destroy these' if merged.left else ''}?")


@app.command()
async def rewind(
    id: SessionId,
    to: Annotated[
        int | None, typer.Option("--to", metavar="SEQ", min=0, help="The message. Without it, list them.")
    ] = None,
    only: Annotated[
        Literal["conversation", "files"] | None, typer.Option(help="By default, both go back.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Take the files back without asking.")] = False,
    json: AsJson = False,
) -> None:
    """Go back to before one of your messages, and print it."""
    async with connected() as client:
        if to is None:
            if only or yes:
                raise typer.BadParameter("name the message to go back to", param_hint="--to")
            await _list_points(client, id, json)
            return
        expect = None if only == "conversation" else await _agree_on_files(client, id, to, yes)
        rewound = await client.rewind(id, to=to, scope=only or "both", expect=expect)
    if rewound.undone:
        note(rewound.undone.summary())
    say_json(rewound.to_json()) if json else say(rewound.message.text)
    if not rewound.complete:
        note("perdure: some files could not be taken back", color="red")
        raise typer.Exit(ExitCode.OTHER)


async def _list_points(client: "AgentClient", id: str, json: bool) -> None:
    points = await client.rewind_points(id)
    for point in points:
        mark = "" if point.node else "(summarised) "
        say_json(point.to_json()) if json else say(f"--to {point.seq:<6} {mark}{point.gist}")
    if not points:
        note("There is no message of yours to go back to.")


async def _agree_on_files(client: "AgentClient", id: str, to: int, yes: bool) -> str:
    preview = await client.preview_rewind(id, to=to)
    if preview.caveat:
        note(f"This may not be all: {preview.caveat}.", color="yellow")
    if (changes := preview.changes).files or changes.git or changes.lost:
        note(changes.summary())
        if changes.lost:
            note("What is marked lost cannot be restored.", color="yellow")
        if any(change.uncertain for change in (*changes.files, *changes.git)):
            undo = f"perdure undo {shlex.quote(id)} --to {to} --uncertain"
            note(f"What may be someone else's stays. To take it back too: {undo}", color="yellow")
        if not (yes or (is_interactive() and _confirm("Rewind?"))):
            note("Nothing was rewound. --yes agrees to this, and --only conversation keeps the files.")
            raise typer.Exit(ExitCode.OTHER)
    return preview.fingerprint


def _confirm(question: str) -> bool:
    note(f"{question} [y/N] ", end="")
    return sys.stdin.readline().strip().casefold() in ("y", "yes")
