"""One open chat: the log and the live channel go to the screen, and what is typed goes to the agent."""

import asyncio
from contextlib import aclosing
from functools import partial

from rich.console import Group, RenderableType
from rich.text import Text

from ...core import events as ev
from ...core.errors import PerdureError, StoreUnavailable, UnknownSession
from ...core.messages import Image
from ...core.segments import Head
from ...core.stream import Frame
from ...core.wire import Prompt, Status
from ...store.base import Rewind
from ..agents import AgentClient
from ..cli.describe import describe_title
from ..display import Display
from ..follow import CaughtUp, Stalled, Update
from . import footer
from .asking import Asking
from .commands import command_in, known_commands
from .completion import ChatCompleter
from .draft import ChatDraft
from .form import Form
from .history import InputHistory
from .painting import indented, paint, plain
from .rewinding import dropped_since
from .screen import Screen
from .slash import Slash
from .streaming import Streaming
from .transcript import Transcript, warning
from .typed import Typed

RECENT_EVENTS = 300


class Conversation:
    def __init__(self, client: AgentClient, status: Status, *, nameless: bool) -> None:
        """`nameless` says that the session was made for this chat, and that its id was not chosen."""
        self._client, self._id, self._status = client, status.id, status
        self._history = InputHistory(client.store, status.id)
        self._screen = Screen(self, ChatCompleter(lambda: self._status, client.store), self._history)
        self._display, self._transcript, self._streaming = Display(), Transcript(), Streaming()
        self.draft = ChatDraft(client, status.id)
        folder = f"{status.workspace or ''}:{status.cwd}" if nameless else None
        self._typed = Typed(self._screen, self.draft, folder)
        shared = (client, lambda: self._status, self._screen, self._typed, self._transcript)
        self._asking = Asking(*shared)
        self._slash = Slash(*shared, self._asking, lambda: self.working)
        self._sending: dict[str, tuple[str, tuple[Image, ...]]] = {}
        self._stalled: str | None = None
        self._turn_began: float | None = None
        self._stopping = False

    async def run(self, *, new: bool) -> None:
        """Returns when the user has left and Temporal has all that they sent."""
        stored = await self._client.store.session(self._id)
        self._slash.header = stored.header if stored else None
        start = max(0, stored.head.seq + 1 - RECENT_EVENTS) if stored else 0
        self._screen.print(self._greeting(new=new, cut=start > 0))
        self._transcript.dropped = await dropped_since(self._client, self._id, start) if stored else set()
        if self._status.questions:
            self._typed.ask(Form(self._status.questions[0]))
        await self._history.fetch()
        await self._typed.restore()
        tasks = [asyncio.create_task(work) for work in (self._follow(start), self._typed.outbox.deliver())]
        for task in tasks:
            task.add_done_callback(lambda _: self._screen.leave())
        try:
            await self._screen.run()
            for task in tasks:
                if task.done():
                    task.result()
            await self._typed.outbox.drain()
        except UnknownSession:
            # Its drafts went with it, but someone else may have deleted it in the middle of a message.
            if self._screen.text.strip():
                self._history.outlive_session()
                self._screen.take()
            raise
        finally:
            self._typed.keep()
            self.draft.close()
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            self._screen.flush()

    @property
    def working(self) -> bool:
        return self._status.phase in ("running", "maintenance") or bool(self._sending)

    @property
    def paused(self) -> int:
        """How many of the user's messages wait for an agent that is at rest."""
        return 0 if self.working else sum(queued.source == "user" for queued in self._status.inbox)

    @property
    def answering(self) -> bool:
        return self._typed.answering

    @property
    def used(self) -> bool:
        """Whether anything was sent to the agent."""
        return self._typed.outbox.used

    @property
    def _form(self) -> Form | None:
        return self._typed.form

    @property
    def placeholder(self) -> str:
        if self._form:
            return self._form.hint
        return "Enter steers, Tab queues" if self.working else "A task, @ for a file, / for a command"

    def rows_above(self, width: int) -> list[str]:
        self._typed.drafting &= bool(self._screen.input.text)
        parts: list[RenderableType] = []
        if self._form:
            parts += self._form.parts()
            if self._typed.drafting:
                parts.append(
                    indented(Text("To answer, first send your message or clear it (Ctrl-C).", "dim"))
                )
        elif self.working and not self._stalled:
            activity = "Stopping" if self._stopping else self._streaming.activity
            parts += ["", footer.progress(self._status, activity, self._turn_began)]
        if self._stalled:
            parts += ["", warning(f"Waiting: {self._stalled}")]
        parts += footer.queue(self._status, [text for text, _ in self._sending.values()])
        if images := len(self._typed.images):
            parts.append(indented(Text(f"Images for your next message: {images}. Esc drops them.", "dim")))
        live = [] if self._form else self._streaming.rows(self._display.open.values(), width)
        return [*live, *paint(Group(*parts), width)]

    def rows_below(self, width: int) -> list[str]:
        return paint(footer.status_line(self._status), width)

    def submit(self, text: str, *, queue: bool) -> None:
        command, answering = command_in(text, self._status), self.answering and not queue
        self._typed.drafting = False
        try:
            if command and (not answering or command[0] in known_commands(self._status)):
                self._slash.run(*command, text)
            elif self._form and answering:
                self._asking.answer(self._form, text)
            else:
                self._say(text, steer=self._status.phase == "running" and not queue)
        except (PerdureError, ValueError) as error:
            self._typed.refuse(text, error)
            self._typed.drafting &= not answering

    def before_drawing(self) -> None:
        self._typed.keep()

    def stop(self) -> None:
        if self._asking.back_out():
            return
        if self.working or self._status.busy:
            self._stopping = self._status.phase == "running"
            self._slash.send(partial(self._client.cancel, self._id, keep_inbox=True))
        else:
            self._typed.images = ()

    def _greeting(self, *, new: bool, cut: bool) -> RenderableType:
        session = f"{'new ' if new else ''}session {self._id} in {self._status.cwd}"
        session = f"{session} {describe_title(self._slash.header, '')}".strip()
        lines = [
            Text.assemble(("Perdure", "bold"), plain(f"  {session}", "dim")),
            Text("/help lists the keys and commands. Ctrl-D leaves, and the agent goes on.", "dim"),
        ]
        if cut:
            lines.append(plain(f"For what came earlier: perdure log {self._id}", "dim"))
        return Group(*lines)

    async def _follow(self, start: int) -> None:
        async with aclosing(self._client.follow(self._id, start=start)) as updates:
            async for update in updates:
                await self._show(update)
                self._screen.redraw()

    async def _show(self, update: Update) -> None:
        match update:
            case Frame():
                self._streaming.add(update)
            case ev.Event():
                self._track(update)
                for item in self._display.take(update):
                    self._streaming.settle(item)
                    self._screen.print(self._transcript.entry(item))
            case Rewind(seq=seq):
                self._transcript.rewind(seq)
                self._display.rewind(seq)
                self._streaming = Streaming()
            case Stalled(reason=reason):
                self._stalled = reason
            case CaughtUp(head=head):
                self._screen.print(self._transcript.retraction())
                await self._read_status(head)

    def _track(self, event: ev.Event) -> None:
        for part in (self._typed, self._asking, self._slash):
            part.see(event)
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                for message in messages:
                    self._sending.pop(message.id, None)
            case ev.SignalRejected(message_id=str(id)) if id in self._sending:
                text, images = self._sending.pop(id)
                self._typed.images += images
                self._typed.give_back(text)
            case ev.TurnStart():
                self._turn_began = event.time / 1000
            case ev.TurnEnd():
                self._turn_began, self._stopping = None, False

    async def _read_status(self, head: Head) -> None:
        """A status from past `head` would ask its question before what led to it. Its own turn comes."""
        try:
            stored = await self._client.store.session(self._id)
        except StoreUnavailable:
            return
        if stored and stored.head == head:
            self._status = stored.status
            self._asking.put_next()

    def _say(self, text: str, *, steer: bool) -> None:
        images, self._typed.images = self._typed.images, ()
        message = Prompt(id=self._typed.id_for(text, "m-"), text=text, content=images)
        self._sending[message.id] = text, images

        async def say() -> None:
            await (self._client.steer if steer else self._client.followup)(self._id, message)
            self._typed.accepted(message.id)

        def refuse(error: Exception) -> None:
            # One that the log has shown meanwhile did arrive.
            if self._sending.pop(message.id, None):
                self._typed.images += images
                self._typed.refuse(text, error)

        self._typed.outbox.send(say, text, refuse)
