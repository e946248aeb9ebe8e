"""What is known of a model. The user's config comes first, then its server, then the catalogue."""

import asyncio
import os
from dataclasses import dataclass

from . import catalogue, keys, providers
from .config import Settings
from .endpoints import Endpoint, choose, endpoint_of
from .errors import SetupError
from .listing import FREE, Facts, Listing, list_models
from .messages import Usage
from .options import Adjustable
from .providers import ModelConfig, ProviderConfig
from .records import Record
from .requests import CallConfig, Price

LARGEST_DEFAULT_CAP = 64_000
_GPT_INPUT = {400_000: 272_000, 1_050_000: 922_000}
"""These windows are listed with 128,000 tokens that only a reply may use."""
_NOT_FOR_CHAT = ("embed", "whisper", "tts", "dall-e", "moderation", "transcribe", "realtime", "gpt-image")


@dataclass(frozen=True)
class Knowledge:
    settings: ProviderConfig
    """The route, with what was learnt of the model filled in."""
    facts: Facts
    listed: catalogue.Listed | None = None
    own_price: Price | None = None
    """The price in the user's config."""

    def cost(self, usage: Usage) -> float | None:
        """None where the price that the session logged is all there is to know."""
        if self.own_price:
            return None
        if usage.cost is not None or self.listed is None or self.facts.price:
            return usage.cost
        return self.listed.cost(usage)


async def learn(settings: Settings, endpoint: Endpoint, config: CallConfig, *, in_turn: bool) -> Knowledge:
    listing = await _listing(endpoint, config.model, in_turn)
    return await asyncio.to_thread(_merge, settings, endpoint, listing, config)


async def _listing(endpoint: Endpoint, load: str | None = None, in_turn: bool = False) -> Listing:
    """Only the built-in protocols are known to have a list."""
    if endpoint.settings.protocol not in (*providers.COMPATIBLE, "ollama"):
        return Listing()
    return await list_models(endpoint, load=load, in_turn=in_turn)


def _merge(settings: Settings, endpoint: Endpoint, listing: Listing, config: CallConfig) -> Knowledge:
    route, facts = endpoint.settings.for_model(config.model), listing.facts(config.model)
    given = settings.providers.get(config.provider)
    own = given.for_model(config.model) if given else ModelConfig()
    complete = facts.price and (facts.context_window or listing.server)
    listed = None if complete else catalogue.look_up(config.provider, endpoint.base_url, config.model)
    told = facts.context_window or (listed and listed.model.context_window)
    told = _GPT_INPUT.get(told, told) if told and "gpt-" in config.model else told
    window = config.context_window or own.context_window or told or route.context_window
    sees = (own.accepts_images, facts.accepts_images, route.accepts_images)
    # OpenRouter says what each reply cost, also for a model whose price it cannot give beforehand.
    unlisted = FREE if route.dialect == "openrouter" else route.price
    route = route.replace(
        protocol="ollama" if listing.server == "ollama" else route.protocol,
        context_window=window and min(window, facts.largest_window or window),
        max_tokens=min(facts.max_output, LARGEST_DEFAULT_CAP) if facts.max_output else route.max_tokens,
        accepts_images=next((each for each in sees if each is not None), None),
        price=own.price or facts.price or (listed and listed.price) or unlisted,
    )
    return Knowledge(route, facts, listed, own.price)


class Offered(Record):
    name: str
    """As `--model` takes it."""
    context_window: int | None = None
    max_output: int | None = None
    accepts_images: bool | None = None
    price: Price | None = None


class Offers(Record):
    models: tuple[Offered, ...]
    problems: dict[str, str] = {}
    """By provider, why its server gave no list. The models that its route names are offered all the same."""


def configured(settings: Settings) -> list[str]:
    """The providers that have a key, a table in the config, or the default model."""
    chosen, stored = (settings.model or "").partition("/")[0].lower(), keys.stored()
    return [
        name
        for name, route in providers.routes(settings.providers, os.environ).items()
        if name in (*settings.providers, *stored, chosen, providers.LOCAL)
        or os.environ.get(route.key_env or "", "").strip()
    ]


async def offers(
    settings: Settings, names: list[str] | None = None, *, patience: float | None = None
) -> Offers:
    """The models of these providers, or else of all that are configured. `patience` is in seconds."""
    names = names or configured(settings)
    found = await asyncio.gather(*(_offers_of(settings, name, patience) for name in names))
    return Offers(
        models=tuple(model for each in found for model in each.models),
        problems={name: problem for each in found for name, problem in each.problems.items()},
    )


async def _offers_of(settings: Settings, provider: str, patience: float | None) -> Offers:
    route = providers.routes(settings.providers, os.environ)[provider]
    try:
        async with asyncio.timeout(patience):
            endpoint = await asyncio.to_thread(endpoint_of, settings, CallConfig(provider=provider))
            listing = await _listing(endpoint)
    except (SetupError, TimeoutError) as error:
        endpoint = Endpoint(provider=provider, settings=route, base_url=route.base_url or "")
        listing = Listing(problem=str(error) or "it did not answer in time")
    served = [name for name in listing.models if not any(word in name.lower() for word in _NOT_FOR_CHAT)]
    names = sorted({*served, *route.models, *filter(None, [route.model, _default_at(settings, provider)])})

    def describe(name: str) -> Offered:
        known = _merge(settings, endpoint, listing, CallConfig(provider=provider, model=name))
        priced = route.dialect != "openrouter" or known.own_price or known.facts.price or known.listed
        return Offered(
            name=providers.full_name(provider, name),
            context_window=known.settings.context_window,
            max_output=known.facts.max_output,
            accepts_images=known.settings.accepts_images,
            price=known.settings.price if priced else None,
        )

    models = await asyncio.to_thread(lambda: tuple(map(describe, names)))
    return Offers(models=models, problems={provider: listing.problem} if listing.problem else {})


def _default_at(settings: Settings, provider: str) -> str | None:
    try:
        config = choose(settings, Adjustable())
    except SetupError:
        return None
    return config.model if config.provider == provider else None
