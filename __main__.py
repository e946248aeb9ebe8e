"""The `perdure` command, which joins the client's commands and the worker."""

from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from .client.cli import config
from .client.cli.app import app, run
from .client.cli.invoke import asynchronous

if TYPE_CHECKING:
    from .core.registry import Registry


def _installed_plugins() -> "Registry":
    from .discovery import load_plugins

    return load_plugins()


app.add_typer(config.commands(_installed_plugins))
workers = typer.Typer()
app.add_typer(workers)


class Role(StrEnum):
    all = "all"
    agents = "agents"
    workspace = "workspace"


@workers.command()
@asynchronous
async def worker(
    role: Annotated[Role, typer.Option(help="Serve agents, the files of a workspace, or both.")] = Role.all,
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="The workspace to serve.")] = None,
) -> None:
    """Run a worker in the foreground."""
    from .worker import serve

    await serve(role=role.value, workspace=workspace)


def main() -> None:
    run()


if __name__ == "__main__":
    main()
