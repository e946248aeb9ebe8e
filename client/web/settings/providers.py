"""Providers: their addresses and default models, and keys that can be set but never read."""

import asyncio
import os
import re

from ....core import keys
from ....core.config import Settings, config_path, load_settings
from ....core.config_edits import Changes, changed_settings, edit_config
from ....core.endpoints import choose, endpoint_of
from ....core.errors import SetupError
from ....core.keys import Key
from ....core.listing import list_models
from ....core.options import Options
from ....core.providers import BUILT_IN, LOCAL, ProviderConfig, full_name, origin_of, routes
from ....core.requests import CallConfig
from ...login import Login, log_in, log_out
from .items import Edit, Item, require_whole, veiled_url, version_of

_FIELDS = ("base_url", "protocol", "model")


def items() -> list[Item]:
    settings, stored = load_settings(), keys.stored()
    return [
        Item(
            name=name,
            version=version_of(settings.providers.get(name), stored.get(name) and stored[name].to_data()),
            summary=_about_key(route, stored.get(name)),
            values={
                "base_url": veiled_url(route.base_url or ""),
                "protocol": route.protocol,
                "model": route.model or "",
            },
            removable=name not in BUILT_IN,
            has_key=name in stored,
        )
        for name, route in routes(settings.providers, os.environ).items()
        if route.protocol != LOCAL
    ]


def _about_key(route: ProviderConfig, stored: keys.Stored | None) -> str:
    if os.environ.get(route.key_env or "", "").strip():
        return f"Its key is in {route.key_env}."
    if stored is None:
        return "No key"
    if origin_of(stored.base_url) != origin_of(route.base_url or ""):
        return "Its stored key is for another address, and is not sent."
    return "A key is stored."


async def save(edit: Edit) -> list[str]:
    """As with `perdure login`, nothing is stored unless a model answers."""
    edit.require_fields(*_FIELDS, "key")
    name, values = edit.name, {field: require_whole(text.strip()) for field, text in edit.values.items()}
    if name == LOCAL or not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise SetupError(f"A provider's name has up to 64 letters, digits, _ and -, and is not {LOCAL}.")
    key = Key(typed, "this page") if (typed := values.pop("key", "")) else None
    changes: Changes = {("providers", name, field): text or None for field, text in values.items()}
    settings = changed_settings(changes)
    route = routes(settings.providers, os.environ).get(name)
    if route is None or route.base_url is None:
        raise SetupError("Give the provider's address, such as http://127.0.0.1:8080/v1.")
    if key and route.key_env == "":
        raise SetupError(f'{name} has key_env = "" in {config_path()}, so it would never send this key.')
    model = route.model or await _some_model(settings, name, key)
    await edit.trial(settings, CallConfig(provider=name, model=model), key)
    edit.unchanged()
    edit_config(changes)
    notes = [f"{full_name(name, model)} answers.", *[f"Saved in {config_path()}."] * bool(changes)]
    if key:
        login = Login(provider=name, model=model, key=key.value)
        notes += (await log_in(login, _already_tried, default=False)).notes
    return notes


async def _already_tried(*_: object) -> None:
    pass


async def _some_model(settings: Settings, name: str, key: Key | None) -> str:
    if (settings.model or "").startswith(f"{name}/"):
        return choose(settings, Options()).model
    listing = await list_models(
        await asyncio.to_thread(endpoint_of, settings, CallConfig(provider=name), key)
    )
    if len(listing.models) != 1:
        choices = ", ".join(sorted(listing.models)[:30])
        raise SetupError(f"Give a model to try. {f'It has {choices}.' if choices else listing.problem or ''}")
    return next(iter(listing.models))


async def remove(edit: Edit) -> list[str]:
    if edit.name in BUILT_IN:
        raise SetupError(f"{edit.name} is built in. You can delete its key.")
    notes = await log_out(edit.name)
    edit_config({("providers", edit.name): None})
    return [f"Removed {edit.name} from {config_path()}.", *notes]


async def forget_key(edit: Edit) -> list[str]:
    return await log_out(edit.name)
