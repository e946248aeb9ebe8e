"""A followed session as server-sent events."""

import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from pydantic_core import to_json
from sse_starlette import ServerSentEvent

from ...core.errors import PerdureError, SetupError
from ...core.events import Event
from ...core.segments import Head
from ...core.stream import Frame
from ...store.base import Rewind
from ..agents import AgentClient
from ..display import Display
from ..follow import CaughtUp, Stalled, Update
from ..items import Entry

_POSITION = re.compile(r"(?P<seq>-1|\d{1,15})(:(?P<digest>[0-9a-f]{32}))?")


def position_after(last_event_id: str) -> int | Head:
    """An id with a digest also names the branch, so that a rewind during the gap is noticed."""
    if not (found := _POSITION.fullmatch(last_event_id)):
        raise SetupError("Last-Event-ID is not an id that this stream sent", code="INVALID")
    seq = int(found["seq"])
    return Head(seq=seq, digest=found["digest"]) if found["digest"] else seq + 1


async def messages(
    agents: AgentClient, id: str, start: int | Head, *, follow: bool, items: bool
) -> AsyncGenerator[ServerSentEvent]:
    display = Display() if items else None
    try:
        async with aclosing(agents.follow(id, start=start)) as updates:
            async for update in updates:
                if display and isinstance(update, Event):
                    entry = Entry(seq=update.seq, items=tuple(display.take(update)))
                    yield _sse("items", entry, str(update.seq))
                else:
                    yield await _message(agents, id, update)
                if display and isinstance(update, Rewind):
                    display.rewind(update.seq)
                if not follow and isinstance(update, CaughtUp | Stalled):
                    return
    except PerdureError as error:
        yield _sse("failure", {"code": error.code, "message": str(error)})


async def _message(agents: AgentClient, id: str, update: Update) -> ServerSentEvent:
    match update:
        case Event():
            return _sse("event", update, str(update.seq))
        case Frame():
            return _sse("frame", update)
        case Rewind(seq=seq):
            return _sse("rewind", {"seq": seq}, str(seq - 1))
        case Stalled(reason=reason):
            return _sse("stalled", {"reason": reason})
        case CaughtUp(head=head):
            stored = await agents.store.session(id)
            status = stored.status if stored else await agents.status(id)
            return _sse("status", status, f"{head.seq}:{head.digest}")


def _sse(name: str, data: object, id: str | None = None) -> ServerSentEvent:
    return ServerSentEvent(to_json(data, exclude_none=True).decode(), event=name, id=id)
