"""The half of the client that only reads. Nothing here resumes a session."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Literal

from ..core.events import AnswerSet, AssistantMessage, Event, TurnStart
from ..core.messages import Blob, Message
from ..core.segments import Head
from ..core.wire import Status, workspace_queue
from ..store.base import Hit, Store, StoredSession
from . import content
from .errors import unknown_session
from .follow import Follower, Update
from .runs import Runs
from .stages import wanted_of_user
from .status import as_closed, read_status

_PAGE = 64
_SLOW_WORKER_SECONDS = 30


async def newest_first(store: Store, head: Head) -> AsyncGenerator[Event]:
    for stop in range(head.seq + 1, 0, -_PAGE):
        page = [event async for event in store.read(head, start=max(0, stop - _PAGE), stop=stop)]
        for event in reversed(page):
            yield event


def is_parent(parent: StoredSession, child: StoredSession) -> bool:
    """A later session that has taken the id of a deleted parent is none."""
    above, below = parent.header, child.header
    return above.id == below.parent_session and above.created_at <= below.created_at


async def parent_of(store: Store, session: StoredSession) -> StoredSession | None:
    """None once it has been deleted."""
    parent = await store.session(id) if (id := session.header.parent_session) else None
    return parent if parent and is_parent(parent, session) else None


class SessionReader:
    def __init__(self, runs: Runs, store: Store) -> None:
        self._runs = runs
        self.store = store

    async def status(self, id: str) -> Status:
        """`stalled` says why, if no worker answers or the run cannot go on."""
        return (await read_status(self._runs, self.store, id)).status

    async def sessions(self, *, limit: int | None = None) -> list[StoredSession]:
        """Most recently updated first, each with its status as of its last event."""
        return await self._as_they_stand(await self.store.sessions(limit=limit))

    async def overview(self, *, limit: int | None = None) -> list[StoredSession]:
        """As `sessions`, and then any older ones that wait for a person, with the sessions above them."""
        listed = {stored.header.id: stored for stored in await self.sessions(limit=limit)}
        asking = await self.store.asking(wanted_of_user) if len(listed) == limit else []
        older = await self._as_they_stand([stored for stored in asking if stored.header.id not in listed])
        for stored in [each for each in (*listed.values(), *older) if wanted_of_user(each.status)]:
            listed[stored.header.id] = stored
            while stored.header.origin == "subagent" and (parent := await parent_of(self.store, stored)):
                if parent.header.id in listed:
                    break
                [stored] = await self._as_they_stand([parent])
                listed[stored.header.id] = stored
        return list(listed.values())

    async def subagents(self, id: str) -> list[StoredSession]:
        """The session's subagents and theirs, each after its parent."""
        top = await self._stored(id)
        children: dict[str | None, list[StoredSession]] = defaultdict(list)
        for stored in reversed(await self.store.sessions()):
            if stored.header.origin == "subagent":
                children[stored.header.parent_session].append(stored)
        family = [top] if top else []
        for parent in family:
            family += [child for child in children.pop(parent.header.id, ()) if is_parent(parent, child)]
        return await self._as_they_stand(family[1:])

    async def _as_they_stand(self, sessions: Sequence[StoredSession]) -> list[StoredSession]:
        slots = asyncio.Semaphore(16)

        async def corrected(stored: StoredSession) -> StoredSession:
            status = stored.status
            if status.phase in ("idle", "closed") and not status.questions:
                return stored
            async with slots:
                run = await self._runs.latest(stored.header.id)
            return stored if run and run.open else stored.replace(status=as_closed(status, run))

        return await asyncio.gather(*map(corrected, sessions))

    async def head(self, id: str) -> Head | None:
        """The end of the session's log, if it has one."""
        stored = await self.store.session(id)
        return stored.head if stored else None

    async def events(self, id: str, *, start: int = 0, limit: int = 1000) -> list[Event]:
        """One page of the log. A negative `start` counts from its end."""
        return [event async for event in self.read(id, start=start, limit=limit)]

    async def read(self, id: str, *, start: int = 0, limit: int | None = None) -> AsyncGenerator[Event]:
        """The log as it is now, with only a few events in memory at a time."""
        if stored := await self._stored(id):
            start = start if start >= 0 else max(0, stored.head.seq + 1 + start)
            stop = None if limit is None else start + limit
            async with aclosing(self.store.read(stored.head, start=start, stop=stop)) as events:
                async for event in events:
                    yield event

    def follow(self, id: str, *, start: int | Head = 0, until_idle: bool = False) -> AsyncGenerator[Update]:
        """Events from the seq `start`, or after a head, and then whatever happens next.

        A reply's frames come before its event, whose message takes their place. A `start` frame
        replaces an unfinished reply. Following outlasts a dead server or worker, and a closed run.

        With `until_idle` it ends once the agent is at rest, and raises if its run failed or is stuck.
        """
        return Follower(self._runs, self.store, id, start, until_idle).updates()

    async def wait(self, id: str) -> Status:
        """Wait until nothing more will happen without new input. A failed turn does not raise."""
        async with aclosing(self.follow(id, start=-1, until_idle=True)) as updates:
            async for _ in updates:
                pass
        return await self.status(id)

    async def wait_until_open(self, id: str) -> Status:
        """Wait until a run that was just started has logged its opening, or has stalled.

        Raises the reason if it refused its input.
        """
        deadline = time.monotonic() + _SLOW_WORKER_SECONDS
        while True:
            status, error = await read_status(self._runs, self.store, id)
            if error:
                raise error
            run, stored = await self._runs.latest(id), await self.store.session(id)
            if run is None or not status.busy or (stored and stored.writer.run_id == run.id):
                return status
            queue = workspace_queue(run.task_queue, status.workspace)
            if status.stalled and (time.monotonic() > deadline or not await self._runs.is_polled(queue)):
                return status
            await asyncio.sleep(0.1)

    async def last_answer(self, id: str) -> str:
        """The answer of the latest turn, in full. `Status` has only the start of a long one."""
        if head := await self.head(id):
            async for event in newest_first(self.store, head):
                match event.body:
                    case TurnStart():
                        break
                    case AnswerSet(content=parts):
                        return (await self.in_full(Message(content=parts))).text
                    case AssistantMessage(message=message) if message.text.strip():
                        return (await self.in_full(message)).text
        return ""

    async def search(self, text: str, *, limit: int = 20) -> list[Hit]:
        """Find text in the messages of all sessions, newest first."""
        return await self.store.search(text, limit=limit)

    async def export(
        self, id: str, *, format: Literal["markdown", "jsonl"] = "markdown"
    ) -> AsyncGenerator[str]:
        """The session as a document, piece by piece, with large content in full.

        Markdown leaves out what a rewind dropped. JSON Lines has every event.
        """
        from . import export  # Here, so that no other command waits for these.
        from .display import Display

        if (stored := await self._stored(id)) is None:
            return
        display = Display() if format == "markdown" else None
        if display:
            yield export.markdown_title(stored)
        async for logged in (self.store.read_standing if display else self.store.read)(stored.head):
            event = await content.event_in_full(self.store, logged)
            if display is None:
                yield export.json_line(event.to_json())
            elif piece := "".join(map(export.markdown, display.take(event))):
                yield piece

    async def in_full(self, message: Message) -> Message:
        """The message with its whole text in place of previews. Images stay references."""
        return await content.in_full(self.store, message)

    async def blob(self, blob: Blob | str) -> bytes:
        return await self.store.get_blob(blob if isinstance(blob, str) else blob.digest)

    async def _stored(self, id: str) -> StoredSession | None:
        """None for a session that has been started but has logged nothing yet."""
        stored = await self.store.session(id)
        if stored is None and await self._runs.latest(id) is None:
            raise unknown_session(id)
        return stored
