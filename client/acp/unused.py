"""The sessions of panels in which nothing was done. They go when the editor does."""

import asyncio
import fcntl
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ...core.errors import PerdureError
from ...core.private_files import overwrite
from ..agents import AgentClient
from ..blanks import delete_if_blank
from ..drafts import folder_of

_SECONDS = 30


class Unused:
    """Each has a mark on disk, since the next editor may load it while this one is still leaving."""

    def __init__(self) -> None:
        self._ids: set[str] = set()

    def add(self, id: str) -> None:
        overwrite(_mark(id), b"", sync=False)
        self._ids.add(id)

    def use(self, id: str) -> None:
        """It does not wait, so that an editor's requests keep their order."""
        self._ids.discard(id)

    async def keep(self, id: str) -> None:
        """If another editor is deleting it, this waits until it is gone."""
        self.use(id)
        async with _holding(id):
            _mark(id).unlink(missing_ok=True)

    async def delete(self, client: AgentClient) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_SECONDS):
                await asyncio.gather(*(_delete(client, id) for id in self._ids))


async def _delete(client: AgentClient, id: str) -> None:
    with suppress(PerdureError):
        if not (await client.status(id)).turn:
            await client.wait(id)  # It may still be looking for the project's commands.
            async with _holding(id):
                if _mark(id).exists():
                    await delete_if_blank(client, id)


def _mark(id: str) -> Path:
    return folder_of(id) / "unused"


@asynccontextmanager
async def _holding(id: str) -> AsyncGenerator[None]:
    try:
        file = _mark(id).open("rb")
    except FileNotFoundError:
        yield
        return
    with file:
        await asyncio.to_thread(fcntl.flock, file, fcntl.LOCK_EX)
        yield
