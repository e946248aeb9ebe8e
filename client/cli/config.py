"""`dump-config` and `plugins`, which start nothing."""

from pathlib import Path
from typing import Annotated

import typer

from .terminal import note, say

app = typer.Typer()


@app.command("dump-config")
def dump_config(
    preset: Annotated[str | None, typer.Option(metavar="NAME", help="The preset to resolve.")] = None,
    profile: Annotated[str | None, typer.Option(metavar="NAME", help="The profile to lay over it.")] = None,
    patch: Annotated[list[Path] | None, typer.Option(metavar="FILE", help="Repeatable.")] = None,
) -> None:
    """Print what a new session would be made of. Each entry says where it came from."""
    from ...core.config import load_settings, read_patch
    from ...core.drafts import resolve
    from ...core.options import Options
    from ...core.stacking import with_defaults
    from ...host.discovery import load_plugins
    from ..configuration import dump

    settings = load_settings()
    options = with_defaults(settings, Options(preset=preset, profile=profile))
    patches = [(str(path.absolute()), read_patch(path)) for path in patch or ()]
    say(dump(settings, options, resolve(settings, load_plugins(), options, patches)), end="")


@app.command()
def plugins() -> None:
    """List the installed plugins, presets, bundles and profiles."""
    from ...core.config import Settings, load_settings
    from ...core.errors import SetupError
    from ...host.discovery import load_plugins
    from ..configuration import inventory

    try:
        settings = load_settings()
    except SetupError as error:
        note(f"The config's own profiles are left out. {error}", color="yellow")
        settings = Settings()
    say(inventory(settings, load_plugins()))
