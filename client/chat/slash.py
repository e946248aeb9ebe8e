"""Carrying out a slash command, in the chat itself or in the agent."""

import difflib
import shlex
from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import in_terminal
from rich.console import RenderableType

from ...core import events as ev
from ...core.errors import PerdureError
from ...core.wire import Status
from ..agents import AgentClient
from ..cli.describe import describe_status
from ..continuing import go_on
from ..starting import full_path
from .asking import Asking
from .commands import facts, help_page, known_commands
from .holding import hold
from .outbox import Errand
from .painting import diff, excerpt, indented, plain
from .rewinding import rewind
from .screen import Screen
from .transcript import Transcript, warning
from .transcript import typed as as_typed
from .typed import Typed

MAX_PAGE_LINES = 2000


class Slash:
    def __init__(
        self,
        client: AgentClient,
        status: Callable[[], Status],
        screen: Screen,
        typed: Typed,
        transcript: Transcript,
        asking: Asking,
        working: Callable[[], bool],
    ) -> None:
        self._client, self._id, self._status, self._working = client, status().id, status, working
        self._screen, self._typed, self._transcript, self._asking = screen, typed, transcript, asking
        self.header: ev.SessionHeader | None = None
        self._queued: dict[str, str] = {}
        """The text of each waiting message that is nothing but text, by its id."""

    def see(self, event: ev.Event) -> None:
        match event.body:
            case ev.InboxSpliced(inserted=messages):
                for message in messages:
                    if all(block.type == "text" and not block.blob for block in message.content):
                        self._queued[message.id] = message.text
                    else:
                        self._queued.pop(message.id, None)  # An edit may have made it large.
            case ev.UserMessage(id=id):
                self._queued.pop(id, None)

    def run(self, name: str, args: str, text: str) -> None:
        known = known_commands(self._status())
        match name:
            case "exit" | "quit":
                self._screen.leave()
            case "help":
                self._page(text, help_page(self._status()))
            case "status":
                labelled = [
                    fact for fact in describe_status(self._status(), self.header) if fact[0] != "Answer"
                ]
                self._page(text, facts([*labelled, ("Temporal", self._client.ui_url(self._id))]))
            case "output":
                lines = excerpt(self._transcript.last_output or "No tool has run.", MAX_PAGE_LINES)
                self._page(text, indented(plain("\n".join(lines))))
            case "unqueue":
                self.send(self._unqueue)
            case "resend":
                self.send(partial(self._client.resend, self._id), text)
            case "relocate" if args and not self._status().workspace:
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
            case _ if any(command.name == name for command in self._status().commands):
                self._send_command(
                    partial(self._run_command, self._typed.id_for(text, "c-"), name, args, text), text
                )
            case "continue" | "retry":
                self.send(partial(go_on, self._client, self._id), text)
            case "draft":
                self.send(self._restore)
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
        self._screen.print(as_typed(command))
        self._screen.print(page)

    async def _diff(self, command: str, paths: list[str]) -> None:
        patch = (await self._client.diff(self._id, paths=paths)).decode(errors="replace")
        nothing = f"The agent has changed no file{' there' if paths else ''}."
        self._page(command, indented(diff(excerpt(patch or nothing, MAX_PAGE_LINES))))

    async def _rewind(self, args: str, *, undoes: bool) -> None:
        if self._working() or self._typed.form:
            raise PerdureError("Only an agent at rest can be rewound. Esc stops it.")
        if rewound := await rewind(self._client, self._id, args, self._asking.choose, undoes=undoes):
            if rewound.undone:
                summary = rewound.undone.summary()
                self._screen.print(indented(plain(summary)) if rewound.complete else warning(summary))
            self._typed.images += tuple(block for block in rewound.message.content if block.type == "image")
            self._typed.give_back(rewound.message.text)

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

    def send(self, errand: Errand, text: str = "") -> None:
        self._typed.outbox.send(errand, text, partial(self._typed.refuse, text))

    def _send_command(self, errand: Errand, text: str) -> None:
        self._typed.outbox.send(errand, text, partial(self._typed.refuse, text), slow=True)
