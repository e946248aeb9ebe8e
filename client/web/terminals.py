"""Holding one of an agent's terminals from a page: for as long as the page reads its stream."""

import asyncio
import secrets
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from ...core.errors import PerdureError
from ...core.records import Typed
from ..agents import AgentClient
from .routing import part, route
from .shapes import body

if TYPE_CHECKING:
    from ..attachment import Attachment


class Pressed(Typed):
    text: str


class Holds:
    def __init__(self, agents: AgentClient) -> None:
        self._agents = agents
        self._held: dict[str, Attachment] = {}
        self._returning: set[asyncio.Task[None]] = set()

    def routes(self) -> list[Route]:
        return [
            route("POST", "/sessions/{id}/terminals/{terminal}/hold", self.hold),
            route("POST", "/holds/{hold}/keys", self.press),
        ]

    async def hold(self, request: Request) -> Response:
        id, terminal = part(request), part(request, "terminal")
        stack, name = AsyncExitStack(), secrets.token_hex(16)
        attachment = self._held[name] = await stack.enter_async_context(self._agents.attach(id, terminal))

        async def events() -> AsyncGenerator[ServerSentEvent]:
            yield ServerSentEvent(name, event="hold")
            async for view in attachment.views():
                yield ServerSentEvent(view.to_json().decode(), event="view")
            yield ServerSentEvent(attachment.ended, event="end")

        def hand_back() -> None:
            """In a task of its own, since the request's may be cancelled."""
            del self._held[name]
            self._returning.add(task := asyncio.create_task(stack.aclose()))
            task.add_done_callback(self._returning.discard)

        class Stream(EventSourceResponse):
            async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
                try:
                    await super().__call__(scope, receive, send)
                finally:
                    hand_back()

        return Stream(events())

    async def press(self, request: Request) -> None:
        text = (await body(request, Pressed)).text
        if (attachment := self._held.get(request.path_params["hold"])) is None or attachment.ended:
            raise PerdureError("nothing was typed: you no longer hold this terminal", code="NOT_HELD")
        attachment.press(text)
