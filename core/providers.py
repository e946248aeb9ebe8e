"""Routes to model providers, and the choice of a session's model."""

import re
from collections.abc import Collection, Mapping
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator

from . import local_model
from .errors import SetupError
from .options import Adjustable
from .records import Typed
from .requests import CallConfig, Price, RetryPolicy

CUSTOM = "custom"
"""The provider of a session whose own `base_url` is on no configured route's origin."""
LOCAL = "local"
"""The provider of the models that Perdure serves itself, and its protocol."""
COMPATIBLE = ("chat-completions", "responses", "anthropic")
"""The protocols that many servers speak."""


def origin_of(url: str) -> tuple[str, str, int] | None:
    """Scheme, host and port, or None for what is not an HTTP URL."""
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        return None
    return (parts.scheme, parts.hostname, port) if parts.hostname and parts.scheme[:4] == "http" else None


class ModelConfig(Typed):
    """What can be said of all of a provider's models, or of one."""

    context_window: int | None = Field(default=None, gt=0)
    max_tokens: int | None = Field(default=None, gt=0)
    """The cap on one reply."""
    effort: str | None = None
    temperature: float | None = Field(default=None, ge=0)
    accepts_images: bool | None = None
    system_prompt_update: Literal["append"] | None = None
    """Set if the model accepts a new system prompt in the middle of the history."""
    price: Price | None = None
    preset: str | None = None
    """The preset of a session that starts on this model and names none."""
    body: dict[str, JsonValue] = {}
    """More top-level fields for each request. They replace the adapter's own."""

    def overridden(self, other: "ModelConfig") -> Self:
        changes = {name: getattr(other, name) for name in other.model_fields_set}
        return self.replace(**changes | {"body": self.body | other.body})


class ProviderConfig(ModelConfig):
    """A route. For a built-in provider, it need only name what differs."""

    protocol: str = "chat-completions"
    """`chat-completions`, `responses`, `anthropic`, `ollama`, or that of a plugin's adapter."""
    base_url: str | None = None
    base_url_env: str | None = None
    """An environment variable that replaces `base_url` when it is set."""
    key_env: str | None = Field(default=None, pattern=r"^([A-Za-z_][A-Za-z0-9_]*)?$")
    """The environment variable that holds the key. Empty for a route that needs none."""
    headers: dict[str, str] = {}
    """More request headers. `${NAME}` in a value stands for an environment variable of the worker."""
    model: str | None = None
    """The model to use when none is named."""
    model_prefixes: tuple[str, ...] = ()
    """A model name that starts with one of these means this provider."""
    models: dict[str, ModelConfig] = {}
    dialect: Literal["deepseek", "openai", "openrouter"] | None = None
    """Whose names a Chat Completions server uses for the cap, the effort and past reasoning."""
    retry: RetryPolicy = RetryPolicy()
    max_concurrent_requests: int = Field(default=256, gt=0)
    """For each worker. Further requests wait their turn."""
    idle_timeout_ms: int = Field(default=300_000, gt=0)
    """How long a reply may send nothing at all."""

    @field_validator("base_url")
    @classmethod
    def _is_a_url(cls, url: str | None) -> str | None:
        if url is not None and origin_of(url) is None:
            raise ValueError("must be an http:// or https:// URL")
        return url

    def overridden(self, other: ModelConfig) -> Self:
        models = dict(self.models)
        for name, given in (other.models if isinstance(other, ProviderConfig) else {}).items():
            models[name] = models[name].overridden(given) if name in models else given
        return super().overridden(other).replace(models=models)

    def for_model(self, name: str) -> Self:
        return self.overridden(self.models[name]) if name in self.models else self


Providers = Mapping[str, ProviderConfig]

BUILT_IN: Providers = {
    "deepseek": ProviderConfig(
        base_url="https://api.deepseek.com",
        base_url_env="DEEPSEEK_BASE_URL",
        key_env="DEEPSEEK_API_KEY",
        model="deepseek-flash",
        model_prefixes=("deepseek-",),
        models={"deepseek-flash": ModelConfig(accepts_images=True)},
        context_window=1_000_000,
        max_tokens=64_000,
        accepts_images=False,
        dialect="deepseek",
    ),
    "anthropic": ProviderConfig(
        protocol="anthropic",
        base_url="https://api.anthropic.com",
        base_url_env="ANTHROPIC_BASE_URL",
        key_env="ANTHROPIC_API_KEY",
        model="claude-opus-5-5",
        model_prefixes=("claude-",),
        models={"claude-opus-5-5": ModelConfig(effort="high", context_window=1_000_000, max_tokens=64_000)},
        context_window=200_000,
        max_tokens=32_000,
        accepts_images=True,
    ),
    "openai": ProviderConfig(
        protocol="responses",
        base_url="https://api.openai.com/v1",
        base_url_env="OPENAI_BASE_URL",
        key_env="OPENAI_API_KEY",
        model="gpt-6.1-sol",
        model_prefixes=("gpt-", "o3", "o4"),
        context_window=272_000,
        accepts_images=True,
        dialect="openai",
    ),
    "openrouter": ProviderConfig(
        base_url="https://openrouter.ai/api/v1",
        key_env="OPENROUTER_API_KEY",
        model="openrouter/auto",
        context_window=128_000,
        dialect="openrouter",
    ),
    "ollama": ProviderConfig(base_url="http://127.0.0.1:11434/v1", idle_timeout_ms=900_000),
    LOCAL: ProviderConfig(
        protocol="local",
        base_url="http://local.invalid/v1",  # Its adapter starts a server, and puts that address here.
        key_env="",
        models={
            name: ModelConfig(context_window=each.context_window) for name, each in local_model.MODELS.items()
        },
        accepts_images=False,
        price=Price(input=0, output=0),
        preset="small",
        idle_timeout_ms=1_800_000,
    ),
}

VARIABLE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")

_HOW_TO_CHOOSE = """\
No model is chosen. Do one of these:
  answer a question:  perdure login
  set a key:          {keys}
  run one here:       --model local
  name a model:       --model ollama/NAME
  use any endpoint:   --base-url http://HOST:PORT/v1 --model NAME
  set a default:      model = "PROVIDER/NAME" in config.toml"""


def routes(providers: Providers, environ: Mapping[str, str]) -> dict[str, ProviderConfig]:
    """The built-in routes with the user's `providers` laid over them, in order of preference."""
    merged = dict(BUILT_IN)
    for name, given in providers.items():
        # Perdure's own server has no address to change, so a `local` that gives one is another server.
        apart = name not in merged or (name == LOCAL and bool(given.base_url or given.base_url_env))
        merged[name] = given if apart else merged[name].overridden(given)
    for name, route in merged.items():
        configured = name in providers and providers[name].base_url
        if not configured and (url := environ.get(route.base_url_env or "", "").strip()):
            merged[name] = route.replace(base_url=url)
    return merged


def key_variables(providers: Providers) -> list[str]:
    """The environment variables that routes read. A worker must restart when one changes."""
    names: set[str | None] = set()
    for route in routes(providers, {}).values():
        names.update([route.key_env, route.base_url_env], *map(VARIABLE.findall, route.headers.values()))
    return sorted(name for name in names if name)


def choose(
    options: Adjustable,
    default_model: str | None,
    providers: Providers,
    environ: Mapping[str, str],
    stored: Collection[str] = (),
) -> CallConfig:
    """The model that the options name, else the configured one, else that of a provider with a key.

    `stored` names the providers whose keys are not in the environment.
    """
    known = routes(providers, environ)
    keyed = [name for name, route in known.items() if environ.get(route.key_env or "", "").strip()]
    keyed += [name for name in known if name in stored]
    if options.base_url:
        provider = _provider_at(options.base_url, known)
        model = options.model or (known[provider].model if provider in known else None)
        if not model:
            raise SetupError("--base-url needs --model NAME, as that server calls it", code="NO_MODEL")
    else:
        provider, model = _split(options.model or default_model or "", default_model, known, keyed)
    return CallConfig(
        provider=provider,
        model=model,
        base_url=options.base_url,
        context_window=options.context_window,
        reasoning_effort=options.effort,
    )


def full_name(provider: str, model: str) -> str:
    """The name by which `choose` finds this model again."""
    return model if _is_own_model(provider, model) else f"{provider}/{model}"


def _is_own_model(provider: str, name: str) -> bool:
    """OpenRouter's names all have a maker, and it is itself the maker of `openrouter/auto` and the like."""
    return provider == "openrouter" and re.fullmatch("openrouter/[^/]+", name) is not None


def _provider_at(url: str, known: Providers) -> str:
    origin = origin_of(url)
    if origin is None:
        raise SetupError(f"{url!r} is not a valid http:// or https:// URL", code="NO_MODEL")
    urls = {name: route.base_url.rstrip("/") for name, route in known.items() if route.base_url}
    same_origin = [name for name in urls if origin_of(urls[name]) == origin]
    return min(same_origin, key=lambda name: urls[name] != url.rstrip("/"), default=CUSTOM)


def _split(name: str, default_model: str | None, known: Providers, keyed: list[str]) -> tuple[str, str]:
    prefix, slash, model = name.strip().partition("/")
    provider = next((each for each in known if each.lower() == prefix.lower()), None)
    if provider is None and slash:
        raise SetupError(
            f"{prefix!r} in the model {name!r} is not a provider. Start with one of "
            f"{', '.join(known)}, as in openrouter/{name}, or give --base-url",
            code="NO_MODEL",
        )
    if provider is None:
        provider, model = _guess_provider(prefix, default_model, known, keyed), prefix
    elif _is_own_model(provider, f"{provider}/{model}"):
        model = f"{provider}/{model}"
    model = (
        model
        or known[provider].model
        or (local_model.current() if known[provider].protocol == LOCAL else None)
    )
    if not model:
        raise SetupError(f"{provider} has no default model: use --model {provider}/NAME", code="NO_MODEL")
    return provider, model


def _guess_provider(model: str, default_model: str | None, known: Providers, keyed: list[str]) -> str:
    default = (default_model or "").partition("/")[0]
    naming = [name for name, route in known.items() if model == route.model or model in route.models]
    candidates = [
        *(name for name in naming if known[name].protocol != LOCAL),
        *(name for name, route in known.items() if model.startswith(route.model_prefixes)),
        *([default] if default in known else []),
        *naming,  # A server of the user's may have a bundled model too, which saves a download.
        *keyed,
    ]
    if not candidates:
        keys = ", ".join(route.key_env for route in known.values() if route.key_env)
        unplaced = f"No provider is known for the model {model!r}."
        text = _HOW_TO_CHOOSE.format(keys=keys)
        raise SetupError(text.replace("No model is chosen.", unplaced) if model else text, code="NO_MODEL")
    return candidates[0]
