"""The start of a long turn, for a page that holds only its end."""

import asyncio
from contextlib import aclosing

from starlette.requests import Request
from starlette.routing import Route

from ...core.events import TurnEnd, TurnStart
from ...core.messages import Text
from ...core.records import one_line
from ..display import Display
from ..items import Call, Entry, Item, Reply, Said, text_in
from ..sessions import SessionReader, newest_first
from . import shapes
from .routing import part, route


def routes(reader: SessionReader) -> list[Route]:
    async def turn(asked: Request) -> list[Entry]:
        return await turn_before(reader, part(asked), shapes.query(asked, shapes.Step).before)

    return [route("GET", "/sessions/{id}/turn", turn)]


async def turn_before(reader: SessionReader, id: str, seq: int) -> list[Entry]:
    """The items from the last start or end of a turn up to this event, without their content."""
    display, entries = Display(), list[Entry]()
    start = await _boundary(reader, id, seq)
    async with aclosing(reader.read(id, start=start, limit=seq - start)) as events:
        async for event in events:
            items = [_outline(item) for item in display.take(event) if not isinstance(item, Reply)]
            if items or event.seq == start:
                entries.append(Entry(seq=event.seq, items=tuple(items)))
            if event.seq % 100 == 0:
                await asyncio.sleep(0)  # A long turn must not hold up the tokens of other tabs.
    return entries


async def _boundary(reader: SessionReader, id: str, seq: int) -> int:
    if seq and (head := await reader.head(id)):
        before = await reader.store.seek(head, min(seq - 1, head.seq))
        async with aclosing(newest_first(reader.store, before)) as events:
            async for event in events:
                if event.type in (TurnStart.event_type, TurnEnd.event_type):
                    return event.seq
    return 0


def _outline(item: Item) -> Item:
    match item:
        case Said():
            return item.replace(content=(Text(text=one_line(text_in(item.content), 300)),))
        case Call():
            return item.replace(content=(), arguments=None, diff=None)
        case _:
            return item
