"""Keeping an activity alive, and learning why it was cancelled."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from temporalio import activity

INTERVAL_SECONDS = 0.1
"""A cancel arrives only in answer to a heartbeat, so this bounds how soon one is heard."""


@asynccontextmanager
async def heartbeating(*details: Callable[[], object]) -> AsyncGenerator[None]:
    """Heartbeat while the block runs. The Temporal UI shows what each of `details` returns."""

    def beat() -> None:
        nonlocal timer
        timer = loop.call_later(INTERVAL_SECONDS, beat)
        if not activity.info().is_local:
            shown = [detail() for detail in details]
            activity.heartbeat(*(shown if any(each is not None for each in shown) else ()))

    loop = asyncio.get_running_loop()
    timer = loop.call_later(INTERVAL_SECONDS, beat)
    try:
        yield
    finally:
        timer.cancel()


def cancel_requested() -> bool:
    """Whether the agent asked for the `CancelledError` at hand.

    If not, the worker is shutting down or was taken for dead. Then leave the work as it is and
    re-raise: the next attempt picks it up.
    """
    details = activity.cancellation_details()
    return details is not None and details.cancel_requested
