"""Choosing a provider: try it with one request, and only then remember it and its key."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from itertools import count
from urllib.parse import urlsplit

from pydantic import Field

from ..core import keys, providers
from ..core.config import Settings, config_path, load_settings
from ..core.config_edits import Place, edit_config
from ..core.documents import unknown
from ..core.endpoints import choose, endpoint_of
from ..core.errors import SetupError
from ..core.keys import Key
from ..core.listing import list_models
from ..core.options import Adjustable, Options
from ..core.providers import ProviderConfig, origin_of
from ..core.records import Record, Typed
from ..core.requests import CallConfig
from ..core.stacking import with_defaults
from .connection import forget_variables

Trial = Callable[[Settings, CallConfig, Key | None], Awaitable[None]]
"""Makes one request, and raises `SetupError` if it fails. A client has no adapters of its own."""

HOSTED = {"deepseek": "DeepSeek", "anthropic": "Anthropic", "openai": "OpenAI", "openrouter": "OpenRouter"}
USUAL_SERVER = "http://127.0.0.1:11434"


class Login(Typed):
    provider: str | None = Field(default=None, pattern=r"^[A-Za-z0-9_-]{1,64}$")
    """With a `base_url`, a name for that server. By default it gets one."""
    base_url: str | None = Field(default=None, max_length=2048)
    model: str | None = Field(default=None, max_length=400)
    key: str | None = Field(default=None, max_length=8192, repr=False)


class LoggedIn(Record):
    model: str
    """Its full name."""
    notes: tuple[str, ...]
    """What was stored where, and what may get in its way."""


@dataclass(frozen=True)
class _Plan:
    settings: Settings
    """With the new route, which is not yet in the file."""
    provider: str
    route: ProviderConfig
    new_url: str | None
    key: Key | None


def lacks_model(options: Options) -> bool:
    """Whether nothing names a model or gives a key. One that is named wrongly is an error of its own."""
    settings = load_settings()
    options = with_defaults(settings, options)
    try:
        choose(settings, options)
    except SetupError:
        return not (options.model or options.base_url or settings.model)
    return False


async def models_at(login: Login) -> list[str]:
    """The models that the server has. Raises `SetupError` if it gives none."""
    plan = _plan(login)
    endpoint = await asyncio.to_thread(
        endpoint_of, plan.settings, CallConfig(provider=plan.provider), plan.key
    )
    listing = await list_models(endpoint)
    if not listing.models:
        problem = listing.problem or f"{plan.provider} has no model yet: load or pull one first"
        raise SetupError(problem, code="NO_LIST" if listing.unsupported else None)
    return sorted(listing.models)


async def log_in(login: Login, trial: Trial, *, default: bool = True, in_file: bool = False) -> LoggedIn:
    """Nothing is stored unless the model answers."""
    plan = _plan(login)
    name, model = plan.provider, await _model(login, plan)
    await trial(plan.settings, CallConfig(provider=name, model=model), plan.key)
    full, notes = providers.full_name(name, model), list[str]()
    changes: dict[Place, str | None] = {("model",): full} if default else {}
    if plan.new_url:
        changes["providers", name, "base_url"] = plan.new_url
    edit_config(changes)
    if plan.key:
        place = await asyncio.to_thread(
            keys.save, name, plan.key.value, plan.route.base_url or "", in_file=in_file
        )
        notes.append(f"The key is in {place}.")
        if os.environ.get(plan.route.key_env or "", "").strip() not in ("", plan.key.value):
            notes.append(f"This shell has another key in {plan.route.key_env}, which comes first. Unset it.")
        await _withdraw_from_worker(plan.route)
    if default:
        notes.append(f"It is the default model in {config_path()}.")
        if os.environ.get("PERDURE_MODEL", full) != full:
            notes.append("This shell has another model in PERDURE_MODEL, which comes first. Unset it.")
    return LoggedIn(model=full, notes=tuple(notes))


async def log_out(provider: str | None) -> list[str]:
    """Forget a provider's stored key, and that it is the default. Returns what was done."""
    settings, stored, notes = load_settings(), keys.stored(), list[str]()
    default = _default_provider(settings).lower()
    known = providers.routes(settings.providers, os.environ)
    if provider is None and not default and len(stored) != 1:
        raise SetupError(f"name the provider: {', '.join(stored)}" if stored else "no key or model is stored")
    name = known_name(provider or default or next(iter(stored)), [*known, *stored])
    if await asyncio.to_thread(keys.remove, name):
        notes.append(f"The key of {name} is deleted.")
    if default == name.lower() and not os.environ.get("PERDURE_MODEL"):
        edit_config({("model",): None})
        notes.append(f"{settings.model} is no longer the default model.")
    if route := known.get(name):
        await _withdraw_from_worker(route)
        if os.environ.get(route.key_env or ""):
            notes.append(f"This shell still has a key in {route.key_env}.")
    return notes or [f"Nothing was stored for {name}."]


def _default_provider(settings: Settings) -> str:
    """The default model may be written without its provider, or name one that is gone."""
    try:
        return choose(settings, Adjustable()).provider if settings.model else ""
    except SetupError:
        return (settings.model or "").partition("/")[0]


def route_of(login: Login) -> tuple[str, ProviderConfig]:
    plan = _plan(login)
    return plan.provider, plan.route


async def _withdraw_from_worker(route: ProviderConfig) -> None:
    """The local worker keeps a variable of an earlier shell, which would come before the stored key."""
    if route.key_env and not os.environ.get(route.key_env):
        await forget_variables([route.key_env])


def _plan(login: Login) -> _Plan:
    settings = load_settings()
    known = providers.routes(settings.providers, os.environ)
    url = _base_url(login.base_url) if login.base_url else None
    if url is None and login.provider is None:
        raise SetupError(f"name a provider ({', '.join(known)}), or give a server's --base-url")
    if url is None:
        name = known_name(login.provider or "", list(known))
    else:
        name = login.provider or _name_for(url, known)
        name = next((each for each in known if each.lower() == name.lower()), name)
        if name in known and known[name].base_url == url:
            url = None
    if url:
        own = settings.providers.get(name, ProviderConfig()).overridden(ProviderConfig(base_url=url))
        settings = settings.replace(providers=settings.providers | {name: own})
    route = providers.routes(settings.providers, os.environ)[name]
    value = (login.key or "").strip()
    if value and route.key_env == "":
        raise SetupError(f'{name} has key_env = "" in {config_path()}, so it would never send this key')
    return _Plan(settings, name, route, url, Key(value, "this login") if value else None)


def known_name(name: str, known: list[str]) -> str:
    if found := next((each for each in known if each.lower() == name.lower()), None):
        return found
    raise SetupError(f"{unknown('provider', name, known)} A server of your own needs --base-url.")


def _base_url(typed: str) -> str:
    """People give a server as `localhost:8080`."""
    url = typed.strip().rstrip("/")
    url = url if "://" in url else f"http://{url}"
    if origin_of(url) is None or not url.isprintable() or " " in url:
        raise SetupError(f"{typed!r} is not an address such as {USUAL_SERVER}")
    parts = urlsplit(url)
    return url if parts.path else parts._replace(path="/v1").geturl()


def _name_for(url: str, known: dict[str, ProviderConfig]) -> str:
    """Never that of another server, since running sessions use it."""
    same = (name for name, route in known.items() if route.base_url == url)
    free = (name for number in count(1) if (name := f"server{number if number > 1 else ''}") not in known)
    return next(same, None) or next(free)


async def _model(login: Login, plan: _Plan) -> str:
    """The one that is named, else the default one if it is this provider's, else the only one."""
    name, settings = plan.provider, plan.settings
    given = (login.model or "").strip()
    if given:
        return choose(settings, Adjustable(model=f"{name}/{given.removeprefix(f'{name}/')}")).model
    if settings.model and _default_provider(settings) == name != settings.model and not plan.new_url:
        return choose(settings, Adjustable()).model
    if plan.route.model:
        return choose(settings, Adjustable(model=name)).model
    only, *others = await models_at(login)
    if others:
        raise SetupError(f"choose a model with --model: {', '.join([only, *others][:30])}")
    return only
