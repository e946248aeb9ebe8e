"""Asking a provider's server which models it has, and what each can take."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import httpx
from pydantic import ValidationError
from pydantic_core import from_json

from . import http
from .endpoints import Endpoint
from .errors import SetupError
from .json_values import Json, as_object
from .records import Record, explain, one_line
from .requests import Price

ASK_SECONDS = 10
LOAD_SECONDS = 180
MAX_BYTES = 32 * 2**20
FRESH_SECONDS = 60
HOSTED_FRESH_SECONDS = 3600
OLLAMA_STOPS_CUTTING = (0, 12, 6)
"""The first version that can be told to refuse a conversation that is too long."""
OLLAMA_USUAL_WINDOW = 4096
"""For a version that cuts and does not report its window. Requests name it, which makes it true."""
OPENROUTER_CUTS_UP_TO = 8192
FREE = Price(input=0, output=0)
_SELF_HOSTED = ("llamacpp", "vllm", "sglang")


class Facts(Record):
    """What a server says of one model."""

    context_window: int | None = None
    """As the model is served, which can be far less than it was trained for."""
    largest_window: int | None = None
    """The most that the server could be made to give."""
    max_output: int | None = None
    accepts_images: bool | None = None
    price: Price | None = None
    may_cut: bool = False
    """The server shortens a conversation that is too long, and does not say so."""


@dataclass(frozen=True)
class Listing:
    models: dict[str, Facts] = field(default_factory=dict)
    server: Literal["ollama", "lm-studio", "llama.cpp"] | None = None
    problem: str | None = None
    unsupported: bool = False
    """The problem is only that the server has no list to give."""

    def facts(self, model: str) -> Facts:
        """llama.cpp serves its one model under any name, and Ollama adds a missing tag."""
        if self.server == "llama.cpp" and len(self.models) == 1:
            return next(iter(self.models.values()))
        return self.models.get(model) or self.models.get(f"{model}:latest") or Facts()


_known: dict[tuple[object, ...], tuple[float, Listing]] = {}


async def list_models(endpoint: Endpoint, *, load: str | None = None, in_turn: bool = False) -> Listing:
    """Never raises: the listing names its `problem`.

    Ollama and LM Studio choose a window as they load a model, so `load` names one to load if need be.
    A plain HTTP server is often restarted with another model, so only `in_turn` does its last answer serve.
    """
    name = (endpoint.base_url, endpoint.settings.protocol, endpoint.key, load)
    fresh_until, last = _known.get(name, (0, Listing()))
    hosted = endpoint.base_url.startswith("https")
    if time.monotonic() < fresh_until and (in_turn or (hosted and not (load is None and last.problem))):
        return last
    server = _Server(endpoint)
    try:
        async with server.client:
            listing = await _ask(server, load)
    except httpx.ConnectError as error:
        # Not remembered, since the next request may find the server up.
        return replace(last, problem=f"cannot connect to {server.shown}: {endpoint.redact(explain(error))}")
    except _NoSuchPath as error:
        listing = Listing(problem=str(error), unsupported=True)
    except (httpx.HTTPError, OSError, SetupError) as error:
        listing = replace(last, problem=endpoint.redact(explain(error)))
    if len(_known) >= 1000:
        _known.clear()
    lasting = hosted and not (listing.problem or listing.server)
    _known[name] = time.monotonic() + (HOSTED_FRESH_SECONDS if lasting else FRESH_SECONDS), listing
    return listing


def server_root(base_url: str) -> str:
    """Where a server's own API is, beside the compatible one."""
    url = httpx.URL(base_url)
    return str(url.copy_with(path=_base_path(url).removesuffix("/v1")))


def _base_path(url: httpx.URL) -> str:
    path = url.path.rstrip("/")
    return path.removesuffix("/chat/completions").removesuffix("/responses").removesuffix("/messages")


class _NoSuchPath(SetupError):
    pass


class _Server:
    def __init__(self, endpoint: Endpoint) -> None:
        self.base = httpx.URL(endpoint.base_url)
        self.root = _base_path(self.base).removesuffix("/v1")
        self.shown = str(self.base.copy_with(userinfo=b"", query=None))
        self.anthropic = endpoint.settings.protocol == "anthropic"
        self.ollama = endpoint.settings.protocol == "ollama"
        self.openrouter = endpoint.settings.dialect == "openrouter"
        self.own = self.base.scheme == "http" or not (endpoint.key or endpoint.headers)
        """Sellers run vLLM and llama.cpp too, but over HTTPS and for a key."""
        self._key_source = endpoint.key_source
        headers = {"User-Agent": "perdure"} | ({"anthropic-version": "2023-06-01"} if self.anthropic else {})
        if key := endpoint.key:
            headers |= {"x-api-key": key} if self.anthropic else {"Authorization": f"Bearer {key}"}
        self.client = http.client(verify=self.base.scheme == "https")  # Certificates are slow to load.
        self.client.headers.update(headers)
        self.client.headers.update(endpoint.headers)

    async def ask(self, path: str, body: Json | None = None, *, seconds: float = ASK_SECONDS) -> Json:
        url, data = self.base.copy_with(path=path), bytearray()
        if self.anthropic and path.endswith("/models"):
            url = url.copy_add_param("limit", 1000)
        request = self.client.stream("GET" if body is None else "POST", url, json=body, timeout=None)
        try:
            async with asyncio.timeout(seconds), request as response:
                if not response.is_success:
                    refused = response.status_code in (401, 403) and self._key_source
                    blame = f" to the key from {self._key_source}" if refused else ""
                    kind = _NoSuchPath if response.status_code in (404, 405, 501) else SetupError
                    raise kind(f"{self.shown} answered {response.status_code}{blame}")
                async for part in response.aiter_bytes():
                    data += part
                    if len(data) > MAX_BYTES:
                        raise SetupError(f"{self.shown} sent a list of over {MAX_BYTES // 2**20} MiB")
            answer = from_json(data)
        except TimeoutError:
            raise httpx.ReadTimeout(f"{self.shown} did not answer in {seconds:g} s") from None
        except ValueError:
            raise SetupError(f"{self.shown} did not answer with JSON") from None
        return answer if isinstance(answer, dict) else {"data": answer}

    async def maybe(self, path: str, body: Json | None = None) -> Json:
        """A path under the root that only some servers have."""
        with suppress(SetupError):
            return await self.ask(self.root + path, body)
        return {}

    async def load(self, path: str, body: Json) -> None:
        """A load that fails or takes too long must not lose what is known of the server."""
        with suppress(SetupError, httpx.HTTPError):
            await self.ask(self.root + path, body, seconds=LOAD_SECONDS)


async def _ask(server: _Server, load: str | None) -> Listing:
    path = f"{server.root}/v1" if server.anthropic or server.ollama else _base_path(server.base)
    entries = _objects((await server.ask(f"{path}/models")).get("data"))
    models = {name: _described(entry, server) for entry in entries if (name := _name(entry.get("id")))}
    if entries and all(entry.get("owned_by") == "llamacpp" for entry in entries):
        return Listing(await _llama_cpp(server, models), "llama.cpp")
    if any(facts.context_window for facts in models.values()):
        return Listing(models)
    if version := await _ollama_version(server, models):
        return Listing(await _ollama(server, version, list(models), load), "ollama")
    if studio := await _lm_studio(server, load):
        return Listing(studio, "lm-studio")
    return Listing(models)


async def _ollama_version(server: _Server, models: dict[str, Facts]) -> str | None:
    """Others have `/api/version` too. llama-swap has no `/api/ps`, and imitations do not tag their names."""
    if not all(":" in name for name in models):
        return None
    version = (await server.maybe("/api/version")).get("version")
    return version if isinstance(version, str) and "models" in await server.maybe("/api/ps") else None


def _described(entry: Json, server: _Server) -> Facts:
    """Each server has its own names for the same few facts."""
    window = _count(entry, "max_model_len", "context_length", "max_input_tokens", "context_window")
    window = _count(entry, "top_provider.context_length") or window or _count(entry, "max_context_length")
    modalities = _at(entry, "architecture.input_modalities")
    self_hosted = entry.get("owned_by") in _SELF_HOSTED
    return Facts(
        context_window=window,
        largest_window=window if self_hosted else None,
        max_output=_count(entry, "top_provider.max_completion_tokens", "max_completion_tokens", "max_tokens"),
        accepts_images="image" in modalities
        if isinstance(modalities, list)
        else _flag(entry, "capabilities.image_input.supported", "capabilities.vision"),
        price=_price(entry) if server.openrouter else FREE if self_hosted and server.own else None,
        may_cut=server.openrouter and 0 < (window or 0) <= OPENROUTER_CUTS_UP_TO,
    )


def _price(entry: Json) -> Price | None:
    """OpenRouter gives dollars for one token, as text, and -1 for a model that it has yet to choose."""
    names = ("prompt", "completion", "input_cache_read", "input_cache_write")
    given = {
        ours: _at(entry, f"pricing.{name}") for ours, name in zip(Price.model_fields, names, strict=True)
    }
    with suppress(ValidationError, ValueError, TypeError):
        return Price(
            **{name: round(float(rate) * 1e6, 9) for name, rate in given.items() if rate is not None}
        )
    return None


async def _llama_cpp(server: _Server, models: dict[str, Facts]) -> dict[str, Facts]:
    props = await server.maybe("/props")
    window = _count(props, "default_generation_settings.n_ctx")
    sees, price = _flag(props, "modalities.vision"), FREE if server.own else None
    return dict.fromkeys(
        models, Facts(context_window=window, largest_window=window, accepts_images=sees, price=price)
    )


async def _ollama(server: _Server, version: str, names: list[str], load: str | None) -> dict[str, Facts]:
    numbers = tuple(int(part) for part in version.partition("-")[0].split(".") if part.isdecimal())
    cuts = (0, 0, 0) < numbers < OLLAMA_STOPS_CUTTING  # A build from source calls itself 0.0.0.

    async def windows() -> dict[Any, int | None]:
        running = _objects((await server.maybe("/api/ps")).get("models"))
        return {_name(each.get("name")): _count(each, "context_length") for each in running}

    wanted = [name for name in names if load is None or name in (load, f"{load}:latest")]
    loaded, models = await windows(), {}
    for name in wanted:
        shown = await server.maybe("/api/show", {"model": name})
        able, info = shown.get("capabilities"), shown.get("model_info")
        if isinstance(able, list) and "completion" not in able:
            continue
        sizes = as_object(info).items()
        largest = next((size for key, size in sizes if key.endswith(".context_length")), None)
        largest = largest if isinstance(largest, int) and largest > 0 else None
        remote = bool(shown.get("remote_host"))
        if load and not remote and name not in loaded:
            await server.load("/api/generate", {"model": name, "stream": False})
            loaded = await windows()
        window = loaded.get(name) or (OLLAMA_USUAL_WINDOW if load and cuts else None)
        models[name] = Facts(
            context_window=largest if remote else window,
            largest_window=largest,
            accepts_images="vision" in able if isinstance(able, list) else None,
            price=None if remote else FREE,
            may_cut=cuts,
        )
    return models


async def _lm_studio(server: _Server, load: str | None) -> dict[str, Facts]:
    models: dict[str, Facts] = {}
    for entry in _objects((await server.maybe("/api/v1/models")).get("models")):
        if entry.get("type") == "embedding" or not (name := _name(entry.get("key"))):
            continue
        facts = Facts(accepts_images=_flag(entry, "capabilities.vision"), price=FREE, may_cut=True)
        models[name] = facts
        for instance in reversed(_objects(entry.get("loaded_instances"))):
            window = _count(instance, "config.context_length")
            models[name] = facts.replace(context_window=window, largest_window=window)
            models[_name(instance.get("id")) or name] = models[name]
    if load in models and models[load].context_window is None:
        # A request loads it as the user has set it up, and lets it unload again when it is idle.
        greeting = {"model": load, "max_tokens": 1, "messages": [{"role": "user", "content": "Hello"}]}
        await server.load("/v1/chat/completions", greeting)
        return await _lm_studio(server, None)
    return models


def _objects(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _name(value: object) -> str | None:
    return value if isinstance(value, str) and value.isprintable() and value == one_line(value, 400) else None


def _at(entry: Any, path: str) -> Any:
    for key in path.split("."):
        entry = as_object(entry).get(key)
    return entry


def _count(entry: Json, *paths: str) -> int | None:
    found = (_at(entry, path) for path in paths)
    return next((value for value in found if type(value) is int and 0 < value < 2**31), None)


def _flag(entry: Json, *paths: str) -> bool | None:
    return next((value for path in paths if isinstance(value := _at(entry, path), bool)), None)
