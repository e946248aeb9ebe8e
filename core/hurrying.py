"""Telling this worker's activities that a cancel is on its way to them.

Temporal delivers one only in answer to a heartbeat. With this hint, heartbeats can be slow and a cancel
still quick. It changes nothing in history, and an activity in another process just hears a little later.
"""

import asyncio
from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

_listeners: dict[object, tuple[str, asyncio.AbstractEventLoop, Callable[[], None]]] = {}


@contextmanager
def on_hurry(workflow_id: str, listener: Callable[[], None]) -> Generator[None]:
    _listeners[key := object()] = workflow_id, asyncio.get_running_loop(), listener
    try:
        yield
    finally:
        del _listeners[key]


def hurry(workflow_id: str) -> None:
    """From any thread."""
    for id, loop, listener in [*_listeners.values()]:
        if id == workflow_id:
            with suppress(RuntimeError):  # Its loop has closed.
                loop.call_soon_threadsafe(listener)
