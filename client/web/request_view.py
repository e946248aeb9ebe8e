"""What the model saw at a step, derived from the log by the rules that the worker follows."""

import asyncio
from contextlib import aclosing

from starlette.requests import Request
from starlette.routing import Route

from ...core import surface
from ...core.errors import SetupError
from ...core.events import RequestHeader
from ...core.messages import Message
from ...core.records import Record
from ...core.requests import Header
from ..sessions import SessionReader
from . import shapes
from .routing import part, route


class SeenMessage(Record):
    seq: int
    tokens: int
    """An estimate."""
    message: Message


class SeenRequest(Record):
    header: Header
    messages: tuple[SeenMessage, ...]


def routes(reader: SessionReader) -> list[Route]:
    async def request(asked: Request) -> SeenRequest:
        return await request_before(reader, part(asked), shapes.query(asked, shapes.Step).before)

    return [route("GET", "/sessions/{id}/request", request)]


async def request_before(reader: SessionReader, id: str, seq: int) -> SeenRequest:
    """Given the seq of a reply or a failed attempt, the request that it answered."""
    header: Header | None = None
    nodes: list[surface.Node] = []
    messages: list[Message] = []
    async with aclosing(reader.read(id, limit=seq)) as events:
        async for event in events:
            if event.surface_op and event.message and surface.adds_node(event):
                span = surface.span(nodes, event)
                nodes[span], messages[span] = [surface.Node.of(event, event.message)], [event.message]
            elif event.type == RequestHeader.event_type:
                header = RequestHeader.model_validate(event.data).header
            if event.seq % 100 == 0:
                await asyncio.sleep(0)  # A long log must not hold up the tokens of other tabs.
    if header is None:
        raise SetupError(f"{id} made no request before event {seq}")
    seen = [
        SeenMessage(seq=node.seq, tokens=node.tokens, message=await reader.in_full(message))
        for node, message in zip(nodes, messages, strict=True)
    ]
    return SeenRequest(header=header, messages=tuple(seen))
