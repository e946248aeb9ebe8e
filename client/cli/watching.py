"""`ls`, `status` and `log`."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from .invoke import AsJson, Commands, SessionId, connected
from .terminal import note, printable, say, say_json

if TYPE_CHECKING:
    from ...store.base import StoredSession

app = Commands()


@app.command()
async def ls(
    limit: Annotated[
        int | None, typer.Option(metavar="N", min=1, max=10**9, help="Only the latest N.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """List the sessions, latest first."""
    async with connected() as client:
        sessions = await client.sessions(limit=limit)
    if json:
        for stored in sessions:
            say_json(stored.to_json())
    elif sessions:
        _print_table(sessions)
    else:
        note('No sessions yet. Start one with: perdure run "TASK"')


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


def _as_tree(sessions: Sequence["StoredSession"]) -> Iterator[tuple[int, "StoredSession"]]:
    """Each session with its depth, subagents below their parent."""
    ids = {stored.header.id for stored in sessions}
    children: dict[str | None, list[StoredSession]] = {}
    for stored in sessions:
        header = stored.header
        nested = header.origin == "subagent" and header.parent_session in ids
        children.setdefault(header.parent_session if nested else None, []).append(stored)

    def walk(parent: str | None, depth: int) -> Iterator[tuple[int, "StoredSession"]]:
        for stored in children.get(parent, ()):
            yield depth, stored
            yield from walk(stored.header.id, depth + 1)

    return walk(None, 0)


def _print_table(sessions: Sequence["StoredSession"]) -> None:
    """Only titles are cut to fit a terminal, so that an id can always be copied."""
    from rich.cells import cell_len, set_cell_size

    from . import describe

    rows = [("ID", "STATE", "UPDATED", "TOKENS", "CACHED", "COST", "TITLE")]
    for depth, stored in _as_tree(sessions):
        found, branch = stored.status, "  " * (depth - 1) + "└ " if depth else ""
        rows.append(
            (
                branch + printable(stored.header.id),
                describe.describe_state(found),
                describe.describe_age(stored.updated_at),
                describe.describe_count(found.usage.total_tokens),
                describe.describe_cache(found),
                describe.describe_cost(found),
                "(fork) " * (stored.header.origin == "fork") + printable(found.title),
            )
        )
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    if sys.stdout.isatty():
        widths[-1] = max(12, typer.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths))
    colors = {"STATE": "dim", "needs you": "magenta", "running": "green", "failed": "red"}
    for row in rows:
        say("  ".join(map(set_cell_size, row, widths)).rstrip(), color=colors.get(row[1]))
