"""Search providers. Each says how to ask it a query, and how to read its reply."""

import html
import os
from typing import Annotated, Literal

import httpx
from pydantic import Field, ValidationError, field_validator

from ....plugin import Record, ToolError, Typed, http, is_secret_name
from .download import HEADERS, TIMEOUT, read_body, tls

MAX_REPLY_BYTES = 5_000_000
BaseUrl = Annotated[str, Field(pattern=r"^https?://\S+$")]


class Hit(Record):
    url: str
    title: str
    snippet: str


class _Result(Record):
    url: str = ""
    title: str | None = None
    content: str | None = None
    description: str | None = None


class _Results(Record):
    results: tuple[_Result, ...]


class _BraveReply(Record):
    web: _Results = _Results(results=())
    """Brave leaves it out when nothing was found."""


class Searxng(Typed):
    provider: Literal["searxng"]
    base_url: BaseUrl

    def request(self, query: str, count: int) -> httpx.Request:
        url = f"{self.base_url.rstrip('/')}/search"
        return httpx.Request("GET", url, params={"q": query, "format": "json"})

    def hits(self, reply: bytes) -> list[Hit]:
        results = _Results.model_validate_json(reply).results
        return [Hit(url=one.url, title=one.title or "", snippet=one.content or "") for one in results]

    def advice(self, status: int) -> str | None:
        """What an HTTP error means for whoever set the provider up."""
        return "Its settings.yml must list json under search.formats." if status == 403 else None


class Brave(Typed):
    provider: Literal["brave"]
    base_url: BaseUrl = "https://api.search.brave.com"
    key_env: str = "BRAVE_API_KEY"
    """The worker's environment variable that holds the key."""

    @field_validator("key_env")
    @classmethod
    def _hidden_from_commands(cls, name: str) -> str:
        if not is_secret_name(name):
            raise ValueError("the name must contain KEY, TOKEN or SECRET, so that its value is masked")
        return name

    def request(self, query: str, count: int) -> httpx.Request:
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise ToolError(
                f"web search needs {self.key_env} in the worker's environment.", code="MISSING_KEY"
            )
        return httpx.Request(
            "GET",
            f"{self.base_url.rstrip('/')}/res/v1/web/search",
            params={"q": query, "count": min(count, 20), "text_decorations": "false"},
            headers={"x-subscription-token": key},
        )

    def hits(self, reply: bytes) -> list[Hit]:
        return [
            Hit(
                url=one.url,
                title=html.unescape(one.title or ""),
                snippet=html.unescape(one.description or ""),
            )
            for one in _BraveReply.model_validate_json(reply).web.results
        ]

    def advice(self, status: int) -> str | None:
        return f"The key in {self.key_env} may be wrong." if status in (401, 403, 422) else None


async def search(engine: Searxng | Brave, query: str, count: int) -> list[Hit]:
    """An error never quotes the request or the reply, either of which may hold the key."""
    request = engine.request(query, count)
    request.headers.update(HEADERS | {"accept": "application/json"})
    request.extensions["timeout"] = TIMEOUT.as_dict()
    try:
        async with http.client(verify=tls()) as client:
            response = await client.send(request, stream=True)
            if not response.is_success:
                advice = engine.advice(response.status_code) or ""
                raise _failure(f"answered with HTTP {response.status_code}. {advice}".strip())
            return [hit for hit in engine.hits(await read_body(response, MAX_REPLY_BYTES)) if hit.url]
    except httpx.HTTPError as error:
        raise _failure(f"could not be reached ({type(error).__name__}).") from None
    except ValidationError:
        raise _failure("sent a reply that is not a list of results.") from None


def _failure(problem: str) -> ToolError:
    return ToolError(f"the search provider {problem}", code="WEB_SEARCH_FAILED")
