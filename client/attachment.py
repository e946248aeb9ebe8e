"""A terminal of the agent's, while a person holds it."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress

from ..core.errors import TooLarge
from ..core.stream import Frame
from ..plugins.terminals.link import FRAME, PULSE_SECONDS, SILENCE_SECONDS, Keys, Link, View, channel
from ..store.base import Store
from ..store.live import Subscription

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
