"""`acp`, which an editor starts."""

import typer

from .flags import SessionFlags, with_session_flags
from .invoke import asynchronous

app = typer.Typer()


@app.command()
@with_session_flags
def acp(*, flags: SessionFlags) -> None:
    """Serve an editor, with the Agent Client Protocol on standard input and output.

    The flags apply to the sessions that the editor starts.
    """
    from ..acp.detaching import detach

    flags.options(new=False)
    starter = detach()
    from ..acp.stdio import serve

    asynchronous(serve)(flags, starter)
