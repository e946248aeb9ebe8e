"""What the model saw at a step: the bytes that were sent, and the conversation that they were made from."""

import asyncio
from contextlib import aclosing

from starlette.requests import Request
from starlette.routing import Route

from ...core import surface
from ...core.errors import Failure, PerdureError, SetupError, StoreUnavailable
from ...core.events import AssistantAttempt, AssistantMessage, Body, RequestHeader
from ...core.messages import Message, estimate_tokens
from ...core.records import Record
from ...core.requests import Header, Send
from ...core.side_requests import SideRequest
from ...store.base import Store
from ...store.bodies import read_body
from ..sessions import SessionReader
from . import shapes
from .routing import part, route


class SeenMessage(Record):
    seq: int
    tokens: int
    """An estimate."""
    message: Message


class SeenSend(Send):
    url: str | None = None
    body: str | None = None
    """Exactly as it was sent, unless it is `redacted`."""
    sha256: str | None = None
    redacted: bool | None = None
    problem: str | None = None
    """Why there is no body."""


class SeenRequest(Record):
    header: Header
    messages: tuple[SeenMessage, ...]
    """As the log has them, before any hook or adapter."""
    sends: tuple[SeenSend, ...] = ()
    problem: str | None = None
    """Why there are no sends."""


def routes(reader: SessionReader) -> list[Route]:
    async def request(asked: Request) -> SeenRequest:
        return await request_before(reader, part(asked), shapes.query(asked, shapes.Step).before)

    return [route("GET", "/sessions/{id}/request", request)]


async def request_before(reader: SessionReader, id: str, seq: int) -> SeenRequest:
    """Given the seq of a reply, a failed attempt or a side request, the request that it answered."""
    header, messages = await _conversation(reader, id, seq)
    answer = next((event.body for event in await reader.events(id, start=seq, limit=1)), None)
    if isinstance(answer, SideRequest) and (aside := answer.aside):
        end = next((n for n, (node, _) in enumerate(messages, 1) if node.seq == aside.through_seq), 0)
        asked = surface.Node(seq, aside.instruction.role, estimate_tokens(aside.instruction))
        messages = [*messages[:end], (asked, aside.instruction)]
        header = header.replace(tools=None) if aside.through_seq is None else header
    seen = [
        SeenMessage(seq=node.seq, tokens=node.tokens, message=await reader.in_full(message))
        for node, message in messages
    ]
    sends, problem = _sends_of(answer)
    shown = [await _with_body(reader.store, send) for send in sends]
    return SeenRequest(header=header, messages=tuple(seen), sends=tuple(shown), problem=problem)


async def _conversation(
    reader: SessionReader, id: str, seq: int
) -> tuple[Header, list[tuple[surface.Node, Message]]]:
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
    return header, list(zip(nodes, messages, strict=True))


def _sends_of(answer: Body | None) -> tuple[tuple[Send, ...], str | None]:
    """They, or why there are none."""
    if not isinstance(answer, AssistantMessage | AssistantAttempt | SideRequest):
        return (), "This event is not the answer to a request."
    failure: Failure | None = getattr(answer, "failure", None)
    if answer.sends is None:
        return (), "What was sent was not recorded: an earlier version sent it, or its worker was lost."
    if all(send.lost for send in answer.sends):
        own = "A hook answered in the model's place, or the adapter has a transport of its own."
        return (
            answer.sends,
            f"No request went through Perdure's transport. {failure.message if failure else own}",
        )
    *earlier, last = answer.sends
    # A reply can be found wanting after its stream has ended.
    return (*earlier, last.replace(failure=failure.message) if failure else last), None


async def _with_body(store: Store, send: Send) -> SeenSend:
    seen = SeenSend(**dict(send))
    if send.record is None:
        why = "The attempt was lost before it left a record." if send.lost else "It could not be stored."
        return seen.replace(problem=f"What was sent is not known. {why}")
    try:
        delta, pieces = await read_body(store, send.record.digest)
    except StoreUnavailable:
        raise
    except PerdureError as error:
        return seen.replace(problem=f"What was sent cannot be read: {error}.")
    body = b"".join(pieces).decode(errors="replace")
    return seen.replace(url=delta.url, body=body, sha256=delta.sha256, redacted=delta.redacted)
