"""The `perdure` command, which joins the client's commands and the worker."""

import atexit
import gc
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from .client.cli.app import app, run
from .client.cli.exits import ExitCode
from .client.cli.invoke import AsJson, Commands
from .client.cli.terminal import say, say_json

if TYPE_CHECKING:
    from .core.config import Settings
    from .core.keys import Key
    from .core.requests import CallConfig


async def try_model(settings: "Settings", call: "CallConfig", key: "Key | None") -> None:
    from .activities.model import trial
    from .host.discovery import load_plugins

    await trial.try_model(settings, load_plugins(), call, key)


workers = Commands()
app.add_typer(workers)


Role = Literal["all", "agents", "workspace"]


@workers.command()
def worker(
    role: Annotated[Role, typer.Option(help="Serve agents, the files of a workspace, or both.")] = "all",
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="The workspace to serve.")] = None,
    build_id: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Use Worker Versioning, as this version. [PERDURE_BUILD_ID]"),
    ] = None,
    deployment: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Its deployment, by default perdure. [PERDURE_DEPLOYMENT]"),
    ] = None,
    metrics: Annotated[
        str | None, typer.Option(metavar="[IP:]PORT", help="Serve Prometheus metrics. [PERDURE_METRICS]")
    ] = None,
) -> None:
    """Run a worker in the foreground."""
    from .worker import run_process, serve

    run_process(
        serve(role=role, workspace=workspace, deployment=deployment, build_id=build_id, metrics=metrics)
    )


@workers.command()
async def doctor(
    role: Annotated[Role, typer.Option(help="Check this machine for a worker of this role.")] = "all",
    workspace: Annotated[str | None, typer.Option(metavar="NAME", help="Check that it is served.")] = None,
    model: Annotated[str | None, typer.Option(metavar="NAME", help="Try this model.")] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="Try this endpoint.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check the config, server, store, workers, sandbox and provider, and say how to mend each."""
    from .core.options import Options
    from .host.doctor import Doctor

    failed = False
    options = Options(workspace=workspace, model=model, base_url=base_url)
    async for found in Doctor(role, options).examine():
        failed |= found.state == "failed"
        if as_json:
            say_json(found.to_json())
        else:
            text = found.text.replace("\n", "\n" + " " * 19)
            say(f"{found.state:<9}{found.check:<10}{text}", color="red" if found.state == "failed" else None)
    if failed:
        raise typer.Exit(ExitCode.SETUP)


def main() -> None:
    # Most objects are modules and classes that live to the end, and collecting among them slows a command.
    gc.set_threshold(500_000, 2, 2)
    atexit.register(gc.freeze)
    run(try_model)


if __name__ == "__main__":
    main()
