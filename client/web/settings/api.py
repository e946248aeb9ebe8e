"""The routes of the settings page."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Protocol

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import Route

from ....core.config import config_folder, load_settings
from ....core.errors import PerdureError, SetupError
from ....core.records import Record
from ....core.stacking import purposes
from ...connection import connect, is_local
from ...login import Trial
from ..routing import part, route
from ..shapes import body
from . import defaults, presets, providers, servers
from .items import Change, Edit, Item, require_version

Action = Callable[[Edit], Awaitable[list[str]]]


class Kind(Protocol):
    def items(self) -> list[Item]: ...
    async def save(self, edit: Edit) -> list[str]: ...
    async def remove(self, edit: Edit) -> list[str]: ...


KINDS: dict[str, Kind] = {
    "defaults": defaults,
    "providers": providers,
    "presets": presets,
    "servers": servers,
}


class Overview(Record):
    folder: str
    items: dict[str, list[Item]]
    problems: dict[str, str]
    """Why a kind's items are missing."""
    profiles: dict[str, str]


class SettingsApi:
    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._one_at_a_time = asyncio.Lock()

    def routes(self) -> list[Route]:
        return [
            route("GET", "/settings", lambda _: asyncio.to_thread(_overview)),
            route("PUT", "/settings/{kind}/{name}", lambda request: self._act(request, _kind(request).save)),
            route(
                "DELETE", "/settings/{kind}/{name}", lambda request: self._act(request, _kind(request).remove)
            ),
            route(
                "DELETE",
                "/settings/providers/{name}/key",
                lambda request: self._act(request, providers.forget_key),
            ),
        ]

    async def _act(self, request: Request, action: Action) -> object:
        kind, name, change = _kind(request), part(request, "name"), await body(request, Change)

        def unchanged() -> None:
            require_version(kind.items(), name, change.version)

        if request.method == "DELETE" and change.version is None:
            raise SetupError("give the `version` of what is to be removed", code="INVALID")
        async with self._one_at_a_time:
            await asyncio.to_thread(unchanged)
            notes = await action(Edit(name, change.values, self._trial, unchanged))
            return {"notes": [*notes, await _take_effect()]}


def _kind(request: Request) -> Kind:
    if (kind := KINDS.get(request.path_params.get("kind", "providers"))) is None:
        raise HTTPException(404)
    return kind


def _overview() -> Overview:
    profiles, items, problems = purposes(load_settings(), "profile"), {}, {}
    for name, kind in KINDS.items():
        try:
            items[name] = kind.items()
        except SetupError as error:
            problems[name] = str(error)
    return Overview(folder=str(config_folder()), items=items, problems=problems, profiles=profiles)


async def _take_effect() -> str:
    if not is_local():
        return "Your own workers get it only if they read these files, and may need a restart."
    try:
        await connect()  # This replaces the worker if its config is out of date.
    except PerdureError as error:
        return f"The worker could not be restarted, so it does not have this yet: {error}"
    return "New sessions get it now."
