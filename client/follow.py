"""Following a session: its log, its live output, and whether it can go on."""

import asyncio
import time
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from ..core import events as ev
from ..core.errors import StoreUnavailable
from ..core.messages import ToolResult
from ..core.segments import Head
from ..core.stream import Frame
from ..core.wire import Status
from ..store.base import Rewind, Store, StoredSession, Subscription
from .errors import Unreachable
from .runs import Runs
from .status import Reading, read_status

QUIET_SECONDS = 2.0
"""After this long without news, a follower checks on the server and the worker."""
_FIRST_CHECK_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 10.0
"""A check costs the server more than a heartbeat does, so a long silence is checked less often."""
_LOOK_BACK = 32


@dataclass(frozen=True)
class CaughtUp:
    """Every event up to `head` has been delivered. A later `follow` can go on from there."""

    head: Head


@dataclass(frozen=True)
class Stalled:
    """The agent cannot go on for now. With no `reason`, it can again."""

    reason: str | None


Update = ev.Event | Frame | Rewind | CaughtUp | Stalled


class LiveOutput:
    """Lets through only the frames that add to what the log and earlier frames have shown."""

    def __init__(self) -> None:
        self._reply: str | None = None
        self._over: dict[object, None] = {}
        self._shown: dict[str, int] = {}

    def settle(self, event: ev.Event) -> None:
        match event.body:
            case ev.AssistantMessage(message=message):
                self._close(message.id)
            case ev.AssistantAttempt(message_id=id):
                self._close(id)
            case ev.ToolAnswered(turn=turn, step=step, message=message):
                for block in message.content:
                    if isinstance(block, ToolResult):
                        self._close((turn, step, block.call_id))
            case ev.StepEnd():
                self._shown.clear()

    def fresh(self, frames: Sequence[Frame], status: Status) -> Iterator[Frame]:
        for frame in frames:
            if frame.kind == "end":
                if frame.stream == self._reply:
                    self._reply = None
                    yield frame
            elif status.status == "running" and (frame.turn, frame.step) >= (status.turn, status.step):
                yield from self._output(frame) if frame.kind == "output" else self._chunks(frame)

    def _chunks(self, frame: Frame) -> Iterator[Frame]:
        if frame.stream in self._over:
            return
        if frame.stream != self._reply:
            if self._reply:
                self._close(self._reply)
            self._reply = frame.stream
        yield frame

    def _output(self, frame: Frame) -> Iterator[Frame]:
        if (frame.turn, frame.step, frame.call_id) in self._over:
            return
        shown = self._shown.get(frame.stream, 0)
        offset = shown if frame.offset is None else frame.offset
        repeated = max(0, shown - offset)
        if text := (frame.text or "")[repeated:]:
            self._shown[frame.stream] = offset + repeated + len(text)
            yield frame.replace(text=text, offset=offset + repeated)

    def _close(self, key: object) -> None:
        self._over[key] = None
        if len(self._over) > 1024:
            del self._over[next(iter(self._over))]


class Follower:
    def __init__(self, runs: Runs, store: Store, session: str, start: int | Head, until_idle: bool) -> None:
        self._runs, self._store, self._session, self._until_idle = runs, store, session, until_idle
        self._head = start if isinstance(start, Head) else None
        self._next = start.seq + 1 if isinstance(start, Head) else start
        self._live = LiveOutput()
        self._stored: StoredSession | None = None
        self._stalled: str | None = None
        self.final: Status | None = None
        """With `until_idle`, the status at which it ended."""

    async def updates(self) -> AsyncGenerator[Update]:
        while True:
            try:
                async with (
                    self._store.subscribe(self._session) as subscription,
                    aclosing(self._watch(subscription)) as updates,
                ):
                    async for update in updates:
                        yield update
                return
            except StoreUnavailable as error:
                for notice in self._stall(str(error)):
                    yield notice
                await asyncio.sleep(1)

    async def _watch(self, subscription: Subscription) -> AsyncGenerator[Update]:
        """A check can take seconds when a worker is down, so it runs beside the subscription."""
        news = asyncio.create_task(subscription.next())
        check: asyncio.Task[Reading | Stalled] | None = None
        patience, heard = QUIET_SECONDS, time.monotonic()
        try:
            while True:
                waiting = [news, check] if check else [news]
                timeout = None if check else patience
                await asyncio.wait(waiting, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
                if news.done():
                    async for update in self._catch_up(news.result()):
                        yield update
                    news, heard = asyncio.create_task(subscription.next()), time.monotonic()
                    patience = _FIRST_CHECK_SECONDS if self._may_be_over() else QUIET_SECONDS
                elif check is None:
                    check = asyncio.create_task(self._check(revive=patience >= QUIET_SECONDS))
                    pause = max(QUIET_SECONDS, (time.monotonic() - heard) / 4)
                    patience = min(patience * 3, pause, _LONGEST_PAUSE_SECONDS)
                if check and check.done():
                    found, check = check.result(), None
                    async for update in self._conclude(found):
                        yield update
                    if self.final:
                        return
        finally:
            tasks: list[asyncio.Task[object]] = [task for task in (news, check) if task]
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def _may_be_over(self) -> bool:
        return self._stored is None or (self._until_idle and self._stored.status.status == "idle")

    async def _check(self, *, revive: bool) -> Reading | Stalled:
        try:
            if revive:
                await self._runs.revive()
            return await read_status(self._runs, self._store, self._session)
        except Unreachable as error:
            return Stalled(str(error))

    async def _conclude(self, found: Reading | Stalled) -> AsyncGenerator[Update]:
        if isinstance(found, Reading) and self._until_idle and (found.error or not found.status.busy):
            async for update in self._catch_up(()):
                yield update
            if found.error:
                raise found.error
            self.final = found.status
        else:
            for notice in self._stall(found.reason if isinstance(found, Stalled) else found.status.stalled):
                yield notice

    def _stall(self, reason: str | None) -> Iterator[Stalled]:
        if reason != self._stalled:
            self._stalled = reason
            yield Stalled(reason)

    async def _catch_up(self, frames: Sequence[Frame]) -> AsyncGenerator[Update]:
        """The head is read after the frames, so no frame is shown once its event has been."""
        stored = await self._store.session(self._session)
        if stored is None:
            return
        if self._stored is None:
            await self._look_back(stored.head)
        elif stored.head != self._head:
            for notice in self._stall(None):
                yield notice
        first, self._stored = self._stored is None, stored
        if first or stored.head != self._head:
            async for update in self._advance(stored.head):
                yield update
        for frame in self._live.fresh(frames, stored.status):
            yield frame

    async def _look_back(self, head: Head) -> None:
        """The live channel may still hold a reply that was logged just before the starting point."""
        if self._next < 0:
            self._next = max(0, head.seq + 1 + self._next)
        async for event in self._store.read(head, start=max(0, self._next - _LOOK_BACK), stop=self._next):
            self._live.settle(event)

    async def _advance(self, head: Head) -> AsyncGenerator[Update]:
        if self._head:
            shared = await self._store.shared_length(self._head, head)
            if shared < min(self._next, self._head.seq + 1):
                self._next, self._live = shared, LiveOutput()
                yield Rewind(shared)
        async with aclosing(self._store.read(head, start=self._next)) as events:
            async for event in events:
                self._live.settle(event)
                self._next = event.seq + 1
                yield event
        self._head = head
        yield CaughtUp(head)
