"""Getting a URL's body, within limits and only from allowed addresses."""

import zlib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from functools import cache, cached_property

import httpx

from ....plugin import INVALID_ARGS, ToolError, explain
from .addresses import Network, allowed_addresses

MAX_URL_CHARS = 2048
MAX_REDIRECTS = 5
TIMEOUT = httpx.Timeout(None, connect=10)
"""The tool's deadline covers the rest."""
HEADERS = {"user-agent": "perdure", "accept-encoding": "gzip"}
_ACCEPT = "text/markdown, text/html;q=0.9, text/plain;q=0.8, */*;q=0.5"

tls = cache(httpx.create_ssl_context)


@dataclass(frozen=True)
class Download:
    url: httpx.URL
    """Where the redirects led."""
    status: int
    content_type: str
    data: bytes

    @property
    def media_type(self) -> str:
        return self.content_type.partition(";")[0].strip().lower()

    @cached_property
    def text(self) -> str:
        """As a browser reads it: by its BOM, else the header's charset, else that of a `<meta>` tag."""
        from w3lib.encoding import html_to_unicode

        return html_to_unicode(self.content_type, self.data)[1]


async def download(
    address: str,
    exceptions: Sequence[Network],
    max_bytes: int,
    permit: Callable[[httpx.URL], Awaitable[None]] | None = None,
) -> Download:
    """`permit` sees the URL and each redirect first, and raises to refuse one."""
    url = _checked(httpx.URL(), address)
    for _ in range(MAX_REDIRECTS + 1):
        if permit:
            await permit(url)
        # Each hop has its own transport. A pool knows a pinned connection only by its address, and
        # would reuse it for a host whose certificate was never checked.
        try:
            async with (
                httpx.AsyncHTTPTransport(verify=tls()) as transport,
                aclosing(await _request(transport, url, exceptions)) as response,
            ):
                if not response.has_redirect_location:
                    kind = response.headers.get("content-type", "")
                    return Download(url, response.status_code, kind, await read_body(response, max_bytes))
        except httpx.HTTPError as error:
            raise ToolError(f"could not fetch {url}: {explain(error)}", code="WEB_UNREACHABLE") from None
        url = _checked(url, response.headers["location"])
    raise ToolError(f"{address} redirects more than {MAX_REDIRECTS} times.", code="WEB_REDIRECTS")


async def read_body(response: httpx.Response, max_bytes: int) -> bytes:
    """The limit holds both as sent and as unpacked. httpx would unpack a chunk to any size."""
    too_large = ToolError(f"the response is over the limit of {max_bytes:,} bytes.", code="TOO_LARGE")
    data = bytearray()
    async for chunk in response.aiter_raw():
        data += chunk
        if len(data) > max_bytes:
            raise too_large
    if data and (encoding := response.headers.get("content-encoding", "").lower()) not in ("", "identity"):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            data = unpacker.decompress(data, max_bytes + 1)
        except zlib.error:
            raise ToolError(f"could not unpack the response ({encoding}).", code="WEB_BAD_CONTENT") from None
        if len(data) > max_bytes:
            raise too_large
        if not unpacker.eof:
            raise ToolError("the compressed response was cut short.", code="WEB_BAD_CONTENT")
    return bytes(data)


async def _request(
    transport: httpx.AsyncHTTPTransport, url: httpx.URL, exceptions: Sequence[Network]
) -> httpx.Response:
    host = url.raw_host.decode()
    headers = HEADERS | {"host": url.netloc.decode(), "accept": _ACCEPT}
    extensions = {"sni_hostname": host, "timeout": TIMEOUT.as_dict()}
    *others, last = [
        httpx.Request("GET", url.copy_with(host=str(address)), headers=headers, extensions=extensions)
        for address in await allowed_addresses(host, exceptions)
    ]
    for request in others:
        with suppress(httpx.ConnectError, httpx.ConnectTimeout):
            return await transport.handle_async_request(request)
    return await transport.handle_async_request(last)


def _checked(base: httpx.URL, given: str) -> httpx.URL:
    if len(given) > MAX_URL_CHARS:
        raise ToolError(f"a URL may have at most {MAX_URL_CHARS} characters.", code=INVALID_ARGS)
    try:
        url = base.join(given.strip())
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{given!r} is not a URL: {error}", code=INVALID_ARGS) from None
    if url.scheme not in ("http", "https") or not url.raw_host or not 0 <= (url.port or 0) <= 65535:
        raise ToolError(f"{given!r} is not an http:// or https:// URL.", code=INVALID_ARGS)
    if url.userinfo:
        raise ToolError("a URL must not hold a user name or password.", code=INVALID_ARGS)
    return url
