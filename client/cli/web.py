"""`web`."""

from typing import Annotated

import typer

from .flags import SessionFlags, with_session_flags
from .invoke import Commands, connected
from .terminal import note, say

app = Commands()


@app.command()
@with_session_flags
async def web(
    context: typer.Context,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="The session to show first.")] = None,
    port: Annotated[
        int | None, typer.Option(metavar="N", min=0, max=65535, help="By default 3080, or any free one.")
    ] = None,
    browse: Annotated[bool, typer.Option("--open", help="Open it in your browser.")] = False,
    *,
    flags: SessionFlags,
) -> None:
    """Work with agents in a browser. The flags of a session set the defaults for new ones."""
    import asyncio
    import secrets
    import webbrowser

    from ..web.server import address, listen, server

    defaults, token = flags.options(new=True), secrets.token_urlsafe(24)
    with listen(port) as listener:
        async with connected() as agents:
            say(url := address(listener, token, id))
            note(
                "Whoever has this address can drive your agents. Ctrl-C stops only this server.", color="dim"
            )
            if browse:
                asyncio.get_running_loop().run_in_executor(None, webbrowser.open, url)
            await server(agents, token, defaults, context.obj).serve([listener])
