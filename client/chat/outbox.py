"""What was entered, on its way to the agent."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ...core.errors import PerdureError
from ..cli.terminal import note

Errand = Callable[[], Awaitable[object]]
Refusal = Callable[[Exception], object]

_COMMAND_SECONDS = 2
"""How long what was typed after a command waits for it. A slow one, such as `/compact`, goes on beside."""


class Outbox:
    """One errand at a time, so that the agent gets things in the order they were typed."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        self._errands: asyncio.Queue[Errand] = asyncio.Queue()
        self._texts: list[str] = []
        self._beside: set[asyncio.Task[None]] = set()
        self.used = False
        """Whether anything was sent."""

    @property
    def texts(self) -> tuple[str, ...]:
        return tuple(filter(None, self._texts))

    def send(self, errand: Errand, text: str, refuse: Refusal, *, slow: bool = False) -> None:
        self.used = True
        self._texts.append(text)
        attempt = partial(_attempt, errand, refuse)
        self._errands.put_nowait(partial(self._begin, attempt) if slow else attempt)

    async def deliver(self) -> None:
        try:
            while True:
                await (await self._errands.get())()
                del self._texts[0]
                self._changed()
                self._errands.task_done()
        finally:
            for task in self._beside:
                task.cancel()
            await asyncio.gather(*self._beside, return_exceptions=True)

    async def drain(self) -> None:
        sent = asyncio.create_task(self._errands.join())
        await asyncio.wait([sent], timeout=_COMMAND_SECONDS + 1)
        if not sent.done():
            note("Still sending. Ctrl-C gives up, and keeps what you typed for next time.", color="yellow")
        await sent

    async def _begin(self, attempt: Callable[[], Awaitable[None]]) -> None:
        task = asyncio.ensure_future(attempt())
        self._beside.add(task)
        task.add_done_callback(self._beside.discard)
        await asyncio.wait([task], timeout=_COMMAND_SECONDS)


async def _attempt(errand: Errand, refuse: Refusal) -> None:
    try:
        await errand()
    except (PerdureError, ValueError, OSError) as error:
        refuse(error)
