"""One open chat: the log and the live channel go to the screen, and what is typed goes to the agent."""

import asyncio
import difflib
import shlex
from contextlib import aclosing
from functools import partial

from prompt_toolkit.application import in_terminal
from rich.console import Group, RenderableType
from rich.text import Text

from ...core import events as ev
from ...core.errors import PerdureError, StoreUnavailable, UnknownSession
from ...core.records import explain
from ...core.segments import Head
from ...core.stream import Frame
from ...core.wire import Prompt, Status
from ...store.base import Rewind
from ..agents import AgentClient
from ..cli.describe import describe_status, describe_title
from ..continuing import go_on
from ..display import Display
from ..follow import CaughtUp, Stalled, Update
from ..starting import full_path
from . import footer
from .commands import command_in, facts, help_page, known_commands
from .completion import ChatCompleter
from .draft import ChatDraft
from .form import Form
from .holding import hold
from .outbox import Errand
from .painting import diff, excerpt, indented, paint, plain
from .rewinding import dropped_since, rewind
from .screen import Screen
from .streaming import Streaming
from .transcript import Transcript, failure, typed, warning
from .typed import Typed

RECENT_EVENTS = 300
MAX_PAGE_LINES = 2000


class Conversation:
    def __init__(self, client: AgentClient, status: Status, *, nameless: bool) -> None:
        """`nameless` says that the session was made for this chat, and that its id was not chosen."""
        self._client, self._id, self._status = client, status.id, status
        self._screen = Screen(self, ChatCompleter(lambda: self._status, client.store))
        self._display, self._transcript, self._streaming = Display(), Transcript(), Streaming()
        self._queued: dict[str, str] = {}
        """The text of each waiting message that is nothing but text, by its id."""
        self.draft = ChatDraft(client, status.id)
        folder = f"{status.workspace or ''}:{status.cwd}" if nameless else None
        self._typed = Typed(self._screen, self.draft, folder)
        self._sending: dict[str, str] = {}
        self._choice: asyncio.Future[str | None] | None = None
        """Takes the answer, while the form is the chat's own and not the agent's."""
        self._header: ev.SessionHeader | None = None
        self._answered: set[str] = set()
        self._put: str | None = None
        """The last question that was printed."""
        self._stalled: str | None = None
        self._turn_began: float | None = None
        self._stopping = False

    async def run(self, *, new: bool) -> None:
        """Returns when the user has left and Temporal has all that they sent."""
        stored = await self._client.store.session(self._id)
        self._header = stored.header if stored else None
        start = max(0, stored.head.seq + 1 - RECENT_EVENTS) if stored else 0
        self._screen.print(self._greeting(new=new, cut=start > 0))
        self._transcript.dropped = await dropped_since(self._client, self._id, start) if stored else set()
        if self._status.questions:
            self._typed.ask(Form(self._status.questions[0]))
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
        parts += footer.queue(self._status, list(self._sending.values()))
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
                self._command(*command, text)
            elif self._form and answering:
                self._answer(self._form, text)
            else:
                self._say(text, steer=self._status.phase == "running" and not queue)
        except (PerdureError, ValueError) as error:
            self._refuse(text, error)
            self._typed.drafting &= not answering

    def before_drawing(self) -> None:
        self._typed.keep()

    def stop(self) -> None:
        if self._choice:
            self._settle_choice(None)
        elif self.working or self._status.busy:
            self._stopping = self._status.phase == "running"
            self._send(partial(self._client.cancel, self._id, keep_inbox=True))
        else:
            self._typed.images = ()

    def _greeting(self, *, new: bool, cut: bool) -> RenderableType:
        session = f"{'new ' if new else ''}session {self._id} in {self._status.cwd}"
        session = f"{session} {describe_title(self._header, '')}".strip()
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
        self._typed.see(event)
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                for message in messages:
                    self._sending.pop(message.id, None)
                    if all(block.type == "text" and not block.blob for block in message.content):
                        self._queued[message.id] = message.text
            case ev.UserMessage(id=id):
                self._queued.pop(id, None)
            case ev.SignalRejected(message_id=str(id)) if id in self._sending:
                self._typed.give_back(self._sending.pop(id))
            case ev.TurnStart():
                self._turn_began = event.time / 1000
            case ev.TurnEnd():
                self._turn_began, self._stopping = None, False
            case ev.PersonAnswered(id=id):
                self._answered.discard(id)

    async def _read_status(self, head: Head) -> None:
        """A status from past `head` would ask its question before what led to it. Its own turn comes."""
        try:
            stored = await self._client.store.session(self._id)
        except StoreUnavailable:
            return
        if stored and stored.head == head:
            self._status = stored.status
            self._next_question()

    def _next_question(self) -> None:
        waiting = [one for one in self._status.questions if one.id not in self._answered]
        if self._choice:
            return
        if not (self._form and self._form.question in waiting):
            self._typed.ask(Form(waiting[0]) if waiting else None)
        if self._form and self._form.question.id != self._put:
            self._screen.print(self._transcript.question(self._form.question))
        self._put = self._form.question.id if self._form else None

    def _say(self, text: str, *, steer: bool) -> None:
        images, self._typed.images = self._typed.images, ()
        message = Prompt(id=self._typed.id_for(text, "m-"), text=text, content=images)
        self._sending[message.id] = text

        async def say() -> None:
            await (self._client.steer if steer else self._client.followup)(self._id, message)
            self._typed.accepted(message.id)

        def refuse(error: Exception) -> None:
            # One that the log has shown meanwhile did arrive.
            if self._sending.pop(message.id, None):
                self._typed.images += images
                self._refuse(text, error)

        self._typed.outbox.send(say, text, refuse)

    def _answer(self, form: Form, reply: str) -> None:
        secret = form.wants_secret
        if (answer := form.take(reply)) is None:
            return
        if self._choice:
            self._settle_choice(answer.choice)
            return
        id, written = form.question.id, "\n".join(filter(None, [form.written, "" if secret else reply]))

        def ask_again(error: Exception) -> None:
            self._screen.print(failure(explain(error)))
            self._answered.discard(id)
            if self._choice or form.question not in self._status.questions:
                self._typed.give_back(written)
                return
            self._typed.ask(Form(form.question, form.replies))
            self._screen.give_back("" if secret else reply)
            self._next_question()

        self._answered.add(id)
        parts = {"choice": answer.choice, "text": answer.text, "values": answer.values}
        self._typed.outbox.send(partial(self._client.answer, self._id, id, **parts), written, ask_again)
        self._next_question()

    def _command(self, name: str, args: str, text: str) -> None:
        known = known_commands(self._status)
        match name:
            case "exit" | "quit":
                self._screen.leave()
            case "help":
                self._page(text, help_page(self._status))
            case "status":
                labelled = [
                    fact for fact in describe_status(self._status, self._header) if fact[0] != "Answer"
                ]
                self._page(text, facts([*labelled, ("Temporal", self._client.ui_url(self._id))]))
            case "output":
                lines = excerpt(self._transcript.last_output or "No tool has run.", MAX_PAGE_LINES)
                self._page(text, indented(plain("\n".join(lines))))
            case "unqueue":
                self._send(self._unqueue)
            case "resend":
                self._send(partial(self._client.resend, self._id), text)
            case "relocate" if args and not self._status.workspace:
                self._send_command(
                    partial(self._run_command, self._typed.id_for(text, "c-"), name, full_path(args), text),
                    text,
                )
            case "diff" if name in known:
                self._send_command(partial(self._diff, text, shlex.split(args)), text)
            case "rewind" if name in known:
                self._send_command(partial(self._rewind, args, undoes="undo" in known), text)
            case "terminals" if name in known and args.casefold().split()[:1] == ["take"]:
                self._send_command(partial(self._take_terminal, text, args[len("take") :].strip()), text)
            case _ if any(command.name == name for command in self._status.commands):
                self._send_command(
                    partial(self._run_command, self._typed.id_for(text, "c-"), name, args, text), text
                )
            case "continue" | "retry":
                self._send(partial(go_on, self._client, self._id), text)
            case "draft":
                self._send(self._restore)
            case _:
                close = difflib.get_close_matches(name, known, n=1)
                advice = f"Did you mean /{close[0]}?" if close else "/help lists the commands."
                raise PerdureError(f"There is no /{name}. {advice} To send it as text, put a space first.")

    async def _run_command(self, id: str, name: str, args: str, text: str) -> None:
        done = await self._client.command(self._id, name, args, command_id=id)
        self._typed.accepted(id)
        if done.kind == "error":
            self._typed.give_back(text)

    async def _restore(self) -> None:
        if not await self._typed.restore():
            raise PerdureError("No ended chat has left anything unsent here.")

    def _page(self, command: str, page: RenderableType) -> None:
        self._screen.print(typed(command))
        self._screen.print(page)

    async def _diff(self, command: str, paths: list[str]) -> None:
        patch = (await self._client.diff(self._id, paths=paths)).decode(errors="replace")
        nothing = f"The agent has changed no file{' there' if paths else ''}."
        self._page(command, indented(diff(excerpt(patch or nothing, MAX_PAGE_LINES))))

    async def _rewind(self, args: str, *, undoes: bool) -> None:
        if self.working or self._form:
            raise PerdureError("Only an agent at rest can be rewound. Esc stops it.")
        if rewound := await rewind(self._client, self._id, args, self._choose, undoes=undoes):
            if rewound.undone:
                summary = rewound.undone.summary()
                self._screen.print(indented(plain(summary)) if rewound.complete else warning(summary))
            self._typed.images += tuple(block for block in rewound.message.content if block.type == "image")
            self._typed.give_back(rewound.message.text)

    async def _choose(self, question: ev.Question) -> str | None:
        self._choice = choice = asyncio.get_running_loop().create_future()
        self._typed.ask(Form(question))
        self._screen.print(self._transcript.question(question))
        return await choice

    def _settle_choice(self, choice: str | None) -> None:
        if self._choice:
            self._choice.set_result(choice)
        self._choice = None
        self._typed.ask(None)
        self._next_question()

    async def _take_terminal(self, command: str, terminal: str) -> None:
        async with in_terminal():
            ending = await hold(self._client, self._id, terminal or None)
        self._page(command, indented(plain(ending)))

    async def _unqueue(self) -> None:
        queued = [one for one in (await self._client.status(self._id)).inbox if one.source == "user"]
        if not queued:
            raise PerdureError("No message is queued.")
        # The status has only the start of a message.
        text = self._queued.get(queued[-1].id)
        if text is None:
            raise PerdureError(
                "That message cannot be edited here: it is too old, too large or has an image."
            )
        await self._client.remove(self._id, queued[-1].id)
        self._typed.give_back(text)

    def _send(self, errand: Errand, text: str = "") -> None:
        self._typed.outbox.send(errand, text, partial(self._refuse, text))

    def _send_command(self, errand: Errand, text: str) -> None:
        self._typed.outbox.send(errand, text, partial(self._refuse, text), slow=True)

    def _refuse(self, text: str, error: Exception) -> None:
        self._screen.print(failure(explain(error)))
        self._typed.give_back(text)
