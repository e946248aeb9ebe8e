"""Attending to one task: showing its progress, taking its questions, and cancelling it on Ctrl-C.

What only shows things is imported late, while the worker opens the session.
"""

from ...core import events as ev
from ...core.errors import SetupError
from ...core.options import Options
from ...core.wire import Prompt
from ..exchange import Outcome
from ..follow import Update
from .attending import Attending
from .exits import ExitCode, code_of
from .terminal import note, say


def report_end(id: str, reason: ev.EndReason) -> ExitCode:
    """Say why a turn did not complete, if it did not."""
    from ..display import describe_end

    code = code_of(reason)
    if code == ExitCode.SETUP and reason.failure:
        raise SetupError(reason.failure.message)
    if code != ExitCode.OK:
        note(f"perdure: {describe_end(reason).removeprefix('error: ')}", color="red")
    if code == ExitCode.BUDGET:
        note(f"To go on, raise the budget: perdure run --id {id} --max-steps N (or the one reached)")
    return code


class Attendant(Attending[Outcome]):
    _message_id = ""

    async def run(self, message: Prompt, options: Options) -> ExitCode:
        self._message_id = message.id
        if (outcome := await self._attend(self._converse(message, options))) is None:
            note(f"Left before the turn had ended; see `perdure status {self._id}`.", color="yellow")
            return ExitCode.CANCELLED
        return await self._report(outcome)

    async def _converse(self, message: Prompt, options: Options) -> None:
        before = await self._client.store.session(self._id)
        await self._client.start(message, id=self._id, options=options)
        self._accepted.set()
        if before and before.status.questions:
            waiting = (await self._client.status(self._id)).questions
            self._open = {(self._id, question.id): question for question in waiting}
        if before and before.status.status == "running":
            note("The agent is in a turn, and takes this task next.", color="dim")
        self._greet()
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
        if isinstance(update, ev.Event) and isinstance(update.body, ev.UserMessage):
            self._claimed |= update.body.id == self._message_id
        super()._show(update)

    async def _withdraw(self) -> None:
        """A task that still waits behind someone else's turn is only withdrawn."""
        stored = await self._client.store.session(self._id)
        ahead = stored and stored.status.step and stored.status.status == "running"
        if stored and ahead and any(queued.id == self._message_id for queued in stored.status.inbox):
            await self._client.remove(self._id, self._message_id)
        else:
            await self._client.cancel(self._id)

    async def _report(self, outcome: Outcome) -> ExitCode:
        from .describe import describe_spending

        if outcome.answer and not self._json:
            say(outcome.answer.removesuffix("\n"))
        stored = await self._client.store.session(self._id)
        if stored and (stored.status.usage.total_tokens or outcome.reason.kind == "completed"):
            note(describe_spending(stored.status), color="dim")
        code = report_end(self._id, outcome.reason)
        return ExitCode.CANCELLED if self._interrupted and code == ExitCode.OTHER else code
