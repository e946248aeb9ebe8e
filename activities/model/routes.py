"""From a session's choice of model to an endpoint, a key and an adapter."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ...core import providers
from ...core.calls import Bound, ChooseModel, Chosen
from ...core.errors import Failure, SetupError
from ...core.extension import Adapts
from ...core.providers import ProviderConfig
from ...core.requests import Binding, CallConfig, RequestContext
from ..context import Services

REPLY_SHARE = 5
"""Some servers count the reply's cap toward the window, and compaction leaves a fifth of it free."""
SAFE_CAP = 8192
"""No model in use refuses a cap this small. A larger one is sent only if the route names it."""


@dataclass(frozen=True)
class Route:
    """Where a request goes."""

    provider: str
    settings: ProviderConfig
    """With the model's own overrides applied."""
    base_url: str
    adapter: Callable[..., Any]
    key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    secrets: tuple[str, ...] = field(default=(), repr=False)

    def redact(self, text: str) -> str:
        for secret in self.secrets:
            text = text.replace(secret, "[redacted]")
        return text


async def choose_model(services: Services, request: ChooseModel) -> Chosen:
    settings = services.settings
    try:
        return Chosen(
            config=providers.choose(request.options, settings.model, settings.providers, os.environ)
        )
    except SetupError as error:
        return Chosen(failure=Failure(message=str(error), code=error.code))


async def bind_model(services: Services, config: CallConfig) -> Bound:
    try:
        route = resolve(services, config)
    except SetupError as error:
        return Bound(failure=Failure(message=str(error), code=error.code))
    settings = route.settings
    window = config.context_window or settings.context_window
    own = services.settings.providers.get(config.provider)
    defaults = {
        "max_tokens": (own and own.for_model(config.model).max_tokens) or _cap(settings.max_tokens, window),
        "reasoning_effort": settings.effort,
        "temperature": settings.temperature,
    }
    filled = {
        name: value for name, value in defaults.items() if value is not None and getattr(config, name) is None
    }
    context = RequestContext(
        provider=config.provider,
        model=config.model,
        context_window=window,
        system_prompt_update=settings.system_prompt_update,
        accepts_images=settings.accepts_images,
        price=settings.price,
    )
    bound = config.replace(**filled)
    return Bound(
        binding=Binding(config=bound, adapter_defaults=tuple(filled), context=context, retry=settings.retry)
    )


def resolve(services: Services, config: CallConfig) -> Route:
    """A route's key and headers go only to the origin that the worker's own config gives it."""
    known = providers.routes(services.settings.providers, os.environ)
    settings = known.get(config.provider, ProviderConfig()).for_model(config.model)
    url = config.base_url or settings.base_url
    if url is None:
        problem = "has no base_url" if config.provider in known else "is not configured on this worker"
        raise SetupError(f"The provider {config.provider!r} {problem}.", code="NO_ADAPTER")
    if (origin := providers.origin_of(url)) is None:
        raise SetupError(f"The base URL of {config.provider} is not a valid HTTP URL.", code="NO_ADAPTER")
    adapter = _adapter(services, settings.protocol)
    if origin != providers.origin_of(settings.base_url or ""):
        return Route(config.provider, settings, url, adapter)
    names = {name for text in settings.headers.values() for name in providers.VARIABLE.findall(text)}
    values = {name: _secret(name, config.provider) for name in {*names, settings.key_env} if name}
    headers = {
        name: providers.VARIABLE.sub(lambda match: values[match[1]], text)
        for name, text in settings.headers.items()
    }
    # A short value is a placeholder, and blanking it would only garble messages.
    secrets = tuple(value for value in (*values.values(), *headers.values()) if len(value) >= 8)
    return Route(
        config.provider, settings, url, adapter, values.get(settings.key_env or ""), headers, secrets
    )


def _cap(cap: int | None, window: int | None) -> int | None:
    if window is None:
        return cap
    room = max(window // REPLY_SHARE, 1)
    return min(cap, room) if cap else room if room <= SAFE_CAP else None


def _secret(name: str, provider: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value:
        raise SetupError(f"{name} is not set, and the provider {provider} needs it.", code="MISSING_KEY")
    if not (value.isascii() and value.isprintable()):
        raise SetupError(f"{name} holds a line break or a character that is not ASCII.", code="MISSING_KEY")
    return value


def _adapter(services: Services, protocol: str) -> Callable[..., Any]:
    plugins = services.registry.plugins.values()
    adapters = {mark.protocol: function for plugin in plugins for mark, function in plugin.marked(Adapts)}
    if protocol not in adapters:
        raise SetupError(
            f"No adapter speaks the protocol {protocol!r}. Installed: {', '.join(sorted(adapters))}.",
            code="NO_ADAPTER",
        )
    return adapters[protocol]
