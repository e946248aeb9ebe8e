"""`service`."""

import os
from typing import Annotated

import typer

from .terminal import is_interactive, note, say

app = typer.Typer(no_args_is_help=True, help="Start the local stack after a reboot.")


@app.command()
def install(
    store_keys: Annotated[
        bool | None,
        typer.Option(
            help="Put the keys that it would lack in files that only you can read. By default, ask."
        ),
    ] = None,
) -> None:
    """Have agents go on, and schedules fire, after a reboot. Run it again when your variables change."""
    import asyncio

    from ...core import paths
    from ...core.errors import SetupError
    from ...host.local.boot import plan_boot
    from ...host.local.units import unit_of
    from ..connection import connect, is_local

    if not is_local():
        raise SetupError(
            "Temporal's client config names a server, so there is no local stack to start. "
            "Run `perdure worker` as a service instead."
        )
    unit = unit_of(paths.home())
    unit.check()
    boot, secrets = plan_boot()
    if store_keys is None and is_interactive():
        ask = "{0.name} is {0.place}. Store it in a file that only you can read?".format
        left = [secret for secret in secrets if not typer.confirm(ask(secret), err=True)]
    else:
        left = [] if store_keys else secrets
    if needed := [secret.name for secret in left if secret.essential]:
        raise SetupError(f"the agents cannot go on without {' and '.join(needed)}. Add --store-keys.")
    asyncio.run(connect())  # What cannot start now will not at boot, where nobody reads the reason.
    for secret in secrets:
        if secret not in left:
            secret.store()
            say(f"{secret.name} is now stored in a file that only you can read.")
    when = unit.install()
    boot.write()
    say(f"Installed {unit.path}\nThe local stack starts {when}.")
    for secret in left:
        note(f"{secret.name} is {secret.place}, so the service starts without it.", color="yellow")
    if left:
        note("A turn that needs it then fails. To store it: perdure service install --store-keys")


@app.command()
def uninstall() -> None:
    """Stop starting the local stack after a reboot. It keeps running now."""
    from ...core import paths
    from ...host.local.units import unit_of

    unit = unit_of(paths.home())
    if not (unit.path.exists() or paths.service_file().exists()):
        note("No service is installed for this home.")
        return
    unit.uninstall()
    paths.service_file().unlink(missing_ok=True)
    say(f"Removed {unit.path}")


@app.command(hidden=True)
def start() -> None:
    """What the service runs: it starts the stack with the variables that were saved for it."""
    import asyncio

    from ...core import paths
    from ...core.errors import SetupError
    from ...host.local.boot import Boot, wait_for_network
    from ..connection import connect

    if (boot := Boot.read()) is None:
        raise SetupError(f"{paths.service_file()} is missing. Run `perdure service install`.")
    os.environ.update(boot.variables)
    wait_for_network()
    asyncio.run(connect())
