"""Keeping an activity alive, and learning why it was cancelled."""

import asyncio
import contextvars
import os
from collections.abc import AsyncGenerator, Callable
from contextlib import asynccontextmanager

from temporalio import activity

from ..core.errors import SetupError
from ..core.hurrying import on_hurry
from ..core.paths import STACK_WORKER

QUICK_SECONDS = 0.05
"""The pace while a cancel is expected."""
HURRY_SECONDS = 1
FIRST_SECONDS = 0.1


def heartbeat_seconds() -> float:
    """The usual pace. A local stack has one worker, so no cancel has to wait for it there."""
    usual = "2000" if STACK_WORKER in os.environ else "1000"
    text = os.environ.get("PERDURE_HEARTBEAT_MS", "").strip() or usual
    if not (text.isdecimal() and len(text) <= 4 and 100 <= int(text) <= 2000):
        raise SetupError(f"PERDURE_HEARTBEAT_MS must be a number from 100 to 2000, not {text!r}")
    return int(text) / 1000


@asynccontextmanager
async def heartbeating(*details: Callable[[], object]) -> AsyncGenerator[None]:
    """Heartbeat while the block runs. The Temporal UI shows what each of `details` returns."""
    if (info := activity.info()).is_local:
        yield
        return
    loop, usual, quick_until = asyncio.get_running_loop(), heartbeat_seconds(), 0.0

    def beat() -> None:
        nonlocal timer
        quick = loop.time() < quick_until and activity.cancellation_details() is None
        timer = loop.call_later(QUICK_SECONDS if quick else usual, beat)
        shown = [detail() for detail in details]
        activity.heartbeat(*(shown if any(each is not None for each in shown) else ()))

    def hurry() -> None:
        nonlocal timer, quick_until
        if not timer.cancelled():
            timer.cancel()
            quick_until = loop.time() + HURRY_SECONDS
            timer = loop.call_later(QUICK_SECONDS, beat, context=context)

    timer, context = loop.call_later(FIRST_SECONDS, beat), contextvars.copy_context()
    try:
        with on_hurry(info.workflow_id or "", hurry):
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
