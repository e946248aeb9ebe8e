"""A worker's bounded cache of folded logs, from which requests and tool contexts are derived."""

import asyncio
import random
import time
from collections import OrderedDict
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from ..core import late_tools, surface
from ..core.errors import PerdureError
from ..core.events import DeveloperMessage, Event, RequestHeader
from ..core.fold import Fold, Snapshot
from ..core.messages import Message
from ..core.registry import Registry
from ..core.requests import Header, ToolSchema
from ..core.segments import Head, Segment
from ..store.base import Store
from .stored_views import StoredView, code_of, shared_digest, source_digest

MAX_SESSIONS = 256
MAX_TOKENS = 8_000_000
"""Sessions at rest are dropped from the cache once its surfaces have about this size in all."""
MAX_BUSY_TOKENS = 32_000_000
"""Past this, sessions at work are dropped too, though never the one in use."""
REST_SECONDS = 600
STORE_EVERY_EVENTS = 500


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
    late_since: dict[str, int] = field(default_factory=dict)
    """For each of the `late` tools, the seq of the header that added it."""
    surface: list[Shown] = field(default_factory=list)
    request_seq: int = -1
    """The last event that changed what a request would be."""
    cache: dict[str, Any] = field(default_factory=dict)
    """What one request leaves for the next."""
    stored_seq: int = 0
    """How much of it the store has."""

    @property
    def late(self) -> tuple[str, ...]:
        """Those of the header's tools that requests describe in a message, and do not list."""
        return tuple(self.late_since)

    @classmethod
    def restore(cls, registry: Registry, head: Head, data: bytes) -> "View":
        """Raises `ValueError` if it does not fit the code."""
        stored = StoredView.model_validate_json(data)
        if stored.code != code_of(fold := Fold.restore(registry, stored.fold)):
            raise ValueError("other code folded it")
        shown = [
            Shown(event, stored.introductions.get(event.seq, event.message))
            for event in stored.surface
            if event.message
        ]
        return cls(
            fold, head, stored.header, stored.late_since, shown, stored.request_seq, stored_seq=head.seq
        )

    def pack(self) -> bytes:
        return StoredView(
            code=code_of(self.fold),
            fold=self.fold.snapshot(),
            header=self.header,
            late_since=self.late_since,
            introductions={s.event.seq: s.message for s in self.surface if s.message is not s.event.message},
            surface=tuple(shown.event for shown in self.surface),
            request_seq=self.request_seq,
        ).to_json()

    def apply(self, event: Event) -> None:
        if event.message is not None and surface.adds_node(event):
            message = event.message
            if isinstance(event.body, DeveloperMessage) and (tools := self._added_by(event.body.header_seq)):
                message = late_tools.introduced(message, tools)
            self.surface[surface.span(self.fold.session.nodes, event)] = [Shown(event, message)]
            self.request_seq = event.seq
        elif isinstance(event.body, RequestHeader):
            late = late_tools.late_after(self.header, self.late, event.body)
            self.late_since = {name: self.late_since.get(name, event.seq) for name in late}
            self.header, self.request_seq = event.body.header, event.seq
        self.fold.apply(event)

    def _added_by(self, header_seq: int | None) -> list[ToolSchema]:
        names = {name for name, seq in self.late_since.items() if seq == header_seq}
        return [tool for tool in (self.header and self.header.tools) or () if tool.name in names]

    async def advance(self, store: Store, head: Head) -> None:
        async for event in store.read(head, start=self.fold.session.next_seq):
            self.apply(event)
        self.head = head


@dataclass
class _Slot:
    view: View | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    used_at: float = 0

    @property
    def tokens(self) -> int:
        return self.view.fold.session.surface_tokens if self.view else 0


class Views:
    def __init__(self, store: Store, registry: Registry) -> None:
        self._store = store
        self._registry = registry
        self._slots: OrderedDict[str, _Slot] = OrderedDict()
        self._storing: set[asyncio.Task[None]] = set()
        # Now, since an upgrade may replace the files while this process runs.
        shared_digest()
        for plugin in registry.plugins.values():
            if plugin.half and plugin.half.State:
                source_digest(plugin.half.State)

    @asynccontextmanager
    async def at(self, session: str, head: Head, *, exact: bool = False) -> AsyncGenerator[View]:
        """The session as of `head` or a later point, unchanged until the block ends.

        With `exact`, its header and surface are those of `head`.
        """
        slot = self._slots.setdefault(session, _Slot())
        self._slots.move_to_end(session)
        slot.used_at = time.monotonic()
        async with slot.lock:
            view = slot.view
            if view is None or view.head is None or not await self._serves(view, view.head, head, exact):
                view = slot.view = await self._stored(session, head) or View(Fold(self._registry))
            if view.head is None or view.head.seq < head.seq:
                # A read that is cut off leaves the view between two heads, so it is not kept.
                slot.view = None
                await view.advance(self._store, head)
                slot.view = view
                self._grown(session, view)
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
            self._grown(session, view)

    async def _serves(self, view: View, cached: Head, head: Head, exact: bool) -> bool:
        if exact and view.request_seq > head.seq:
            return False
        return cached == head or await self._store.shared_length(cached, head) > min(cached.seq, head.seq)

    async def _stored(self, session: str, head: Head) -> View | None:
        """The one in the store, if it lies on the way to `head`."""
        with suppress(ValueError, PerdureError):
            if head.seq >= STORE_EVERY_EVENTS and (found := await self._store.last_view(session)):
                at, data = found
                if at.seq <= head.seq and await self._store.shared_length(at, head) > at.seq:
                    return View.restore(self._registry, at, data)
        return None

    def _grown(self, session: str, view: View) -> None:
        # Each is as large as the surface, so a longer one is stored less often.
        every = max(STORE_EVERY_EVENTS, len(view.surface) // 2)
        if view.head and view.head.seq - view.stored_seq >= every and not view.fold.faults:
            view.stored_seq = view.head.seq
            task = asyncio.create_task(self._store.keep_view(session, view.head, view.pack()))
            self._storing.add(task)
            task.add_done_callback(self._storing.discard)
        self._evict(session)

    def _evict(self, in_use: str) -> None:
        total, resting_before = sum(s.tokens for s in self._slots.values()), time.monotonic() - REST_SECONDS
        while len(self._slots) > 1 and (len(self._slots) > MAX_SESSIONS or total > MAX_TOKENS):
            others = [session for session in self._slots if session != in_use]
            if len(self._slots) > MAX_SESSIONS or self._slots[others[0]].used_at < resting_before:
                total -= self._slots.pop(others[0]).tokens
            elif total > MAX_BUSY_TOKENS:
                # Sessions take turns, so dropping the oldest would always drop the one needed next.
                total -= self._slots.pop(random.choice(others)).tokens
            else:
                break
