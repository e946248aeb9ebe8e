"""What a command needs to attend to work in the foreground: tasks, questions, and Ctrl-C."""

import asyncio
import signal
from abc import ABC, abstractmethod
from collections.abc import Coroutine
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from ...core import events as ev
from ..agents import AgentClient
from ..descriptions import load_records
from ..follow import CaughtUp, Update
from . import questions
from .terminal import is_interactive, note, say_json

if TYPE_CHECKING:
    from .progress import Progress

T = TypeVar("T")

CANCEL_SECONDS = 15
"""How long to wait for cancelled work to end. Temporal keeps the cancel, however long it takes."""


class Attending(ABC, Generic[T]):
    def __init__(self, client: AgentClient, id: str, *, json: bool, wait_for_approval: bool) -> None:
        self._client, self._id, self._json, self._wait_for_approval = client, id, json, wait_for_approval
        self._claimed = False
        """The work at hand is this command's own, so it may reject what nobody is there to approve."""
        self._accepted = asyncio.Event()
        self._interrupted = False
        self._open: dict[tuple[str, str], ev.Question] = {}
        """By session and id."""
        self._taken: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._keyboard = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._done: asyncio.Future[T | None] = asyncio.get_running_loop().create_future()

    @cached_property
    def _progress(self) -> "Progress":
        from .progress import Progress

        return Progress(self._id)

    @abstractmethod
    async def _withdraw(self) -> None:
        """Stop the work, which Temporal has accepted."""

    async def _attend(self, work: Coroutine[Any, Any, None]) -> T | None:
        """What is given to `_finish`. None if the user left first."""
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._interrupt)
        try:
            self._spawn(work)
            return await self._done
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._progress.hide()

    def _greet(self) -> None:
        load_records()  # While the worker opens the session, and before its events are read.
        self._progress.greeting = "  ".join(
            filter(None, [f"Session {self._id}", self._client.ui_url(self._id)])
        )

    def _show(self, update: Update) -> None:
        if isinstance(update, ev.Event) and self._json:
            with self._progress.hidden():
                say_json(update.to_json())
        self._progress.show(update)
        self._track(self._id, update)

    def _track(self, session: str, update: Update) -> None:
        match update:
            case ev.Event(body=ev.PersonAsked() as question):
                self._open[session, question.id] = question
            case ev.Event(body=ev.PersonAnswered(id=id)):
                self._open.pop((session, id), None)
                if task := self._taken.pop((session, id), None):
                    task.cancel()
            case CaughtUp():
                for key, question in self._open.items():
                    if key[0] == session and key not in self._taken:
                        self._taken[key] = self._spawn(self._take(session, question))

    async def _take(self, session: str, question: ev.Question) -> None:
        # An offer may come before the turn has claimed the message.
        is_ours = self._claimed or question.form == ev.OFFER
        if is_interactive():
            async with self._keyboard:
                with self._progress.hidden():
                    self._introduce(session)
                    answer = await questions.ask(session, question)
        elif question.kind == "approval" and is_ours and not self._wait_for_approval:
            self._introduce(session)
            questions.show(question)
            note("Rejected, as there is no terminal to ask. --wait-for-approval waits.", color="yellow")
            answer = ev.Answer(choice="reject")
        else:
            with self._progress.hidden():
                self._introduce(session)
                answer = questions.tell_how_to_answer(session, question)
        if answer:
            await self._client.answer(session, question.id, **answer.model_dump(exclude={"id"}))

    def _introduce(self, session: str) -> None:
        if session != self._id:
            note(f"{session} asks:", color="magenta")

    def _interrupt(self) -> None:
        if self._interrupted:
            self._finish(None)
        else:
            self._interrupted = True
            self._spawn(self._cancel())

    async def _cancel(self) -> None:
        self._progress.line("Cancelling. Press Ctrl-C again to leave at once.", "yellow")
        await self._accepted.wait()
        await self._withdraw()
        await asyncio.sleep(CANCEL_SECONDS)
        self._finish(None)

    def _finish(self, outcome: T | None) -> None:
        if not self._done.done():
            self._done.set_result(outcome)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """The first task that fails ends the command with its error."""

        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()) and not self._done.done():
                self._done.set_exception(error)

        task = asyncio.create_task(work)
        task.add_done_callback(ended)
        self._tasks.add(task)
        return task
