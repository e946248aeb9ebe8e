"""The part of the client with which a person takes one of an agent's terminals, and hands it back."""

import asyncio
import os
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from ..core.activity_types import pack
from ..core.errors import PerdureError, SetupError, TooLarge
from ..core.stream import Frame
from ..plugins.terminals.link import FRAME, PULSE_SECONDS, SILENCE_SECONDS, Keys, Link, View, channel
from ..plugins.terminals.records import ATTACH, Attach
from ..store.base import Store
from ..store.live import Subscription
from .sessions import SessionReader

MAX_WAITING_CHARS = 64_000
HAND_BACK_SECONDS = 15


class Attachment:
    """A terminal, while a person holds it."""

    def __init__(self, terminal: str, store: Store, link: Link) -> None:
        self.terminal = terminal
        """Its id."""
        self.ended: str | None = None
        """Why the person no longer holds it."""
        self._store, self._link = store, link
        self._keys, self._pressed = Keys(offset=0, text=""), asyncio.Event()
        self._view: View | None = None
        self._changed = asyncio.Event()

    def press(self, keys: str) -> None:
        """Type characters as a terminal sends them: Enter is a carriage return."""
        if len(self._keys.text) + len(keys) > MAX_WAITING_CHARS:
            raise TooLarge(f"at most {MAX_WAITING_CHARS:,} characters can wait to be typed")
        self._keys = self._keys.replace(text=self._keys.text + keys.encode(errors="replace").decode())
        self._pressed.set()

    async def views(self) -> AsyncGenerator[View]:
        """The screen whenever it changes, until the person no longer holds it."""
        shown = None
        while True:
            changed, ended = self._changed, self.ended
            if self._view and self._view != shown:
                yield (shown := self._view)
            if ended:
                return
            await changed.wait()

    async def _listen(self, subscription: Subscription) -> None:
        heard = time.monotonic()
        try:
            while self.ended is None and time.monotonic() - heard < SILENCE_SECONDS:
                for frame in await subscription.next(PULSE_SECONDS):
                    heard = time.monotonic()
                    if frame.kind == "end":
                        self.ended = frame.text
                    else:
                        self._see(self._link.open(frame.text or "", View))
                self._changed.set()
                self._changed = asyncio.Event()
        finally:
            self.ended = self.ended or "the workspace's worker does not answer"
            self._changed.set()

    def _see(self, view: View) -> None:
        if self._view is None:
            self._pressed.set()  # Only now is there a key to encrypt with.
        self._view, keys = view, self._keys
        arrived = max(view.pressed - keys.offset, 0)
        self._keys = keys.replace(offset=keys.offset + arrived, text=keys.text[arrived:])

    async def _speak(self) -> None:
        while self.ended is None:
            self._pressed.clear()
            if self._link.peer:
                frame = Frame(kind="start", text=self._link.seal(self._keys), **FRAME)
                await self._store.publish(channel(self._link.public, "keys"), [frame])
            with suppress(TimeoutError):
                await asyncio.wait_for(self._pressed.wait(), PULSE_SECONDS)

    @asynccontextmanager
    async def connected(self, subscription: Subscription) -> AsyncGenerator[None]:
        listening, speaking = (
            asyncio.create_task(self._listen(subscription)),
            asyncio.create_task(self._speak()),
        )
        try:
            yield
        finally:
            self._keys = self._keys.replace(done=True)
            self._pressed.set()
            try:
                await asyncio.wait([listening], timeout=HAND_BACK_SECONDS)
            finally:
                listening.cancel()
                speaking.cancel()


class Attacher(SessionReader):
    @asynccontextmanager
    async def attach(self, id: str, terminal: str | None = None) -> AsyncGenerator[Attachment]:
        """Hold one of the agent's terminals, by default its newest, while the block runs.

        Meanwhile the agent cannot type in it or read it. What is typed reaches neither Temporal nor the log.
        """
        known = await self._terminals(id)
        if not known:
            raise SetupError(f"the session {id} has no open terminal", code="UNKNOWN_TERMINAL")
        if (name := (terminal or known[-1]).casefold()) not in known:
            message = f"the session {id} has no open terminal {terminal!r}. It has: {', '.join(known)}"
            raise SetupError(message, code="UNKNOWN_TERMINAL")
        link = Link(os.urandom(32))
        async with self.store.subscribe(channel(link.public, "views")) as subscription:
            await subscription.next()  # The first call would pass over a channel that has ended already.
            if not await self._runs.signal(id, ATTACH, pack(Attach(id=name, holder=link.public))):
                raise PerdureError(f"the run of {id} has ended. To go on: perdure recover {id}")
            attachment = Attachment(name, self.store, link)
            async with attachment.connected(subscription):
                yield attachment

    async def _terminals(self, id: str) -> list[str]:
        match (await self.status(id)).plugins.get("terminals"):
            case {"terminals": [*listed]}:
                return [str(each["id"]) for each in listed if isinstance(each, dict)]
            case _:
                return []
