"""Posting a request and reading the JSON events of its streamed answer."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager, suppress
from functools import lru_cache
from typing import Any

import httpx
from httpx_sse import EventSource
from pydantic_core import from_json

from ...core import http
from ...core.blobs import MAX_CONTENT_BYTES
from ...core.errors import ModelError, SetupError
from ...core.records import explain, one_line
from .failures import cut_short, error_in_reply, model_error, refused
from .recording import recorded
from .routes import Route

CONNECT_SECONDS = 20
LINGER_SECONDS = 0.25
"""How long to wait for the end of a finished response, so that its connection can serve the next."""
MAX_ERROR_BYTES = 64 * 1024
MAX_EVENT_BYTES = MAX_CONTENT_BYTES

STREAM_DONE: dict[str, Any] = {"type": "[DONE]"}
"""The event that stands for `data: [DONE]`."""


@lru_cache(maxsize=4)
def _client(loop: asyncio.AbstractEventLoop) -> httpx.AsyncClient:
    return http.client(
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=60)
    )


@lru_cache(maxsize=1024)
def _turns(loop: asyncio.AbstractEventLoop, provider: str, limit: int) -> asyncio.Semaphore:
    return asyncio.Semaphore(limit)


@asynccontextmanager
async def post_stream(
    route: Route, path: str, body: bytes, headers: Mapping[str, str] | None = None, *, lines: bool = False
) -> AsyncGenerator[AsyncIterator[dict[str, Any]]]:
    """Send `body` to `path` under the route's base URL. Every failure is raised as a `ModelError`.

    `headers` replace the default, which sends the key as a bearer token. Redirects are not followed.
    With `lines`, the answer is one JSON object to a line, and not server-sent events.
    """
    target, url = _endpoint(route.base_url, path)
    request = _request(route, target, body, headers, lines)
    async with _turns(asyncio.get_running_loop(), route.provider, route.settings.max_concurrent_requests):
        with recorded(route, url, body):
            async with _exchange(route, url, request, lines) as events:
                yield events


@asynccontextmanager
async def _exchange(
    route: Route, url: str, request: httpx.Request, lines: bool
) -> AsyncGenerator[AsyncIterator[dict[str, Any]]]:
    try:
        client = _client(asyncio.get_running_loop())
        async with aclosing(await client.send(request, stream=True)) as response:
            await _check(route, url, response, lines)
            reader = _Events(route, url, response)
            async with aclosing(reader.read_lines() if lines else reader.read()) as events:
                yield events
                with suppress(TimeoutError, httpx.HTTPError, ModelError):
                    async with asyncio.timeout(LINGER_SECONDS):
                        async for _ in events:
                            pass
    except (httpx.HTTPError, ssl.SSLError) as error:
        raise _broken(route, url, error) from None
    except SetupError as error:
        raise model_error(error.code, str(error)) from None


@lru_cache(maxsize=64)
def _endpoint(base_url: str, path: str) -> tuple[httpx.URL, str]:
    """The URL, and as much of it as messages may show."""
    base = httpx.URL(base_url)
    url = base.copy_with(path=base.path.rstrip("/").removesuffix(path) + path)
    return url, str(url.copy_with(userinfo=b"", query=None))


def _request(
    route: Route, url: httpx.URL, body: bytes, headers: Mapping[str, str] | None, lines: bool
) -> httpx.Request:
    if headers is None:
        headers = {"Authorization": f"Bearer {route.key}"} if route.key else {}
    merged = httpx.Headers(
        {
            "Content-Type": "application/json",
            "Accept": "application/x-ndjson" if lines else "text/event-stream",
            "User-Agent": "perdure",
            **headers,
        }
    )
    merged.update(route.headers)
    # The read timeout starts afresh with any bytes, so a keep-alive comment counts as a sign of life.
    timeout = httpx.Timeout(route.settings.idle_timeout_ms / 1000, connect=CONNECT_SECONDS)
    return httpx.Request("POST", url, content=body, headers=merged, extensions={"timeout": timeout.as_dict()})


async def _check(route: Route, url: str, response: httpx.Response, lines: bool) -> None:
    kind = response.headers.get("content-type", "").lower()
    if response.is_success and (lines or "json" not in kind) and "html" not in kind:
        return
    if response.has_redirect_location:
        target = one_line(route.redact(response.headers["location"]), 200)
        raise model_error(
            "BAD_RESPONSE", f"{url} redirects to {target}. Give the final address as the base URL."
        )
    data = bytearray()
    with suppress(httpx.HTTPError):
        async for part in response.aiter_bytes():
            data += part
            if len(data) > MAX_ERROR_BYTES:
                break
    try:
        body = from_json(data)
    except ValueError:
        body = response.reason_phrase if "html" in kind else data.decode(errors="replace")
    if not response.is_success:
        raise refused(route, url, response.status_code, response.headers, body)
    raise (
        error_in_reply(route, body)
        if isinstance(body, dict) and body.get("error")
        else _no_api(url, response)
    )


def _no_api(url: str, response: httpx.Response) -> ModelError:
    kind = one_line(response.headers.get("content-type", "no content type"), 100)
    return model_error(
        "BAD_RESPONSE", f"{url} answered with {kind}, not a stream of events. Check the base URL."
    )


def _broken(route: Route, url: str, error: Exception) -> ModelError:
    cause = route.redact(explain(error))
    match error:
        case httpx.ConnectError() | ssl.SSLError() if "CERTIFICATE" in cause or "WRONG_VERSION" in cause:
            return model_error("BAD_RESPONSE", f"No secure connection to {url}: {cause}")
        case httpx.ConnectError() | httpx.ConnectTimeout():
            return model_error("TRANSPORT", f"Cannot connect to {url}: {cause}")
        case httpx.TimeoutException():
            return model_error(
                "TIMEOUT", f"{url} was silent for {route.settings.idle_timeout_ms / 1000:g} s."
            )
        case httpx.LocalProtocolError():
            return model_error(
                "INVALID_REQUEST", f"A header of the provider {route.provider} is not valid HTTP."
            )
        case _:
            return model_error("TRANSPORT", f"The connection to {url} broke: {cause}")


class _Events:
    def __init__(self, route: Route, url: str, response: httpx.Response) -> None:
        self._route, self._url, self._response = route, url, response
        self._unparsed = 0
        self._ended = False

    async def read(self) -> AsyncGenerator[dict[str, Any]]:
        labelled = {"content-type": "text/event-stream; charset=utf-8-sig"}
        source = EventSource(httpx.Response(200, headers=labelled, content=self._bytes()))
        any_event = False
        async with aclosing(source.aiter_sse()) as events:
            async for event in events:
                if data := event.data.strip():
                    self._unparsed, any_event = 0, True
                    yield STREAM_DONE if data == "[DONE]" else self._parse(event.event, data)
        if not any_event and "event-stream" not in self._response.headers.get("content-type", ""):
            raise _no_api(self._url, self._response)

    async def read_lines(self) -> AsyncGenerator[dict[str, Any]]:
        # httpx would also end a line at U+2028 and the like, which JSON allows inside a string.
        pending = bytearray()
        async for part in self._bytes():
            pending += part
            if b"\n" not in part:
                continue
            *whole, pending = pending.split(b"\n")
            self._unparsed = len(pending)
            for line in whole:
                if data := line.decode("utf-8-sig", errors="replace").strip():
                    yield self._parse("", data)

    async def _bytes(self) -> AsyncGenerator[bytes]:
        async for part in self._response.aiter_bytes():
            self._unparsed += len(part)
            if self._unparsed > MAX_EVENT_BYTES:
                raise model_error(
                    "TOO_LARGE", f"{self._url} sent an event of over {MAX_EVENT_BYTES:,} bytes."
                )
            yield part
        self._ended = True
        # Some servers leave out the blank line after their last event.
        yield b"\n\n"

    def _parse(self, name: str, data: str) -> dict[str, Any]:
        try:
            event, fault = from_json(data), ""
        except ValueError as error:
            event, fault = None, f" ({error})"
        if name == "error" or (
            isinstance(event, dict) and (event.get("error") or event.get("type") == "error")
        ):
            raise error_in_reply(self._route, event or data)
        if isinstance(event, dict):
            return event
        if self._ended:
            raise cut_short()
        sample = one_line(self._route.redact(data), 200)
        raise model_error(
            "BAD_RESPONSE", f"{self._url} sent an event that is not a JSON object{fault}: {sample}"
        )
