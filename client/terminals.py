"""The part of the client with which a person takes one of an agent's terminals, and hands it back."""

import os
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from ..core.activity_types import pack
from ..core.errors import PerdureError, SetupError
from .sessions import SessionReader

if TYPE_CHECKING:
    from .attachment import Attachment


class Attacher(SessionReader):
    @asynccontextmanager
    async def attach(self, id: str, terminal: str | None = None) -> AsyncGenerator["Attachment"]:
        """Hold one of the agent's terminals, by default its newest, while the block runs.

        Meanwhile the agent cannot type in it or read it. What is typed reaches neither Temporal nor the log.
        """
        known = await self._terminals(id)
        if not known:
            raise SetupError(f"the session {id} has no open terminal", code="UNKNOWN_TERMINAL")
        if (name := (terminal or known[-1]).casefold()) not in known:
            message = f"the session {id} has no open terminal {terminal!r}. It has: {', '.join(known)}"
            raise SetupError(message, code="UNKNOWN_TERMINAL")
        # Only here, so that the client works without the plugin.
        from ..plugins.terminals.link import Link, channel
        from ..plugins.terminals.records import ATTACH, Attach
        from .attachment import Attachment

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
