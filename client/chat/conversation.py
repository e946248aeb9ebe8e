"""One open chat: the log and the live channel go to the screen, and what is typed goes to the agent."""

import asyncio
import difflib
import shlex
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from functools import partial

from prompt_toolkit.application import in_terminal
from rich.console import Group, RenderableType
from rich.text import Text

from ...core import events as ev
from ...core.errors import PerdureError, StoreUnavailable
from ...core.records import explain
from ...core.segments import Head
from ...core.stream import Frame
from ...core.wire import Prompt, Status
from ...store.base import Rewind
from ..agents import AgentClient
from ..cli.describe import describe_status, describe_title
from ..cli.terminal import note
from ..content import new_id
from ..display import Display
from ..follow import CaughtUp, Stalled, Update
from ..starting import full_path
from . import footer
from .commands import COMMAND, facts, help_page, known_commands
from .completion import ChatCompleter
from .form import Form
from .holding import hold
from .painting import diff, excerpt, indented, paint, plain
from .rewinding import rewind
from .screen import Screen
from .streaming import Streaming
from .transcript import Transcript, failure, typed, warning

RECENT_EVENTS = 300
MAX_PAGE_LINES = 2000
_COMMAND_SECONDS = 2
"""How long what was typed after a command waits for it. A slow one, such as `/compact`, goes on beside."""

Errand = Callable[[], Awaitable[object]]


class Conversation:
    def __init__(self, client: AgentClient, status: Status) -> None:
        self._client, self._id, self._status = client, status.id, status
        self._screen = Screen(self, ChatCompleter(lambda: self._status))
        self._display, self._transcript, self._streaming = Display(), Transcript(), Streaming()
        self._queued: dict[str, str] = {}
        """The text of each waiting message that is nothing but text, by its id."""
        self._outbox: asyncio.Queue[Errand] = asyncio.Queue()
        self._commands: set[asyncio.Task[None]] = set()
        self._sending: dict[str, str] = {}
        self._form: Form | None = None
        self._choice: asyncio.Future[str | None] | None = None
        """Takes the answer, while the form is the chat's own and not the agent's."""
        self._header: ev.SessionHeader | None = None
        self._answered: set[str] = set()
        self._drafting = False
        """The input holds a message that was begun before the question came, and so is no answer to it."""
        self._stalled: str | None = None
        self._turn_began: float | None = None
        self._stopping = False
        self.used = False
        """Whether anything was sent to the agent."""

    async def run(self, *, new: bool) -> None:
        """Returns when the user has left and Temporal has all that they sent."""
        stored = await self._client.store.session(self._id)
        self._header = stored.header if stored else None
        start = max(0, stored.head.seq + 1 - RECENT_EVENTS) if stored else 0
        self._screen.print(self._greeting(new=new, cut=start > 0))
        tasks = [asyncio.create_task(work) for work in (self._follow(start), self._deliver())]
        for task in tasks:
            task.add_done_callback(lambda _: self._screen.leave())
        try:
            await self._screen.run()
            for task in tasks:
                if task.done():
                    task.result()
            await self._finish_sending()
        finally:
            for task in (*tasks, *self._commands):
                task.cancel()
            await asyncio.gather(*tasks, *self._commands, return_exceptions=True)
            self._screen.flush()

    @property
    def working(self) -> bool:
        return self._status.phase in ("running", "maintenance") or bool(self._sending)

    @property
    def answering(self) -> bool:
        return self._form is not None and not self._drafting

    @property
    def placeholder(self) -> str:
        if self._form:
            return self._form.hint
        return "Enter steers, Tab queues" if self.working else "A task, @ for a file, / for a command"

    def rows_above(self, width: int) -> list[str]:
        self._drafting &= bool(self._screen.input.text)
        parts: list[RenderableType] = []
        if self._form:
            parts += self._form.parts()
            if self._drafting:
                parts.append(
                    indented(Text("To answer, first send your message or clear it (Ctrl-C).", "dim"))
                )
        elif self.working and not self._stalled:
            activity = "Stopping" if self._stopping else self._streaming.activity
            parts += ["", footer.progress(self._status, activity, self._turn_began)]
        if self._stalled:
            parts += ["", warning(f"Waiting: {self._stalled}")]
        parts += footer.queue(self._status, list(self._sending.values()))
        live = [] if self._form else self._streaming.rows(self._display.open.values(), width)
        return [*live, *paint(Group(*parts), width)]

    def rows_below(self, width: int) -> list[str]:
        return paint(footer.status_line(self._status), width)

    def submit(self, text: str, *, queue: bool) -> None:
        command, answering = COMMAND.fullmatch(text.rstrip()), self.answering and not queue
        self._drafting = False
        try:
            if command and (not answering or command[1].lower() in known_commands(self._status)):
                self._command(command[1].lower(), command[2] or "", text)
            elif self._form and answering:
                self._answer(self._form, text)
            else:
                self._say(text, steer=self._status.phase == "running" and not queue)
        except (PerdureError, ValueError) as error:
            self._refuse(error, text)

    def stop(self) -> None:
        if self._choice:
            self._settle_choice(None)
        elif self.working or self._status.busy:
            self._stopping = self._status.phase == "running"
            self._send(partial(self._client.cancel, self._id, keep_inbox=True))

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
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                for message in messages:
                    self._sending.pop(message.id, None)
                    if all(block.type == "text" and not block.blob for block in message.content):
                        self._queued[message.id] = message.text
            case ev.UserMessage(id=id):
                self._queued.pop(id, None)
            case ev.SignalRejected(message_id=str(id)) if id in self._sending:
                self._screen.give_back(self._sending.pop(id))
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
        if self._choice or (self._form and self._form.question in waiting):
            return
        self._form = Form(waiting[0]) if waiting else None
        if waiting:
            self._drafting = bool(self._screen.input.text)
            self._screen.print(self._transcript.question(waiting[0]))

    def _say(self, text: str, *, steer: bool) -> None:
        message = Prompt(id=new_id("m-"), text=text)
        self._sending[message.id] = text
        verb = self._client.steer if steer else self._client.followup
        self._send(partial(verb, self._id, message), text, lambda: self._sending.pop(message.id, None))

    def _answer(self, form: Form, reply: str) -> None:
        if (answer := form.take(reply)) is None:
            return
        if self._choice:
            self._settle_choice(answer.choice)
            return
        id = form.question.id

        def ask_again() -> None:
            self._answered.discard(id)
            self._next_question()

        self._answered.add(id)
        parts = {"choice": answer.choice, "text": answer.text, "values": answer.values}
        self._send(partial(self._client.answer, self._id, id, **parts), undo=ask_again)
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
                self._send_command(partial(self._client.command, self._id, name, full_path(args)), text)
            case "diff" if name in known:
                self._send_command(partial(self._diff, text, shlex.split(args)), text)
            case "rewind" if name in known:
                self._send_command(partial(self._rewind, args, undoes="undo" in known), text)
            case "terminals" if name in known and args.casefold().split()[:1] == ["take"]:
                self._send_command(partial(self._take_terminal, text, args[len("take") :].strip()), text)
            case _ if name in known:
                self._send_command(partial(self._client.command, self._id, name, args), text)
            case _:
                close = difflib.get_close_matches(name, known, n=1)
                advice = f"Did you mean /{close[0]}?" if close else "/help lists the commands."
                raise PerdureError(f"There is no /{name}. {advice} To send it as text, put a space first.")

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
            if any(block.type == "image" for block in rewound.message.content):
                self._screen.print(warning("The message's images are not in the input."))
            self._screen.give_back(rewound.message.text)

    async def _choose(self, question: ev.Question) -> str | None:
        self._choice = choice = asyncio.get_running_loop().create_future()
        self._form, self._drafting = Form(question), bool(self._screen.input.text)
        self._screen.print(self._transcript.question(question))
        return await choice

    def _settle_choice(self, choice: str | None) -> None:
        if self._choice:
            self._choice.set_result(choice)
        self._choice = self._form = None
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
        self._screen.give_back(text)

    def _send(self, errand: Errand, text: str = "", undo: Callable[[], object] | None = None) -> None:
        self.used = True
        self._outbox.put_nowait(partial(self._attempt, errand, text, undo))

    def _send_command(self, errand: Errand, text: str) -> None:
        async def begin() -> None:
            task = asyncio.create_task(self._attempt(errand, text, None))
            self._commands.add(task)
            task.add_done_callback(self._commands.discard)
            await asyncio.wait([task], timeout=_COMMAND_SECONDS)

        self._send(begin)

    async def _deliver(self) -> None:
        """One at a time, so that the agent gets things in the order they were typed."""
        while True:
            errand = await self._outbox.get()
            await errand()
            self._outbox.task_done()

    async def _attempt(self, errand: Errand, text: str, undo: Callable[[], object] | None) -> None:
        try:
            await errand()
        except (PerdureError, ValueError, OSError) as error:
            if undo:
                undo()
            self._refuse(error, text)

    def _refuse(self, error: Exception, text: str) -> None:
        self._screen.print(failure(explain(error)))
        self._screen.give_back(text)

    async def _finish_sending(self) -> None:
        sent = asyncio.create_task(self._outbox.join())
        await asyncio.wait([sent], timeout=_COMMAND_SECONDS + 1)
        if not sent.done():
            note("Still sending. Ctrl-C gives up; what you typed is in the history.", color="yellow")
        await sent
