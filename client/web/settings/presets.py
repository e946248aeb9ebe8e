"""The user's presets, each edited as the text of its file."""

import asyncio
import re
from contextlib import suppress
from pathlib import Path

from ....core.config import Settings, config_folder, load_settings
from ....core.config_edits import save_text, text_at
from ....core.documents import parse_toml, validate
from ....core.drafts import resolve
from ....core.errors import SetupError
from ....core.layers import Preset
from ....core.options import Options
from ....core.registry import Registry
from ....core.stacking import SHIPPED, files_of, names_of, purposes, read_preset, read_profile
from ....host.discovery import load_plugins
from .items import Edit, Item, version_of


def items() -> list[Item]:
    found, about = list[Item](), purposes(load_settings(), "preset")
    for name, path in files_of("preset").items():
        item = Item(name=name, version=version_of(path), summary=about.get(name, ""))
        if path == _own(name):
            item = item.replace(removable=True)
            with suppress(SetupError):  # The summary says why.
                text = text_at(path)
                item = item.replace(version=version_of(text), values={"text": text.replace("\r\n", "\n")})
        found.append(item)
    return found


def check(settings: Settings, options: Options, unsaved: tuple[str, Preset] | None = None) -> None:
    """Raises `SetupError` if no session could start so."""
    resolve(settings, load_plugins(Registry()), options, [], unsaved=unsaved)


async def save(edit: Edit) -> list[str]:
    edit.require_fields("text")
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,63}", edit.name):
        raise SetupError("A preset's name has up to 64 letters, digits, dots, _ and -.")
    if not (text := edit.values.get("text", "")).strip():
        raise SetupError('A preset needs at least a line such as: extends = "standard"')
    path, source = _own(edit.name), f"The preset {edit.name}"
    preset = validate(Preset, parse_toml(text, source), source)
    await asyncio.to_thread(check, load_settings(), Options(preset=edit.name), (source, preset))
    edit.unchanged()
    save_text(path, text)
    return [f"Saved in {path}."]


async def remove(edit: Edit) -> list[str]:
    path = _own(edit.name)
    if path != files_of("preset").get(edit.name):
        raise SetupError(f"{edit.name} is a shipped preset.")
    if not (SHIPPED / "presets" / path.name).exists() and (users := _users_of(edit.name)):
        raise SetupError(f"{edit.name} is in use by {', '.join(users)}. Change that first.")
    try:
        path.unlink()
    except OSError as error:
        raise SetupError(f"cannot delete {path}: {error.strerror}") from None
    return [f"Deleted {path}."]


def _own(name: str) -> Path:
    return config_folder() / "presets" / f"{name}.toml"


def _users_of(preset: str) -> list[str]:
    settings = load_settings()
    named: dict[str, str | None] = {"the defaults": settings.preset}
    named |= {f"the provider {name}": route.preset for name, route in settings.providers.items()}
    for name in files_of("preset"):
        with suppress(SetupError):
            named[f"the preset {name}"] = read_preset(name)[1].extends
    for name in names_of(settings, "profile"):
        with suppress(SetupError):
            named[f"the profile {name}"] = read_profile(settings, name)[1].preset
    return [user for user, name in named.items() if name == preset]
