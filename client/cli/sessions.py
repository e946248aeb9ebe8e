"""`recover`, `export`, `search` and `rm`."""

import shlex
from collections.abc import Sequence
from contextlib import aclosing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .exits import ExitCode
from .invoke import Commands, SessionId, connected
from .terminal import is_interactive, note, say, say_json

if TYPE_CHECKING:
    from ...store.base import Hit, StoredSession
    from ..agents import AgentClient

_SUBAGENTS_NAMED = 10

app = Commands()


@app.command()
async def recover(id: SessionId) -> None:
    """Give a stuck session a new run, from its log."""
    async with connected() as client:
        for notice in await client.recover(id):
            note(notice)
        stalled = (await client.status(id)).stalled
    note(f"{id} has a new run, which waits: {stalled}" if stalled else f"Recovered {id}.")


@app.command()
async def export(
    id: SessionId,
    format: Annotated[
        Literal["markdown", "jsonl"] | None, typer.Option(help="By default, by the file's name, or markdown.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here.")] = None,
) -> None:
    """Print a session as Markdown, or every event of it as JSON Lines."""
    format = format or ("jsonl" if json or (output and output.suffix.lower() == ".jsonl") else "markdown")
    async with connected() as client, aclosing(client.export(id, format=format)) as pieces:
        if output is None:
            async for piece in pieces:
                say_json(piece.rstrip("\n").encode()) if format == "jsonl" else say(piece, end="")
            return
        # A wrong id must not empty the file.
        first = await anext(pieces, "")
        with output.open("w", encoding="utf-8", newline="") as file:
            file.write(first)
            async for piece in pieces:
                file.write(piece)


@app.command()
async def search(
    text: Annotated[list[str], typer.Argument(metavar="TEXT", help="What to find, in any language.")],
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10_000, help="The most hits to show.")] = 20,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only in this session.")] = None,
    skip: Annotated[
        int, typer.Option(metavar="N", min=0, max=10**9, help="Leave out N sessions, or N hits of the one.")
    ] = 0,
    json: Annotated[
        bool, typer.Option("--json", help="Print JSON Lines. With no other filter, simply the newest hits.")
    ] = False,
) -> None:
    """Find text in the messages of all sessions, and show the newest hits of each."""
    words = " ".join(text)
    async with connected() as client:
        if session is not None:
            hits, more = await _search_one(client, words, session, limit, skip)
        elif json and not skip:
            hits, more = await client.search(words, limit=limit), []
        else:
            hits, more = await _search_all(client, words, limit, skip)
    for hit in hits:
        say_json(hit.to_json()) if json else say(_line_of(hit))
    for line in more:
        note(line, color="dim")
    if not hits:
        note("Nothing found.")
        raise typer.Exit(ExitCode.OTHER)


async def _search_one(
    client: "AgentClient", words: str, id: str, limit: int, skip: int
) -> tuple[list["Hit"], list[str]]:
    from ...store.base import Query

    await client.events(id, start=-1, limit=1)  # It refuses an unknown id.
    found = await client.store.search_sessions(Query(words, limit=1, skip=skip, hits=limit, within={id}))
    hits = [hit for matches in found.sessions for hit in matches.hits]
    left = sum(matches.total for matches in found.sessions) - skip - len(hits)
    return hits, [f"{left:,} more: add --skip {skip + len(hits)}"] if left > 0 else []


async def _search_all(
    client: "AgentClient", words: str, limit: int, skip: int
) -> tuple[list["Hit"], list[str]]:
    """The sessions share the limit, so that one with many hits hides no other."""
    from ...store.base import Query

    found = await client.store.search_sessions(Query(words, start=skip, limit=limit, hits=limit, room=limit))
    hits, more = [hit for matches in found.sessions for hit in matches.hits], list[str]()
    for matches in found.sessions:
        if left := matches.total - len(matches.hits):
            more.append(f"{left:,} more in {matches.session}: add --session {shlex.quote(matches.session)}")
    if (left := found.total - skip - len(found.sessions)) > 0:
        more.append(f"{left:,} more of {found.total:,} sessions: add --skip {skip + len(found.sessions)}")
    return hits, more


def _line_of(hit: "Hit") -> str:
    from ...core.records import one_line

    said = "(dropped by a rewind) " * hit.dropped + one_line(hit.snippet, 200)
    return f"{hit.session}  {hit.seq:>5}  {hit.type.split('/')[0]:<9}  {said}"


@app.command()
async def rm(
    ids: Annotated[list[str], typer.Argument(metavar="ID", help="The sessions.")],
    subagents: Annotated[
        bool | None,
        typer.Option(
            "--subagents/--keep-subagents",
            help="Whether their subagents go too. By default it asks, and keeps them if nobody can be asked.",
        ),
    ] = None,
) -> None:
    """Stop agents and delete their sessions. Forks keep what they need."""
    from ...core.errors import UnknownSession

    code, gone = ExitCode.OK, set[str]()
    async with connected() as client:
        for id in ids:
            if id in gone:
                continue
            try:
                children = await client.subagents(id)
                others = [child for child in children if child.header.id not in ids]
                too = _subagents_go(id, others) if subagents is None else subagents
                await client.delete(id, subagents=too)
                gone |= {id, *(child.header.id for child in children if too)}
            except UnknownSession as error:
                note(f"perdure: {error}", color="red")
                code = ExitCode.SETUP
    raise typer.Exit(code)


def _subagents_go(id: str, children: Sequence["StoredSession"]) -> bool:
    if not children:
        return False
    note(f"{id} has {len(children):,} {'subagent' if len(children) == 1 else 'subagents'}:")
    for child in children[:_SUBAGENTS_NAMED]:
        note(f"  {child.header.id}  {child.status.title}")
    if len(children) > _SUBAGENTS_NAMED:
        note(f"  and {len(children) - _SUBAGENTS_NAMED:,} more")
    if is_interactive():
        return typer.confirm("Delete the subagents too?", default=True, err=True)
    note("They stay. With --subagents, rm deletes a session's subagents too.")
    return False
