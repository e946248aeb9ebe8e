"""The model, preset and profile of a session that names none."""

import asyncio

from ....core.config import config_path
from ....core.config_edits import Changes, changed_settings, edit_config
from ....core.endpoints import choose
from ....core.errors import SetupError
from ....core.options import Options
from .items import Edit, Item, version_of
from .presets import check

_FIELDS = ("model", "preset", "profile")


def items() -> list[Item]:
    saved = changed_settings({}).model_dump(include=set(_FIELDS), exclude_unset=True)
    values = {name: saved.get(name) or "" for name in _FIELDS}
    return [Item(name="defaults", version=version_of(values), values=values)]


async def save(edit: Edit) -> list[str]:
    edit.require_fields(*_FIELDS)
    changes: Changes = {(name,): value.strip() or None for name, value in edit.values.items()}
    settings = changed_settings(changes)
    if changes.get(("model",)):
        choose(settings, Options())
    await asyncio.to_thread(check, settings, Options())
    edit.unchanged()
    edit_config(changes)
    return [f"Saved in {config_path()}."]


async def remove(edit: Edit) -> list[str]:
    raise SetupError("The defaults cannot be removed. Save empty values.")
