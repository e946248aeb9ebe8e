"""`terminal`."""

import sys
from typing import Annotated

import typer

from .invoke import Commands, SessionId, connected
from .terminal import note

app = Commands()


@app.command()
async def terminal(
    id: SessionId,
    name: Annotated[str | None, typer.Argument(metavar="[TERMINAL]", help="By default, the newest.")] = None,
) -> None:
    """Take over an agent's terminal, as to type a password. Ctrl-] hands it back."""
    from ...core.errors import SetupError
    from ..chat.holding import hold

    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise SetupError("this needs a terminal for its input and output. `perdure web` has one too")
    async with connected() as client:
        note(await hold(client, id, name))
