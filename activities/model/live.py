"""Showing a reply to followers while it streams."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import product

from ...core.events import AssistantAttempt, AssistantMessage, Event
from ...core.extension import Listens
from ...core.logs import warn
from ...core.segments import Head
from ...core.stream import Chunk, Frame
from ...store.base import Store
from ..context import Services
from .hooks import ASSISTANT_STREAM, Listeners, listeners_at
from .packing import Packed

BATCH_SECONDS = 0.02
"""The least time between two frames of chunks. A chunk that comes after a pause goes out at once."""

_under_way: set[asyncio.Task[None]] = set()
"""A reply's last frames. The log has the whole reply, so a step need not wait for them."""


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
        nonlocal pending
        # A quick model's first chunks share one write with the start.
        with suppress(TimeoutError):
            async with asyncio.timeout(BATCH_SECONDS):
                await wake.wait()
        frames = [start]
        while frames or pending or not ending.is_set():
            if not frames:
                await wake.wait()
            wake.clear()
            batch, pending = pending, Packed()
            frames += [start.replace(kind="chunks", chunks=batch.chunks())] if batch else []
            await _publish(store, session, frames, listeners)
            frames = []
            with suppress(TimeoutError):
                async with asyncio.timeout(BATCH_SECONDS):
                    await ending.wait()

    sender = asyncio.create_task(send())
    try:
        yield show
    finally:
        ending.set()
        wake.set()
        await _let_finish(sender, listeners)


async def end_stream(services: Services, session: str, head: Head, event: Event) -> None:
    """Say that a reply or a failed attempt is in the log. Any other event is ignored."""
    match event.body:
        case AssistantMessage() as body:
            stream = body.message.id
        case AssistantAttempt() as body:
            stream = body.message_id
        case _:
            return
    listeners: Listeners = []
    plugins = services.registry.plugins.values()
    if any(mark.hook == ASSISTANT_STREAM for plugin in plugins for mark, _ in plugin.marked(Listens)):
        async with services.views.at(session, head) as view:
            listeners = listeners_at(ASSISTANT_STREAM, services, head, view.fold)
    frame = Frame(kind="end", stream=stream, turn=body.turn, step=body.step)
    await _let_finish(asyncio.create_task(_publish(services.store, session, [frame], listeners)), listeners)


async def _let_finish(sending: asyncio.Task[None], listeners: Listeners) -> None:
    """Listeners hear the frames in order, so those are waited for."""
    _under_way.add(sending)
    sending.add_done_callback(_under_way.discard)
    if listeners:
        await sending


async def _publish(store: Store, session: str, frames: Sequence[Frame], listeners: Listeners) -> None:
    await store.publish(session, frames)
    for frame, (context, listener) in product(frames, listeners):
        try:
            if inspect.isawaitable(result := listener(context, frame)):
                await result
        except Exception:
            warn("a stream listener failed", plugin=context.entry.id, exc_info=True)
