"""Attending to one task: showing its progress, taking its questions, and cancelling it on Ctrl-C."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

from ...core import events as ev
from ...core.errors import SetupError
from ...core.options import Options
from ...core.wire import Prompt
from ..agents import AgentClient
from ..display import describe_end
from ..exchange import Outcome
from ..follow import CaughtUp, Update
from . import questions
from .describe import describe_spending
from .exits import ExitCode, code_of
from .progress import Progress
from .terminal import is_interactive, note, say, say_json

CANCEL_SECONDS = 15
"""How long to wait for a cancelled turn to end. Temporal keeps the cancel, however long it takes."""


def report_end(id: str, reason: ev.EndReason) -> ExitCode:
    """Say why a turn did not complete, if it did not."""
    code = code_of(reason)
    if code == ExitCode.SETUP and reason.failure:
        raise SetupError(reason.failure.message)
    if code != ExitCode.OK:
        note(f"perdure: {describe_end(reason).removeprefix('error: ')}", color="red")
    if code == ExitCode.BUDGET:
        note(f"To go on, raise the budget: perdure run --id {id} --max-steps N (or the one reached)")
    return code


class Attendant:
    def __init__(self, client: AgentClient, id: str, *, json: bool, wait_for_approval: bool) -> None:
        self._client, self._id, self._json, self._wait_for_approval = client, id, json, wait_for_approval
        self._progress = Progress(id)
        self._message_id = ""
        self._claimed = False
        self._accepted = asyncio.Event()
        self._interrupted = False
        self._open: dict[str, ev.Question] = {}
        self._taken: dict[str, asyncio.Task[None]] = {}
        self._keyboard = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._done: asyncio.Future[Outcome | None] = asyncio.get_running_loop().create_future()

    async def run(self, message: Prompt, options: Options) -> ExitCode:
        self._message_id = message.id
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, self._interrupt)
        try:
            self._spawn(self._converse(message, options))
            outcome = await self._done
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._progress.hide()
        if outcome is None:
            note(f"Left before the turn had ended; see `perdure status {self._id}`.", color="yellow")
            return ExitCode.CANCELLED
        return await self._report(outcome)

    async def _converse(self, message: Prompt, options: Options) -> None:
        before = await self._client.store.session(self._id)
        await self._client.start(message, id=self._id, options=options)
        self._accepted.set()
        if before and before.status.questions:
            self._open = {
                question.id: question for question in (await self._client.status(self._id)).questions
            }
        if before and before.status.status == "running":
            note("The agent is in a turn, and takes this task next.", color="dim")
        self._progress.greeting = "  ".join(
            filter(None, [f"Session {self._id}", self._client.ui_url(self._id)])
        )
        outcome = await self._client.outcome(
            self._id,
            message.id,
            after=before.head if before else None,
            until_idle=True,
            on_update=self._show,
            attended=True,
        )
        self._finish(outcome)

    def _show(self, update: Update) -> None:
        if isinstance(update, ev.Event):
            if self._json:
                with self._progress.hidden():
                    say_json(update.to_json())
            self._track(update)
        self._progress.show(update)
        if isinstance(update, CaughtUp):
            for id in self._open.keys() - self._taken.keys():
                self._taken[id] = self._spawn(self._take(self._open[id]))

    def _track(self, event: ev.Event) -> None:
        match event.body:
            case ev.UserMessage(id=self._message_id):
                self._claimed = True
            case ev.PersonAsked() as question:
                self._open[question.id] = question
            case ev.PersonAnswered(id=id):
                self._open.pop(id, None)
                if task := self._taken.pop(id, None):
                    task.cancel()

    async def _take(self, question: ev.Question) -> None:
        # An offer may come before the turn has claimed the message.
        is_ours = self._claimed or question.form == ev.OFFER
        if is_interactive():
            async with self._keyboard:
                with self._progress.hidden():
                    answer = await questions.ask(self._id, question)
        elif question.kind == "approval" and is_ours and not self._wait_for_approval:
            questions.show(question)
            note("Rejected, as there is no terminal to ask. --wait-for-approval waits.", color="yellow")
            answer = ev.Answer(choice="reject")
        else:
            with self._progress.hidden():
                answer = questions.tell_how_to_answer(self._id, question)
        if answer:
            await self._client.answer(self._id, question.id, **answer.model_dump(exclude={"id"}))

    def _interrupt(self) -> None:
        if self._interrupted:
            self._finish(None)
        else:
            self._interrupted = True
            self._spawn(self._cancel())

    async def _cancel(self) -> None:
        """A task that still waits behind someone else's turn is only withdrawn."""
        self._progress.line("Cancelling. Press Ctrl-C again to leave at once.", "yellow")
        await self._accepted.wait()
        stored = await self._client.store.session(self._id)
        ahead = stored and stored.status.step and stored.status.status == "running"
        if stored and ahead and any(queued.id == self._message_id for queued in stored.status.inbox):
            await self._client.remove(self._id, self._message_id)
        else:
            await self._client.cancel(self._id)
        await asyncio.sleep(CANCEL_SECONDS)
        self._finish(None)

    async def _report(self, outcome: Outcome) -> ExitCode:
        if outcome.answer and not self._json:
            say(outcome.answer.removesuffix("\n"))
        stored = await self._client.store.session(self._id)
        if stored and (stored.status.usage.total_tokens or outcome.reason.kind == "completed"):
            note(describe_spending(stored.status), color="dim")
        code = report_end(self._id, outcome.reason)
        return ExitCode.CANCELLED if self._interrupted and code == ExitCode.OTHER else code

    def _finish(self, outcome: Outcome | None) -> None:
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
