"""Where a provider's requests go, and with which key."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field

from . import keys, providers
from .config import Settings
from .errors import SetupError
from .keys import Key
from .options import Adjustable
from .providers import ProviderConfig, origin_of
from .requests import CallConfig


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    provider: str
    settings: ProviderConfig
    """With the model's own overrides applied."""
    base_url: str
    key: str | None = field(default=None, repr=False)
    key_source: str = ""
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


def choose(settings: Settings, options: Adjustable) -> CallConfig:
    """The model that a session with these options gets from this process's config, environment and keys."""
    return providers.choose(options, settings.model, settings.providers, os.environ, keys.stored())


def endpoint_of(settings: Settings, config: CallConfig, key: Key | None = None) -> Endpoint:
    """A route's key and headers go only to the origin that the worker's own config gives it.

    `key` takes the place of the route's own. This may wait for the keyring, so call it in a thread.
    """
    name, known = config.provider, providers.routes(settings.providers, os.environ)
    route = known.get(name, ProviderConfig()).for_model(config.model)
    url = config.base_url or route.base_url
    if url is None:
        problem = "has no base_url" if name in known else "is not configured on this worker"
        raise SetupError(f"The provider {name!r} {problem}.", code="NO_ADAPTER")
    if (origin := origin_of(url)) is None:
        raise SetupError(f"The base URL of {name} is not a valid HTTP URL.", code="NO_ADAPTER")
    if origin != origin_of(route.base_url or ""):
        return Endpoint(provider=name, settings=route, base_url=url)
    variables = {each for text in route.headers.values() for each in providers.VARIABLE.findall(text)}
    values = {variable: _variable(variable, name) for variable in variables}
    headers = {
        header: providers.VARIABLE.sub(lambda match: values[match[1]], text)
        for header, text in route.headers.items()
    }
    key = key or _key(name, route)
    value = key and _sendable(key.value, f"The key from {key.source}")
    # A short value is a placeholder, and blanking it would only garble messages.
    secrets = tuple(each for each in (value or "", *values.values(), *headers.values()) if len(each) >= 8)
    return Endpoint(
        provider=name,
        settings=route,
        base_url=url,
        key=value,
        key_source=key.source if key else "",
        headers=headers,
        secrets=secrets,
    )


def _key(provider: str, route: ProviderConfig) -> Key | None:
    """A variable comes before a stored key, so that one command can use another account."""
    if route.key_env == "":
        return None
    if value := os.environ.get(route.key_env or "", "").strip():
        return Key(value, f"{route.key_env} in the environment")
    entry = keys.stored().get(provider)
    if entry and origin_of(entry.base_url) == origin_of(route.base_url or ""):
        return keys.read(provider, entry)
    if route.key_env is None:
        return None
    other = " Its stored key is for another base URL." if entry else ""
    raise SetupError(
        f"The provider {provider} has no key.{other} Run `perdure login {provider}`, or set {route.key_env}.",
        code="MISSING_KEY",
    )


def _variable(name: str, provider: str) -> str:
    if not (value := os.environ.get(name, "").strip()):
        raise SetupError(f"{name} is not set, and the provider {provider} needs it.", code="MISSING_KEY")
    return _sendable(value, name)


def _sendable(value: str, what: str) -> str:
    if not (value.isascii() and value.isprintable()):
        raise SetupError(f"{what} holds a line break or a character that is not ASCII.", code="MISSING_KEY")
    return value
