"""From a session's choice of model to an endpoint, a key and an adapter."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import Any

from ...core import endpoints, models
from ...core.activity_types import Bound, ChooseModel, Chosen
from ...core.config import Settings
from ...core.endpoints import Endpoint
from ...core.errors import Failure, SetupError
from ...core.extension import Adapts
from ...core.keys import Key
from ...core.registry import Registry
from ...core.requests import Binding, CallConfig, RequestContext
from ...core.stream import Chunk, UsageReport
from ..context import Services

REPLY_SHARE = 5
"""Some servers count the reply's cap toward the window, and compaction leaves a fifth of it free."""
SAFE_CAP = 8192
"""No model in use refuses a cap this small. A larger one is sent only if the route or the server names it."""


@dataclass(frozen=True, kw_only=True)
class Route(Endpoint):
    """Where a request goes. Its settings hold what the server and the catalogue say of the model."""

    adapter: Callable[..., Any]
    may_cut: bool = False
    """The server shortens a conversation that is too long, and does not say so."""


async def choose_model(services: Services, request: ChooseModel) -> Chosen:
    try:
        return Chosen(config=endpoints.choose(services.settings, request.options))
    except SetupError as error:
        return Chosen(failure=Failure(message=str(error), code=error.code))


async def bind_model(services: Services, config: CallConfig) -> Bound:
    try:
        route = await find_route(services.settings, services.registry, config)
    except SetupError as error:
        return Bound(failure=Failure(message=str(error), code=error.code))
    return Bound(binding=binding_of(services.settings, route, config))


def binding_of(worker: Settings, route: Route, config: CallConfig) -> Binding:
    settings, own = route.settings, worker.providers.get(config.provider)
    window = settings.context_window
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
    return Binding(config=bound, adapter_defaults=tuple(filled), context=context, retry=settings.retry)


async def find_route(
    settings: Settings,
    registry: Registry,
    config: CallConfig,
    key: Key | None = None,
    *,
    in_turn: bool = False,
) -> Route:
    """Raises `SetupError`. `key` takes the place of the route's own."""
    endpoint = await asyncio.to_thread(endpoints.endpoint_of, settings, config, key)
    known = await models.learn(settings, endpoint, config, in_turn=in_turn)
    adapter = partial(_priced, _adapter(registry, known.settings.protocol), known)
    fields: dict[str, Any] = vars(endpoint) | {"settings": known.settings}
    return Route(**fields, adapter=adapter, may_cut=known.facts.may_cut)


async def _priced(
    adapter: Callable[..., Any], known: models.Knowledge, request: Any
) -> AsyncGenerator[Chunk]:
    """A reply is priced as it ends, since its size and the time of day can change the rate."""
    async with aclosing(adapter(request)) as chunks:
        async for chunk in chunks:
            if isinstance(chunk, UsageReport):
                chunk = chunk.replace(usage=chunk.usage.replace(cost=known.cost(chunk.usage)))
            yield chunk


def _cap(cap: int | None, window: int | None) -> int | None:
    if window is None:
        return cap
    room = max(window // REPLY_SHARE, 1)
    return min(cap, room) if cap else room if room <= SAFE_CAP else None


def _adapter(registry: Registry, protocol: str) -> Callable[..., Any]:
    plugins = registry.plugins.values()
    adapters = {mark.protocol: function for plugin in plugins for mark, function in plugin.marked(Adapts)}
    if protocol not in adapters:
        raise SetupError(
            f"No adapter speaks the protocol {protocol!r}. Installed: {', '.join(sorted(adapters))}.",
            code="NO_ADAPTER",
        )
    return adapters[protocol]
