"""A job's end in its agent's session: it takes orders, shows the stage, and says when the agent rests."""

from contextlib import suppress
from typing import Annotated, NoReturn

from pydantic import Field, JsonValue
from temporalio import workflow
from temporalio.exceptions import FailureError

from ....plugin import (
    GUIDANCE_ORDER,
    PerdureError,
    Plugin,
    Question,
    ToolError,
    command,
    hook,
    hooks,
    is_working,
    section,
    signal,
    tool,
)
from ....plugin import events as ev
from ...worktree.records import WorktreeRemoved
from ..records import (
    MAX_POST_CHARS,
    Config,
    JobChanged,
    JobStatus,
    Ordered,
    OrderTaken,
    Replied,
    Rested,
    ShipState,
    Staged,
)


class Ship(Plugin):
    config: Config
    state: ShipState

    def start(self) -> None:
        if self.agent.id == self.config.session:
            self.agent.spawn(self._report_rests())

    def report(self) -> JsonValue:
        return self.state.status and self.state.status.replace(question=None, cost=None).to_data()

    def describe(self) -> str | None:
        return self.state.status and f"{self.config.job}\n{self.state.status.line}"

    @section(GUIDANCE_ORDER)
    def guidance(self) -> str | None:
        return self.entry.prompts["job"] if self._running else None

    @tool
    def reply(
        self, comment: str, text: Annotated[str, Field(pattern=r"\S", max_length=MAX_POST_CHARS)]
    ) -> str:
        """Answer a reviewer's comment, by its id. The reply is posted once your changes are pushed."""
        if comment not in self.state.asked:
            raise ToolError(f"the comments to answer are: {', '.join(self.state.asked) or 'none'}")
        self.agent.log.emit(Replied(comment=comment, text=text))
        return "Noted."

    @command("ship")
    async def ship(self, args: str) -> str:
        """/ship: the job's stage, and a look at the forge now. /ship stop: end the job, and keep its work."""
        if args.casefold() not in ("", "stop"):
            raise PerdureError("the forms are /ship and /ship stop")
        if (status := self._running) is None:
            raise PerdureError("this session has no running job")
        job = workflow.get_external_workflow_handle(self.config.job)
        await (job.cancel() if args else job.signal("wake"))
        return "The job is ending." if args else "\n".join(filter(None, [status.line, status.pull_url]))

    @signal("ship_order", Ordered)
    def take_order(self, order: Ordered) -> None:
        self.agent.followup(self.message(order.text, id=order.id))  # A repeat ends here.
        self.agent.log.emit(OrderTaken(id=order.id, comments=order.comments))

    @signal("ship_stage", Staged)
    def show_stage(self, staged: Staged) -> None:
        log, before, status = self.agent.log, self.state.status, staged.status
        if status == before:
            return
        asked = before and before.question
        if asked and asked != status.question and asked.id in self.agent.state.questions:
            log.emit(ev.PersonAnswered(id=asked.id))
        if before is None:
            log.emit(ev.SessionTitled(title=status.title))
        if staged.moved_to:
            log.emit(WorktreeRemoved())
            log.emit(ev.SessionMoved(cwd=staged.moved_to))
        log.emit(JobChanged(status=status))

    @hook(hooks.EVENT)
    def pass_on_answer(self, event: ev.Event) -> None:
        if (
            isinstance(body := event.body, ev.PersonAnswered)
            and body.answer
            and body.answer == self.state.answer
        ):
            self.agent.spawn(self._wake_job(), hold=True)

    @property
    def _running(self) -> JobStatus | None:
        return self.state.status if self.state.status and not self.state.status.ended else None

    @property
    def _unasked(self) -> Question | None:
        """A step or a resume withdraws every question, so the job's is put again at each rest."""
        question = self._running and self._running.question
        return (
            question
            if question and not self.state.answer and question.id not in self.agent.state.questions
            else None
        )

    async def _report_rests(self) -> NoReturn:
        agent = self.agent

        def due() -> bool:
            wanted = not self.state.resting or self._unasked is not None
            return wanted and not agent.closing and not is_working(agent)

        while True:
            await workflow.wait_condition(due)
            if due() and not self.state.resting:
                agent.log.emit(Rested())
                agent.spawn(self._wake_job(), hold=True)
            elif due() and (question := self._unasked):
                agent.log.emit(ev.PersonAsked(**dict(question)))

    async def _wake_job(self) -> None:
        """The job reads the log, and looks in the end even if this is lost."""
        await self.agent.log.flush()
        if self._running:
            with suppress(FailureError):
                await workflow.get_external_workflow_handle(self.config.job).signal("wake")
