"""Getting the local model ready in front of the user, who would otherwise wait for a silent worker."""

import asyncio
import importlib
import os
import subprocess
import sys

import typer

from ...core import local_model, providers
from ...core.config import load_settings
from ...core.endpoints import choose
from ...core.errors import SetupError
from ...core.options import Options
from ...core.stacking import with_defaults
from .terminal import is_interactive, note


def label() -> str:
    name = local_model.current()
    if local_model.weights(name).exists():
        return f"A small model on this machine, with no key ({name})"
    packages = " and ".join(local_model.missing_packages())
    more = f", and installs the packages {packages}" if packages else ""
    return f"A small model on this machine, with no key (downloads {local_model.MODELS[name].size}{more})"


async def prepare(name: str | None, *, install: bool = False) -> str:
    """Returns the model's name. With `install`, the user has agreed to the packages that `label` names."""
    name = name and name.removeprefix(f"{providers.LOCAL}/")
    missing = (
        not local_model.weights(name or local_model.current()).exists() and local_model.missing_packages()
    )
    question = f"The local model needs the packages {' and '.join(missing or ())}. Install them with pip?"
    if missing and (install or (is_interactive() and typer.confirm(question, default=True, err=True))):
        await asyncio.to_thread(_install, missing)
    return await asyncio.to_thread(local_model.prepare, name, note)


async def prepare_for(options: Options) -> None:
    """Does nothing unless the options lead to a local model."""
    settings = load_settings()
    options = with_defaults(settings, options)
    config = choose(settings, options)
    route = providers.routes(settings.providers, os.environ).get(config.provider)
    if route and route.protocol == providers.LOCAL:
        unnamed = (options.model or settings.model or "").strip("/ ").lower() == config.provider.lower()
        await prepare(route.model if unnamed else config.model)


def _install(packages: list[str]) -> None:
    note(f"Installing {' and '.join(packages)}…", color="dim")
    command = [sys.executable, "-P", "-m", "pip", "install", "--quiet", *packages]
    if subprocess.run(command, stdin=subprocess.DEVNULL, stdout=sys.stderr).returncode:
        raise SetupError(
            f"pip could not install {' and '.join(packages)}. "
            "Install Perdure again with its extra `local-model`, in the way that you first did."
        )
    importlib.invalidate_caches()
