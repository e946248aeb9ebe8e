"""`up`, `down`, `service` and `setup`."""

import sys

from . import service
from .invoke import Commands
from .terminal import note, say

app = Commands()
app.add_typer(service.app, name="service")


@app.command()
async def up() -> None:
    """Start the local stack. Other commands do so when they need it."""
    from ..connection import connect

    connection = await connect()
    if not connection.local:
        note("Temporal's client config names a server, so no local stack was started.", color="yellow")
    say(f"Temporal  {connection.address}")
    if ui := connection.ui_url():
        say(f"UI        {ui}")
    if who := connection.obeys():
        say(f"Obeys     {who}")


@app.command()
def down() -> None:
    """Stop the local stack. Its agents are kept, and go on when it is next started."""
    from ...core import paths
    from ...host.local.stack import Stack

    note("The local stack is stopped." if Stack(paths.home()).stop() else "The local stack is not running.")
    if paths.service_file().exists():
        note("Its service starts it after a reboot. `perdure service uninstall` ends that.")


@app.command()
async def setup() -> None:
    """Fetch the programs that Perdure runs. It then needs no download."""
    from ...core import binaries

    for name in binaries.PACKAGES:
        if name != "bwrap" or sys.platform == "linux":
            say(f"{name:<10}{await binaries.find(name)}")
