"""What the forms for a new session and for a fork offer."""

import os
from contextlib import suppress
from pathlib import Path

from ...core.config import load_settings
from ...core.endpoints import choose
from ...core.errors import SetupError
from ...core.models import offers
from ...core.options import Options
from ...core.providers import full_name
from ...core.records import Record
from ...core.stacking import files_of, names_preset, with_defaults
from ...core.wire import Status
from ..connection import is_local
from ..login import lacks_model
from ..starting import full_path

MAX_FOLDERS = 50
LIST_SECONDS = 3
"""The form waits no longer for a provider's list of models."""


class Choices(Record):
    defaults: Options
    models: tuple[str, ...]
    presets: tuple[str, ...]
    preset_is_open: bool
    """Nobody has named a preset, so a session gets one that suits its model."""
    model_problem: str | None = None
    """Why a session that names no model could not start on this machine."""
    needs_setup: bool
    """There is no model, and the page can set one up."""


async def choices(given: Options) -> Choices:
    """`given` is what the flags of `perdure web` chose."""
    settings, problem = load_settings(), None
    defaults = with_defaults(settings, given)
    try:
        config = choose(settings, defaults)
        if not defaults.base_url:
            defaults = defaults.replace(model=full_name(config.provider, config.model))
    except SetupError as error:
        problem = str(error)
    return Choices(
        defaults=defaults,
        models=tuple(model.name for model in (await offers(settings, patience=LIST_SECONDS)).models),
        presets=(*files_of("preset"),),
        preset_is_open=not names_preset(settings, given),
        model_problem=problem,
        needs_setup=is_local() and lacks_model(given),
    )


def options_for(asked: Options, given: Options) -> Options:
    """The form's choices laid over the flags. Another model drops the flags' endpoint."""
    options = given.adjusted(asked).replace(**{name: getattr(asked, name) for name in asked.model_fields_set})
    if options.workspace or not (folder := options.cwd or given.cwd):
        return options
    return options.replace(cwd=full_path(folder))


def why_no_worktree(status: Status) -> str | None:
    """Why a fork could not get a worktree. Of a folder on another machine, only trying tells."""
    folder = Path(status.cwd or "/")
    in_repository = any((above / ".git").exists() for above in (folder, *folder.parents))
    if not status.workspace and folder.is_dir() and not in_repository:
        return "The folder is not in a git repository."
    if status.commands and all(command.name != "undo" for command in status.commands):
        return "The session keeps no checkpoints of its files."
    return None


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
