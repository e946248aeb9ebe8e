"""Following a session for an editor, from its first event on, whoever drives it."""

import asyncio
from collections.abc import Callable, Iterable, Sequence
from contextlib import aclosing, suppress

from ...core import events as ev
from ...core.errors import PerdureError, StoreUnavailable
from ...core.messages import Image, Message
from ...core.records import explain
from ...core.segments import Head
from ...core.stream import Frame
from ...core.wire import Status
from ...plugins.todo.records import TodoWrite
from ...store.base import Rewind
from ..agents import AgentClient
from ..display import Display
from ..follow import CaughtUp, Stalled, Update
from ..items import Item, Reply, Said, Slash
from .asking import Asking, Editor
from .controls import Controls
from .drawing import Drawing, SessionUpdate
from .markdown import remark


class Feed:
    def __init__(self, editor: Editor, client: AgentClient, status: Status) -> None:
        self.id, self.client, self.status = status.id, client, status
        self.typed: set[str] = set()
        """What the editor drew itself, until it is logged: the ids of messages, and commands as typed."""
        self.failure: Exception | None = None
        """Why following has stopped."""
        self._head: Head | None = None
        self._drawn = -1
        self._settled = -1
        """The seq as of which the editor has the events, the controls and the questions."""
        self._news = asyncio.Event()
        self.asking = Asking(editor, self.id, self._answer, self._news)
        self._editor = editor
        self._display, self._drawing, self._controls = Display(), Drawing(status.cwd or "/"), Controls()
        self._commands: set[str | None] = set()
        self._task: asyncio.Task[None] | None = None

    async def replay(self) -> None:
        """Send the log as it is now. Its questions wait for `follow`."""
        if head := await self.client.head(self.id):
            async with aclosing(self.client.store.read(head)) as events:
                async for event in events:
                    await self._show(event)
            self._head = head

    def follow(
        self, client: AgentClient, *, after: asyncio.Task[object] | None = None, notes: Sequence[str] = ()
    ) -> None:
        """An editor knows a session only `after` the request that opens it has its response."""
        self.client, self.failure = client, None
        self._task = asyncio.create_task(self._follow(after, notes))

    async def close(self) -> None:
        self.asking.show(())
        self.failure = PerdureError("the editor has loaded the session again")
        self._news.set()
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.failure:
                raise self.failure
            self._news.clear()
            await self._news.wait()

    async def catch_up(self) -> None:
        """Wait until the editor has all that the log has now, and the controls that go with it."""
        if head := await self.client.head(self.id):
            await self.until(lambda: self._settled >= head.seq)

    async def say(self, text: str) -> None:
        await self._send([remark(text)])

    async def _follow(self, after: asyncio.Task[object] | None, notes: Sequence[str]) -> None:
        if after:
            await asyncio.wait([after])
        try:
            await self._send(map(remark, notes))
            async with aclosing(self.client.follow(self.id, start=self._head or 0)) as updates:
                async for update in updates:
                    await self._show(update)
        except Exception as error:
            self.failure = error
            self._news.set()
            with suppress(ConnectionError):
                await self.say(f"This session is no longer followed: {explain(error)}")

    async def _show(self, update: Update) -> None:
        match update:
            case Frame():
                await self._send(self._drawing.frame(update))
            case ev.Event(seq=seq) if seq <= self._drawn:
                pass  # Following began again, at the head before it.
            case ev.Event():
                self._drawn = update.seq
                for item in self._display.take(update):
                    if not self._is_shown_otherwise(update, item):
                        await self._draw(item)
                if self._commands and isinstance(update.body, ev.InboxSpliced):
                    self.typed.update(message.id for message in update.body.inserted)
            case Rewind(seq=seq):
                self._display.rewind(seq)
                self._drawing.rewind(seq)
                self._drawn, self._settled = seq - 1, min(self._settled, seq - 1)
            case Stalled(reason=reason):
                if reason:
                    await self.say(f"Waiting: {reason}")
                    await self._notice_ended_run()
                    self.asking.show(self.status.questions)
            case CaughtUp(head=head):
                self._head = head
                await self._send(self._drawing.retraction())
                await self._read_status(head)

    def _is_shown_otherwise(self, event: ev.Event, item: Item) -> bool:
        """What a command of the editor's sends, such as a skill, is part of that command."""
        match event.body, item:
            case ev.UserMessage(id=id), Said(by="user"):
                mine = id in self.typed
                self.typed.discard(id)
                return mine
            case _, Slash(typed=str(text), ended=None) if text in self.typed:
                self.typed.remove(text)
                self._commands.add(item.key)
                return True
            case _, Slash():
                self._commands.discard(item.key)
                return False
            case body, _:
                return isinstance(body, TodoWrite)

    async def _draw(self, item: Item) -> None:
        images: dict[str, bytes] = {}
        if isinstance(item, Reply) or (isinstance(item, Said) and item.by == "user"):
            item = item.replace(content=(await self.client.in_full(Message(content=item.content))).content)
            blobs = [part.blob for part in item.content if isinstance(part, Image)]
            images = {blob.digest: await self.client.blob(blob) for blob in blobs}
        await self._send(self._drawing.item(item, images))

    async def _read_status(self, head: Head) -> None:
        """A status from past `head` would ask its question before what led to it. Its own turn comes."""
        while True:
            with suppress(StoreUnavailable):
                stored = await self.client.store.session(self.id)
                break
            await asyncio.sleep(1)
        if stored and stored.head == head:
            was_closed, self.status = self.status.phase == "closed", stored.status
            if was_closed:
                await self._notice_ended_run()
            self._drawing.folder = self.status.cwd or "/"
            await self._send(self._controls.changes(self.status))
            self.asking.show(self.status.questions)
            self._settled = head.seq
            self._news.set()

    async def _notice_ended_run(self) -> None:
        """The store does not know of a run that was terminated, whose questions are void."""
        with suppress(PerdureError):
            if (status := await self.client.status(self.id)).phase == "closed":
                self.status = status

    async def _answer(self, answer: ev.Answer) -> None:
        parts = {"choice": answer.choice, "text": answer.text, "values": answer.values}
        await self.client.answer(self.id, answer.id or "", **parts)

    async def _send(self, updates: Iterable[SessionUpdate]) -> None:
        for update in updates:
            await self._editor.connection.session_update(self.id, update)
