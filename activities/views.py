"""A worker's bounded cache of folded logs, from which requests and tool contexts are derived."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from ..core import surface
from ..core.events import Event, RequestHeader
from ..core.fold import Fold, Snapshot
from ..core.messages import Message
from ..core.registry import Registry
from ..core.requests import Header
from ..core.segments import Head, Segment
from ..store.base import Store

MAX_SESSIONS = 256
MAX_TOKENS = 8_000_000
"""The cache holds surfaces up to about this size in all, but always the one in use."""


@dataclass(eq=False)
class Shown:
    """A message on the surface."""

    event: Event
    message: Message
    """As logged: large content is still a preview."""
    encoded: dict[str, Any] = field(default_factory=dict)
    """Adapters keep their encoding of the message here, so each is encoded once."""


@dataclass
class View:
    """A log, folded up to `head`."""

    fold: Fold
    head: Head | None = None
    header: Header | None = None
    surface: list[Shown] = field(default_factory=list)
    request_seq: int = -1
    """The last event that changed what a request would be."""
    cache: dict[str, Any] = field(default_factory=dict)
    """What one request leaves for the next."""

    def apply(self, event: Event) -> None:
        if event.message is not None and surface.adds_node(event):
            self.surface[surface.span(self.fold.session.nodes, event)] = [Shown(event, event.message)]
            self.request_seq = event.seq
        elif isinstance(event.body, RequestHeader):
            self.header, self.request_seq = event.body.header, event.seq
        self.fold.apply(event)

    async def advance(self, store: Store, head: Head) -> None:
        async for event in store.read(head, start=self.fold.session.next_seq):
            self.apply(event)
        self.head = head


@dataclass
class _Slot:
    view: View | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Views:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry
        self._slots: OrderedDict[str, _Slot] = OrderedDict()

    @asynccontextmanager
    async def at(self, session: str, head: Head, *, exact: bool = False) -> AsyncGenerator[View]:
        """The session as of `head` or a later point, unchanged until the block ends.

        With `exact`, its header and surface are those of `head`.
        """
        slot = self._slots.setdefault(session, _Slot())
        self._slots.move_to_end(session)
        async with slot.lock:
            view = slot.view
            if view is None or view.head is None or not await self._serves(view, view.head, head, exact):
                view = View(Fold(self._registry))
            if view.head is None or view.head.seq < head.seq:
                # A read that is cut off leaves the view between two heads, so it is not kept.
                slot.view = None
                await view.advance(self._store, head)
                slot.view = view
                self._evict()
            yield view

    async def refold(self, head: Head) -> Snapshot:
        """The state at exactly this head, from the store."""
        fold = Fold(self._registry)
        async for event in self._store.read(head):
            fold.apply(event)
        return fold.snapshot()

    def extend(self, session: str, segment: Segment, head: Head) -> None:
        """Apply a segment that this worker has just stored, which spares the next activity reading it."""
        slot = self._slots.get(session)
        if slot is None or slot.lock.locked() or (view := slot.view) is None or view.head is None:
            return
        if (view.head.digest, view.head.seq + 1) == (segment.parent, segment.events[0].seq):
            for event in segment.events:
                view.apply(event)
            view.head = head
            self._evict()

    async def _serves(self, view: View, cached: Head, head: Head, exact: bool) -> bool:
        if exact and view.request_seq > head.seq:
            return False
        return cached == head or await self._store.shared_length(cached, head) > min(cached.seq, head.seq)

    def _evict(self) -> None:
        def size(slot: _Slot) -> int:
            return slot.view.fold.session.surface_tokens if slot.view else 0

        total = sum(map(size, self._slots.values()))
        while len(self._slots) > MAX_SESSIONS or (total > MAX_TOKENS and len(self._slots) > 1):
            total -= size(self._slots.popitem(last=False)[1])
