"""Turning a function into a route of the HTTP API."""

from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import unquote

from pydantic_core import to_json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...core.records import Record
from .shapes import body

Handler = Callable[[Request], Awaitable[Any]]


def calling(verb: Callable[..., Awaitable[object]], shape: type[Record] | None = None) -> Handler:
    """For a method that takes the session's id, and the body's fields by their names."""

    async def call(request: Request) -> object:
        return await verb(part(request), **(dict(await body(request, shape)) if shape else {}))

    return call


def part(request: Request, name: str = "id") -> str:
    """Routes match the path as it was sent, because an id may hold a slash."""
    return unquote(request.path_params[name])


def route(method: str, path: str, handler: Handler) -> Route:
    async def endpoint(request: Request) -> Response:
        match await handler(request):
            case None:
                return Response(status_code=204)
            case Response() as response:
                return response
            case data:
                return Response(to_json(data, exclude_none=True), media_type="application/json")

    return Route(f"/api{path}", endpoint, methods=[method])
