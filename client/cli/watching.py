"""`ls`, `status` and `log`."""

from collections.abc import Sequence
from contextlib import aclosing
from typing import Annotated, Literal

import typer

from .invoke import AsJson, Commands, SessionId, connected
from .terminal import note, say, say_json

app = Commands()


@app.command()
async def ls(
    text: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="Only those with it in the id, title or folder."),
    ] = None,
    state: Annotated[
        Literal["needs-you", "working", "failed"] | None, typer.Option(help="Only those in this state.")
    ] = None,
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only the latest N.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, latest first.")] = False,
) -> None:
    """List the sessions: those that need you, and then the latest."""
    from ..stages import wanted_of_user
    from .listing import fits, print_table

    filtered = bool(text or state)
    async with connected() as client:
        listed = await client.overview(limit=None if filtered else limit)
    matching = [stored for stored in listed if fits(stored, " ".join(text or ()), state)]
    sessions = matching[:limit]
    if json:
        for stored in sessions:
            say_json(stored.to_json())
    elif sessions:
        print_table(sessions)
        if unseen := sum(bool(wanted_of_user(stored.status)) for stored in matching[len(sessions) :]):
            note(f"Older sessions that need you: {unseen:,}. To see them: perdure ls --state needs-you")
    else:
        note("No session matches." if filtered else 'No sessions yet. Start one with: perdure run "TASK"')


@app.command()
async def status(
    id: Annotated[str | None, typer.Argument(metavar="ID", help="Without one, the stack's status.")] = None,
    json: AsJson = False,
) -> None:
    """Show what an agent is doing, or where the server is."""
    from pydantic_core import to_json

    from .describe import describe_status
    from .questions import tell_how_to_answer

    async with connected() as client:
        found = None if id is None else await client.status(id)
        stored = await client.store.session(id) if id else None
        stack, url = client.connection.describe() if client.connection else {}, client.ui_url(id or "")
    if json:
        say_json(to_json({**stack, "url": url, **found.to_data()} if found else stack))
    elif id and found:
        _print_facts([*describe_status(found, stored.header if stored else None), ("Temporal", url)])
        for question in found.questions:
            tell_how_to_answer(id, question)
    else:
        _print_facts([(name, None if value is None else str(value)) for name, value in stack.items()])


@app.command()
async def log(
    id: SessionId,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new events.")] = False,
    since: Annotated[int, typer.Option(metavar="SEQ", help="Start here. -50 is the last 50 events.")] = 0,
    json: Annotated[bool, typer.Option("--json", help="Print every event, as JSON Lines.")] = False,
) -> None:
    """Print a session's log."""
    from ...core.events import Event
    from ...store.base import Rewind
    from ..display import Display
    from ..follow import Stalled
    from .lines import lines_of

    display = None if json else Display()
    async with connected() as client:
        source = client.follow(id, start=since) if follow else client.read(id, start=since)
        async with aclosing(source) as updates:
            async for update in updates:
                if isinstance(update, Event) and display:
                    for text in filter(None, map(lines_of, display.take(update))):
                        say(f"{update.seq:>5}  " + text.replace("\n", "\n" + " " * 7))
                elif isinstance(update, Event):
                    say_json(update.to_json())
                elif isinstance(update, Rewind):
                    display = display and Display()
                    note(f"The events from {update.seq} on were undone. Their replacements follow.")
                elif isinstance(update, Stalled) and update.reason:
                    note(f"Waiting: {update.reason}", color="yellow")


def _print_facts(facts: Sequence[tuple[str, str | None]]) -> None:
    width = max((len(label) for label, _ in facts), default=0) + 2
    for label, value in facts:
        if value:
            say(label.ljust(width) + value.replace("\n", "\n" + " " * width))
