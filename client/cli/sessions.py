"""`recover`, `export`, `search` and `rm`."""

from contextlib import aclosing
from pathlib import Path
from typing import Annotated, Literal

import typer

from .exits import ExitCode
from .invoke import Commands, SessionId, connected
from .terminal import note, say, say_json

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
    """Print a session in full, as Markdown or JSON Lines."""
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
    json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Find text in the messages of all sessions."""
    from ...core.records import one_line

    async with connected() as client:
        hits = await client.search(" ".join(text), limit=limit)
    for hit in hits:
        if json:
            say_json(hit.to_json())
        else:
            say(f"{hit.session}  {hit.seq:>5}  {hit.type.split('/')[0]:<9}  {one_line(hit.snippet, 200)}")
    if not hits:
        note("Nothing found.")
        raise typer.Exit(ExitCode.OTHER)


@app.command()
async def rm(ids: Annotated[list[str], typer.Argument(metavar="ID", help="The sessions.")]) -> None:
    """Stop agents and delete their sessions. Forks keep what they need."""
    from ...core.errors import UnknownSession

    code = ExitCode.OK
    async with connected() as client:
        for id in dict.fromkeys(ids):
            try:
                await client.delete(id)
            except UnknownSession as error:
                note(f"perdure: {error}", color="red")
                code = ExitCode.SETUP
    raise typer.Exit(code)
