"""`chat`, which is also what `perdure` alone does at a terminal."""

import sys
from typing import Annotated

import typer

from .flags import SessionFlags, with_session_flags
from .invoke import asynchronous

app = typer.Typer()


@app.command()
@with_session_flags
def chat(
    context: typer.Context,
    id: Annotated[str | None, typer.Argument(metavar="ID", help="The session to open or to start.")] = None,
    *,
    last: Annotated[
        bool, typer.Option("--continue", "-c", help="Open the last session of this folder.")
    ] = False,
    flags: SessionFlags,
) -> None:
    """Talk to an agent at the terminal. `perdure` alone does the same."""
    from ...core.errors import SetupError

    if id and last:
        raise typer.BadParameter("give either this or an ID", param_hint="--continue")
    if id and " " in id:
        raise typer.BadParameter('this names a session. To give a task: perdure run "TASK"', param_hint="ID")
    if not _at_terminal():
        raise SetupError('chat needs a terminal; in a script, use `perdure run "TASK"`')
    from ..chat.opening import open_chat
    from .first_run import ask_if_no_model

    if not (id or last):
        ask_if_no_model(flags.options(new=False), context.obj)
    asynchronous(open_chat)(id, last=last, flags=flags)


def by_default(arguments: list[str]) -> list[str]:
    """At a terminal, a command line that names no command is one of `chat`.

    So is one that starts with a sentence, for which `chat` has advice.
    """
    first = arguments[0] if arguments else "-"
    bare = first.startswith("-") and first not in ("-h", "--help", "--version", "--")
    return ["chat", *arguments] if (bare and _at_terminal()) or " " in first else arguments


def _at_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout))
