"""Passing keys and views between a terminal and the person who holds it."""

import asyncio
import time
from contextlib import suppress

from ....plugin import Frame, Store, Terminal, ToolError, explain
from ..link import FRAME, PULSE_SECONDS, SILENCE_SECONDS, Keys, Link, View, channel

BETWEEN_VIEWS_SECONDS = 0.04


async def lend(store: Store, terminal: Terminal, holder: str) -> bool:
    """Until they hand it back or go away. If the worker dies, the next one goes on. True if there is news."""
    tasks: list[asyncio.Task[str]] = []
    try:
        link = Link(await terminal.hold(holder), peer=holder)
        tasks += (asyncio.create_task(each(store, terminal, holder, link)) for each in (_show, _listen))
        reason = await next(asyncio.as_completed(tasks))
    except Exception as error:  # Whatever went wrong, the agent must get it back.
        reason = explain(error)
    finally:
        for task in tasks:
            task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
    news = False
    with suppress(ToolError):
        news = await terminal.release(holder)
    for way in ("keys", "views"):
        await store.publish(channel(holder, way), [Frame(kind="end", text=reason, **FRAME)])
    return news


async def _show(store: Store, terminal: Terminal, holder: str, link: Link) -> str:
    version = -1
    while True:
        picture = await terminal.picture(holder, after=version, patience=PULSE_SECONDS)
        view = View.model_validate({name: getattr(picture, name) for name in View.model_fields})
        await store.publish(channel(holder, "views"), [Frame(kind="start", text=link.seal(view), **FRAME)])
        if picture.exit_code is not None:
            return f"its program ended with exit code {picture.exit_code}"
        version = picture.version
        await asyncio.sleep(BETWEEN_VIEWS_SECONDS)


async def _listen(store: Store, terminal: Terminal, holder: str, link: Link) -> str:
    async with store.subscribe(channel(holder, "keys")) as subscription:
        heard = time.monotonic()
        while time.monotonic() - heard < SILENCE_SECONDS:
            for frame in (await subscription.next(PULSE_SECONDS))[-1:]:
                if frame.kind == "end":
                    return frame.text or ""
                heard, keys = time.monotonic(), link.open(frame.text or "", Keys)
                await terminal.press(holder, keys.offset, keys.text)
                if keys.done:
                    return "you handed it back"
    return "your client fell silent"
