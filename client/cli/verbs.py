"""The commands that send an agent one thing."""

from typing import Annotated

import typer

from .invoke import Images, SessionId, asynchronous, connected, text_or_stdin
from .terminal import say

app = typer.Typer()

Text = Annotated[str, typer.Argument(metavar="TEXT", help="The message. - reads standard input.")]


@app.command()
@asynchronous
async def followup(id: SessionId, text: Text, image: Images = None) -> None:
    """Queue a message for a turn of its own."""
    text = text_or_stdin(text)
    async with connected() as client:
        await client.followup(id, text, images=image or ())


@app.command()
@asynchronous
async def steer(id: SessionId, text: Text, image: Images = None) -> None:
    """Add a message to the agent's next step."""
    text = text_or_stdin(text)
    async with connected() as client:
        await client.steer(id, text, images=image or ())


@app.command()
@asynchronous
async def inject(id: SessionId, text: Text, image: Images = None) -> None:
    """Add a message to the next step, without waking the agent."""
    text = text_or_stdin(text)
    async with connected() as client:
        await client.inject(id, text, images=image or ())


@app.command()
@asynchronous
async def cancel(
    id: SessionId,
    keep_inbox: Annotated[bool, typer.Option("--keep-inbox", help="Keep the queued messages.")] = False,
) -> None:
    """Stop the turn and its commands."""
    async with connected() as client:
        await client.cancel(id, keep_inbox=keep_inbox)


@app.command()
@asynchronous
async def close(id: SessionId) -> None:
    """Stop an agent and end its run. A message resumes it."""
    async with connected() as client:
        await client.close(id)


@app.command()
@asynchronous
async def compact(id: SessionId) -> None:
    """Replace the older part of the conversation with a summary."""
    await _run_command(id, "compact", "")


@app.command(context_settings={"ignore_unknown_options": True})
@asynchronous
async def command(
    id: SessionId,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="`status --json` lists the session's commands.")
    ],
    args: Annotated[list[str] | None, typer.Argument(metavar="ARGS")] = None,
) -> None:
    """Run a slash command, such as plan or goal."""
    await _run_command(id, name.removeprefix("/"), " ".join(args or ()))


async def _run_command(id: str, name: str, args: str) -> None:
    from ...core.errors import PerdureError

    async with connected() as client:
        done = await client.command(id, name, args)
    if done.kind == "error":
        raise PerdureError(done.text or f"{name} failed")
    if done.text:
        say(done.text)
