"""Requests to a forge: conditional, paged, within its rate limits, and with the token only at its origin."""

import asyncio
import json
import re
import ssl
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator, AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import lru_cache
from typing import Any

import httpx

from .....plugin import SetupError, as_object, explain, one_line
from ...forge import ForgeError, ForgeUnavailable, RateLimited
from .tokens import Login

REQUEST_SECONDS = 60
MAX_REPLY_BYTES = 32 * 2**20
MAX_ITEMS = 5000
"""In one list."""
MAX_REDIRECTS = 5
CACHE_BYTES = 32 * 2**20
LONGEST_WAIT = 3600

Query = Mapping[str, str | int]
_CODES = {401: "FORGE_LOGIN", 403: "FORGE_FORBIDDEN", 404: "FORGE_NOT_FOUND", 410: "FORGE_NOT_FOUND"}


class Refused(ForgeError):
    """The forge answered, and did not do it."""

    def __init__(self, message: str, status: int, said: str) -> None:
        super().__init__(message, code=_CODES.get(status, "FORGE_REFUSED"))
        self.status, self.said = status, said


@dataclass(frozen=True)
class Reply:
    body: bytes
    etag: str | None
    next: str | None
    """The address of the next page."""
    total: int | None


@dataclass
class Memory:
    """What all the jobs of this process know about one login."""

    replies: OrderedDict[str, Reply] = field(default_factory=OrderedDict)
    size: int = 0
    quiet_until: float = 0
    """On the wall clock, since a rate limit also runs out while a laptop sleeps."""
    strikes: int = 0
    """How many requests in a row have met a rate limit."""
    next_write: float = 0
    me: str | None = None
    page_size: int | None = None

    def keep(self, url: str, reply: Reply | None) -> None:
        if old := self.replies.pop(url, None):
            self.size -= len(url) + len(old.body)
        if reply and reply.etag:
            self.replies[url] = reply
            self.size += len(url) + len(reply.body)
        while self.size > CACHE_BYTES:
            self.keep(next(iter(self.replies)), None)


@lru_cache(maxsize=16)
def memory_of(site: str, token: str) -> Memory:
    return Memory()


class Api:
    def __init__(
        self,
        client: httpx.AsyncClient,
        login: Login,
        root: str,
        headers: Mapping[str, str],
        write_gap: float = 0,
    ) -> None:
        """`write_gap` is the time that the forge wants between two writes."""
        self.login, self.memory = login, memory_of(login.site, login.token)
        self._client, self._root, self._write_gap = client, root, write_gap
        self._headers = {"User-Agent": "perdure", **headers}

    async def get(self, path: str, query: Query | None = None) -> Any:
        return self._data((await self._get(self._url(path, query))).body)

    async def get_if_there(self, path: str, absent: Collection[int] = (404,)) -> Any:
        """None for one of these statuses."""
        try:
            return await self.get(path)
        except Refused as refusal:
            if refusal.status not in absent:
                raise
        return None

    async def write(self, method: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        """It is sent once. After a `ForgeUnavailable`, look before repeating it."""
        start = max(time.monotonic(), self.memory.next_write)
        self.memory.next_write = start + self._write_gap
        await asyncio.sleep(start - time.monotonic())
        async with self._exchange(method, self._url(path), {}, body) as response:
            return self._data(await self._body(response))

    async def pages(
        self, path: str, query: Query, size: int, inside: str | None = None, *, until_empty: bool = False
    ) -> AsyncIterator[list[Any]]:
        """Follows `Link` headers. Without one, a full page or a total says that there may be more.

        A full last page stays "not modified" when the list grows, so its old links prove nothing.
        """
        url, number = self._url(path, {**query, "page": 1}), 1  # Gitea ignores a size without a page.
        while True:
            reply = await self._get(url)
            data = self._data(reply.body)
            yield (items := (data[inside] if inside else data) or [])
            if not (
                reply.next or len(items) >= (1 if until_empty else size) or number * size < (reply.total or 0)
            ):
                return
            if number * size > MAX_ITEMS:
                raise ForgeError(
                    f"{url.copy_with(query=None)} has over {MAX_ITEMS:,} entries, which is too many"
                )
            number += 1
            url = (
                url.copy_with(query=httpx.URL(reply.next).query)
                if reply.next
                else url.copy_set_param("page", number)
            )

    async def download(self, path: str, *, of_the_site: bool = False) -> AsyncIterator[bytes]:
        """A redirect may lead to another origin, which gets no token."""
        url = httpx.URL(self.login.site + path) if of_the_site else self._url(path)
        async with self._exchange("GET", url, {}, None, may_leave=True) as response:
            if response.headers.get("content-type", "").startswith("text/html"):
                raise Refused(f"{self.login.site} answered with a page, as if to sign in.", 403, "")
            async for chunk in response.aiter_bytes():
                yield chunk

    def _url(self, path: str, query: Query | None = None) -> httpx.URL:
        return (
            httpx.URL(self._root + path).copy_merge_params(query) if query else httpx.URL(self._root + path)
        )

    async def _get(self, url: httpx.URL) -> Reply:
        known = self.memory.replies.get(str(url))
        condition = {"If-None-Match": known.etag} if known and known.etag else {}
        async with self._exchange("GET", url, condition, None) as response:
            if known is None or response.status_code != 304:
                total = response.headers.get("x-total-count", "")
                following = response.links.get("next", {}).get("url")
                body = await self._body(response)
                known = Reply(
                    body, response.headers.get("etag"), following, int(total) if total.isdecimal() else None
                )
        self.memory.keep(str(url), known)
        return known

    @asynccontextmanager
    async def _exchange(
        self, method: str, url: httpx.URL, headers: Mapping[str, str], body: Any, *, may_leave: bool = False
    ) -> AsyncGenerator[httpx.Response]:
        if (wait := self.memory.quiet_until - time.time()) > 0:
            raise self._limited(wait)
        home = _origin(url)
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                for _ in range(MAX_REDIRECTS + 1):
                    sent = {**self._headers, **headers} if _origin(url) == home else {}
                    async with self._client.stream(method, url, headers=sent, json=body) as response:
                        if not response.has_redirect_location:
                            await self._check(response)
                            yield response
                            return
                        url = url.join(response.headers["location"])
                    if _origin(url) != home and not (may_leave and url.scheme in ("https", home[0])):
                        raise ForgeError(
                            f"{self.login.site} redirects to {url.scheme}://{url.netloc.decode()}, "
                            "where its token is not sent. If it has moved, use its new address."
                        )
        except (httpx.HTTPError, httpx.InvalidURL, ssl.SSLError, TimeoutError) as error:
            cause = self._told(explain(error))
            kind = ForgeError if "CERTIFICATE_VERIFY_FAILED" in cause else ForgeUnavailable
            raise kind(f"Could not reach {self.login.site}: {cause}") from None
        except SetupError as error:
            raise ForgeError(str(error)) from None
        raise ForgeError(f"{self.login.site} redirects more than {MAX_REDIRECTS} times")

    async def _check(self, response: httpx.Response) -> None:
        status, headers = response.status_code, response.headers
        if status < 400:
            self.memory.strikes = 0
            return
        said = self._told(_account(await self._body(response)))
        asked = _wait_asked(headers)
        if status == 429 or (status == 403 and (asked is not None or "rate limit" in said.lower())):
            wait = min(60 * 2**self.memory.strikes if asked is None else max(asked, 1), LONGEST_WAIT)
            self.memory.strikes += 1
            self.memory.quiet_until = time.time() + wait
            raise self._limited(wait)
        request = response.request
        message = f"{self.login.site} answered {status} to {request.method} {request.url.path}"
        message += f": {said.rstrip('.')}." if said else "."
        if status >= 500 or status == 408:
            raise ForgeUnavailable(message)
        if status == 401:
            message += f" It does not accept the token from {self.login.source}."
        elif status in (403, 404):
            message += f" The token from {self.login.source} may lack access."
        raise Refused(message, status, said)

    async def _body(self, response: httpx.Response) -> bytes:
        body = bytearray()
        async for chunk in response.aiter_bytes():
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise ForgeError(f"{self.login.site} sent a reply of over {MAX_REPLY_BYTES // 2**20} MiB")
        return bytes(body)

    def _data(self, body: bytes) -> Any:
        try:
            return json.loads(body) if body else None
        except ValueError:  # Such as the sign-in page of a hotel's network.
            raise ForgeUnavailable(f"{self.login.site} answered with something other than JSON") from None

    def _limited(self, seconds: float) -> RateLimited:
        return RateLimited(
            f"{self.login.site} has a rate limit, and takes no request for {seconds:.0f} s", seconds
        )

    def _told(self, text: str) -> str:
        return one_line(text.replace(self.login.token, "[token]"), 500)


def _origin(url: httpx.URL) -> tuple[str, str, int | None]:
    return url.scheme, url.host, url.port


def _account(body: bytes) -> str:
    """The forge's own words for a failure."""
    text = body.decode(errors="replace")
    try:
        data = as_object(json.loads(text))
    except ValueError:
        return "" if re.match(r"\s*<", text) else text
    errors = data.get("errors")
    details = [as_object(each).get("message", each) for each in errors] if isinstance(errors, list) else []
    return ": ".join(str(part) for part in (data.get("message"), *details) if part)


def _wait_asked(headers: httpx.Headers) -> float | None:
    """In seconds. A moment is measured by the forge's own clock, since ours may be wrong."""
    now = time.time()
    with suppress(KeyError, ValueError):
        now = parsedate_to_datetime(headers["date"]).timestamp()
    with suppress(KeyError, ValueError):
        after = headers["retry-after"]
        return int(after) if after.isdecimal() else parsedate_to_datetime(after).timestamp() - now
    with suppress(KeyError, ValueError):
        if headers["x-ratelimit-remaining"] == "0":
            return int(headers["x-ratelimit-reset"]) - now + 1
    return None
