"""The commands that send an agent one thing."""

from collections.abc import Awaitable, Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, Annotated

import typer

from .invoke import Commands, Images, SessionId, connected, text_or_stdin
from .terminal import note, say

if TYPE_CHECKING:
    from ..agents import AgentClient

STOP_SECONDS = 10
"""How long `cancel` and `close` wait to see what they discard. Temporal keeps them, however long it takes."""

app = Commands()

Text = Annotated[str, typer.Argument(metavar="TEXT", help="The message. - reads standard input.")]


def _add_verb(verb: str, help: str) -> None:
    @app.command(verb, help=help)
    async def send(id: SessionId, text: Text, image: Images = None) -> None:
        text = text_or_stdin(text)
        async with connected() as client:
            await getattr(client, verb)(id, text, images=image or ())


_add_verb("followup", "Queue a message for a turn of its own.")
_add_verb("steer", "Add a message to the agent's next step.")
_add_verb("inject", "Add a message to the next step, without waking the agent.")


@app.command()
async def cancel(
    id: SessionId,
    keep_inbox: Annotated[bool, typer.Option("--keep-inbox", help="Keep the queued messages.")] = False,
) -> None:
    """Stop the turn and its commands, and show the messages that this discards."""
    async with connected() as client:
        if keep_inbox:
            await client.cancel(id, keep_inbox=True)
        else:
            await _discard(client, id, client.cancel)


@app.command()
async def close(id: SessionId) -> None:
    """Stop an agent and end its run. A message resumes it."""
    async with connected() as client:
        await _discard(client, id, client.close)


@app.command()
async def resend(
    id: SessionId,
    at: Annotated[
        int | None, typer.Option(min=0, metavar="SEQ", help="The discard's event. Default: the latest.")
    ] = None,
) -> None:
    """Send again the messages that a cancel or a close discarded."""
    async with connected() as client:
        await client.resend(id, at=at)


@app.command()
async def relocate(id: SessionId, folder: Annotated[str, typer.Argument(metavar="FOLDER")]) -> None:
    """Point a session at its working folder's new place."""
    async with connected() as client:
        say(f"The session works in {await client.relocate(id, folder)}.")


@app.command()
async def compact(id: SessionId) -> None:
    """Replace the older part of the conversation with a summary."""
    await _run_command(id, "compact", "")


@app.command(context_settings={"ignore_unknown_options": True})
async def command(
    id: SessionId,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="`status --json` lists the session's commands.")
    ],
    args: Annotated[list[str] | None, typer.Argument(metavar="ARGS")] = None,
) -> None:
    """Run a slash command, such as plan or goal."""
    await _run_command(id, name.removeprefix("/"), " ".join(args or ()))


async def _discard(client: "AgentClient", id: str, stop: Callable[[str], Awaitable[None]]) -> None:
    import asyncio

    from ...core import events as ev
    from ..display import Display
    from ..items import Discarded
    from .lines import with_offer

    display, before = Display(), await client.head(id)
    await stop(id)
    try:
        following = aclosing(client.follow(id, start=before or 0, until_idle=True))
        async with asyncio.timeout(STOP_SECONDS), following as updates:
            async for update in updates:
                match update:
                    case ev.Event(body=ev.TurnEnd(reason=ev.EndReason(kind="aborted", cause="user"))):
                        return
                    case ev.Event():
                        for item in display.take(update):
                            if isinstance(item, Discarded):
                                note(with_offer(id, item), color="yellow")
    except TimeoutError:
        note(f"The agent has not stopped yet. What it discards will be in: perdure log {id}", color="yellow")


async def _run_command(id: str, name: str, args: str) -> None:
    from ...core.errors import PerdureError

    async with connected() as client:
        done = await client.command(id, name, args)
    if done.kind == "error":
        raise PerdureError(done.text or f"{name} failed")
    if done.text:
        say(done.text)
