"""What the form for a new session offers."""

import os
from contextlib import suppress
from pathlib import Path

from ...core.config import load_settings
from ...core.errors import SetupError
from ...core.options import Options
from ...core.providers import choose, routes
from ...core.records import Record
from ...core.stacking import files_of, with_defaults
from ..starting import full_path

MAX_FOLDERS = 50


class Choices(Record):
    defaults: Options
    models: tuple[str, ...]
    presets: tuple[str, ...]
    model_problem: str | None = None
    """Why a session that names no model could not start on this machine."""


def choices(given: Options) -> Choices:
    """`given` is what the flags of `perdure web` chose."""
    settings, problem = load_settings(), None
    defaults = with_defaults(settings, given)
    try:
        config = choose(defaults, settings.model, settings.providers, os.environ)
        if not defaults.base_url:
            defaults = defaults.replace(model=f"{config.provider}/{config.model}")
    except SetupError as error:
        problem = str(error)
    models = {
        f"{name}/{model}"
        for name, route in routes(settings.providers, os.environ).items()
        if name in settings.providers or os.environ.get(route.key_env or "")
        for model in (route.model, *route.models)
        if model
    }
    return Choices(
        defaults=defaults, models=tuple(sorted(models)), presets=(*files_of("preset"),), model_problem=problem
    )


def options_for(asked: Options, given: Options) -> Options:
    """The form's choices laid over the flags. Another model drops the flags' endpoint."""
    options = given.adjusted(asked).replace(**{name: getattr(asked, name) for name in asked.model_fields_set})
    if options.workspace or not (folder := options.cwd or given.cwd):
        return options
    return options.replace(cwd=full_path(folder))


def folders_like(typed: str) -> list[str]:
    """The folders that complete a path, spelled as it was."""
    parent, slash, start = typed.rpartition("/")
    names: list[str] = []
    with (
        suppress(OSError, ValueError, RuntimeError),
        os.scandir(Path(parent + slash).expanduser()) as entries,
    ):
        names = [
            entry.name
            for entry in entries
            if entry.name.casefold().startswith(start.casefold())
            and (start or not entry.name.startswith("."))
            and entry.name.isprintable()
            and entry.is_dir()
        ]
    return [parent + slash + name for name in sorted(names)[:MAX_FOLDERS]]
