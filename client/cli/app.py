"""The list of commands, and the one place where an error becomes a line and an exit code.

Every module listed here is imported for `--help`, so each imports pydantic, temporalio, rich and
asyncio inside its commands.
"""

import copy
import io
import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from . import (
    acp,
    answers,
    attaching,
    attempts,
    branching,
    chat,
    config,
    copying,
    models,
    queue,
    review,
    running,
    sessions,
    ship,
    stack,
    trust,
    verbs,
    watching,
    web,
)
from .exits import ExitCode, explain_error
from .terminal import note, say

if TYPE_CHECKING:
    from ..login import Trial

GROUPS = (
    chat,
    running,
    ship,
    queue,
    web,
    acp,
    models,
    verbs,
    answers,
    trust,
    attaching,
    watching,
    branching,
    attempts,
    sessions,
    review,
    stack,
    copying,
    config,
)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for group in GROUPS:
    app.add_typer(group.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"perdure {version('perdure')}")
        raise typer.Exit


@app.callback()
def perdure(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """A coding agent that cannot lose its work. Try: perdure run "fix the failing test"."""


def _enough_for(arguments: list[str]) -> typer.Typer:
    """With only the command that is named, since making the parsers of all takes a while."""
    groups = (group.typer_instance for group in app.registered_groups if group.typer_instance)
    for command in (command for group in groups for command in group.registered_commands):
        if command.callback and [command.name or command.callback.__name__] == arguments[:1]:
            narrow = copy.copy(app)
            narrow.registered_groups, narrow.registered_commands = [], [command]
            return narrow
    return app


def run(trial: "Trial") -> None:
    """Commands find `trial` in their context's `obj`."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    if any("\udc80" <= character <= "\udcff" for argument in sys.argv[1:] for character in argument):
        note("perdure: an argument is not UTF-8 text", color="red")
        sys.exit(ExitCode.USAGE)
    try:
        arguments = chat.by_default(sys.argv[1:])
        _enough_for(arguments)(arguments, prog_name="perdure", obj=trial)
    except Exception as error:
        if (known := explain_error(error)) is None or os.environ.get("PERDURE_DEBUG"):
            raise
        note(f"perdure: {known[0]}", color="red")
        sys.exit(known[1])
    except KeyboardInterrupt:
        sys.exit(ExitCode.CANCELLED)
