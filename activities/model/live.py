"""Showing a reply to followers while it streams."""

import asyncio
import inspect
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import product
from typing import Any

from ...core.events import AssistantAttempt, AssistantMessage, Event
from ...core.extension import Listens
from ...core.logs import warn
from ...core.segments import Head
from ...core.stream import Chunk, Frame
from ...store.base import Store
from ..context import Services
from .hooks import ASSISTANT_STREAM, Listeners, listeners_at
from .packing import Packed

FRAMES_A_SECOND = 100
"""A worker's streams share this many writes to the live channel, so that a busy fleet spares its store."""
MIN_BATCH_SECONDS, MAX_BATCH_SECONDS = 0.02, 1.0
UNFOLLOWED_SECONDS = 0.25
"""A reply that nobody follows is not published. This is how often a stream looks for a follower."""

_withheld: deque[str] = deque(maxlen=1000)
"""The streams of which nothing was published, and which so need no end."""
_sending: set[asyncio.Task[None]] = set()
_published: set[str] = set()
"""The streams that are followed, and so share the writes."""


def batch_seconds() -> float:
    """The least time between two frames of chunks. A chunk that comes after a pause goes out at once."""
    return min(max(len(_published) / FRAMES_A_SECOND, MIN_BATCH_SECONDS), MAX_BATCH_SECONDS)


@asynccontextmanager
async def broadcast(
    store: Store, session: str, start: Frame, listeners: Listeners
) -> AsyncGenerator[Callable[[Chunk], None]]:
    """Publish `start`, and then the chunks given to the yielded function, without holding up the stream."""
    pending = Packed()
    wake, ending = asyncio.Event(), asyncio.Event()

    def show(chunk: Chunk) -> None:
        pending.add(chunk)
        wake.set()

    async def send() -> None:
        while not (listeners or await store.is_followed(session)):
            if await _within(UNFOLLOWED_SECONDS, ending):
                _withheld.append(start.stream)
                return
        _published.add(start.stream)
        try:
            await publish()
        finally:
            _published.discard(start.stream)

    async def publish() -> None:
        nonlocal pending
        # A quick model's first chunks share one write with the start.
        await _within(batch_seconds(), wake)
        frames = [start]
        while frames or pending or not ending.is_set():
            if not frames:
                await wake.wait()
            wake.clear()
            batch, pending = pending, Packed()
            frames += [start.replace(kind="chunks", chunks=batch.chunks())] if batch else []
            await _publish(store, session, frames, listeners)
            frames = []
            await _within(batch_seconds(), ending)

    sender = _start(send())
    try:
        yield show
    finally:
        ending.set()
        wake.set()
        # The log will have the whole reply, so only listeners need the last frames to be waited for.
        if listeners:
            await sender


async def end_stream(services: Services, session: str, head: Head, event: Event) -> None:
    """Say that a reply or a failed attempt is in the log. Any other event is ignored."""
    match event.body:
        case AssistantMessage() as body:
            stream = body.message.id
        case AssistantAttempt() as body:
            stream = body.message_id
        case _:
            return
    if stream in _withheld:
        return
    listeners: Listeners = []
    plugins = services.registry.plugins.values()
    if any(mark.hook == ASSISTANT_STREAM for plugin in plugins for mark, _ in plugin.marked(Listens)):
        async with services.views.at(session, head) as view:
            listeners = listeners_at(ASSISTANT_STREAM, services, head, view.fold)
    frame = Frame(kind="end", stream=stream, turn=body.turn, step=body.step)
    ending = _start(_publish(services.store, session, [frame], listeners))
    if listeners:
        await ending


async def _within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


def _start(sending: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    _sending.add(task := asyncio.create_task(sending))
    task.add_done_callback(_sending.discard)
    return task


async def _publish(store: Store, session: str, frames: Sequence[Frame], listeners: Listeners) -> None:
    await store.publish(session, frames)
    for frame, (context, listener) in product(frames, listeners):
        try:
            if inspect.isawaitable(result := listener(context, frame)):
                await result
        except Exception:
            warn("a stream listener failed", plugin=context.entry.id, exc_info=True)
