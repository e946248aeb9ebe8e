"""The `AgentShipQueue` workflow: it starts a job for each labelled issue, until it is cancelled."""

from collections.abc import Sequence
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError

from ....plugin import (
    ActivityFailed,
    as_object,
    explain,
    one_line,
    pack,
    perform,
    read_argument,
    read_input,
    warn,
)
from .. import job, queue
from ..forge import Repo
from ..queue import MAX_FAILURES_SHOWN, QUEUE_TYPE, STARTING, Queued, QueueInput, QueueStatus, Taken
from ..records import JobStatus, session_of_issue
from .pacing import RATE_LIMIT_SECONDS, Alarm, is_crowded, longer


@workflow.defn(name=QUEUE_TYPE, sandboxed=False)
class QueueWorkflow:
    def __init__(self) -> None:
        self._status = QueueStatus(id=workflow.info().workflow_id)
        self._changes: list[dict[str, Any]] = []
        self._failed: tuple[int, ...] = ()
        self._alarm, self._pause = Alarm(), 0.0

    @workflow.run
    async def run(self, *arguments: Any) -> NoReturn:
        """Takes a `QueueInput`."""
        if workflow.info().continued_run_id:
            last = read_input(Queued, arguments)
            self._input, self._status, self._failed = last.input, last.status, last.failed
            self._pause = last.pause
        else:
            self._input = read_input(QueueInput, arguments)
        while True:
            self._configure()
            if is_crowded(self._input):
                memory = Queued(
                    input=self._input, status=self._status, failed=self._failed, pause=self._pause
                )
                workflow.continue_as_new(pack(memory))
            hold = 0
            try:
                self._set(waiting=await self._look())
            except ActivityFailed as error:
                if self._status.repo is None and error.code not in job.PASSING:
                    raise ApplicationError(str(error), type=error.code, non_retryable=True) from None
                self._set(waiting=one_line(str(error), 500))
                hold = RATE_LIMIT_SECONDS * (error.code == job.RATE_LIMITED)
            workflow.set_current_details(f"    {len(self._status.jobs)} open. {self._status.waiting}")
            self._pause = longer(self._pause, self._input)
            await self._alarm.pause(self._pause, hold=hold)

    @workflow.query(description="Its open jobs, what it has spent, and what it waits for.")
    def status(self) -> RawValue:
        return pack(self._status)

    @workflow.signal(dynamic=True, description="wake, or configure with fields of its input.")
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Any signal makes the queue look, except a job's news that frees no place."""
        try:
            if name == "configure":
                self._changes.append(as_object(read_argument(arguments)))
            elif name == "job" and not self._hear(JobStatus.model_validate(read_argument(arguments))).ended:
                return
        except ValueError as error:
            self._ignore(error)
        self._alarm.woken, self._pause = True, 0

    def _hear(self, news: JobStatus) -> JobStatus:
        jobs = (each.as_in(news) if each.session == news.session else each for each in self._status.jobs)
        self._set(jobs=tuple(jobs))
        return news

    def _ignore(self, error: ValueError) -> None:
        warn("a queue ignored a signal", queue=self._status.id, problem=one_line(explain(error), 300))

    def _configure(self) -> None:
        """Jobs that are open keep their terms. Issues that could not begin get another try."""
        while self._changes:
            fixed = {"label": self._input.label, "cwd": self._input.cwd}
            try:
                self._input = QueueInput.model_validate(self._input.to_data() | self._changes.pop(0) | fixed)
            except ValueError as error:
                self._ignore(error)
            else:
                self._failed = ()
                self._set(failures=(), waiting=STARTING)
        self._set(label=self._input.label, at_once=self._input.at_once, max_cost=self._input.max_cost)

    async def _look(self) -> str:
        """Returns what it waits for."""
        repo = self._status.repo or await perform(queue.LOCATE, queue.Clone(cwd=self._input.cwd or "."))
        self._set(repo=repo)
        if self._status.jobs:
            await self._follow()
        if obstacle := self._obstacle():
            return obstacle
        known = (*self._failed, *(each.number for each in self._status.jobs))
        search = queue.Search(repo=repo, label=self._input.label, known=known, wanted=self._status.room)
        found = await perform(queue.SEARCH, search)
        self._failed = tuple(sorted({*self._failed} & {*found.known}))
        self._set(jobs=(*self._status.jobs, *found.running), backlog=found.backlog, ignored=found.ignored)
        self._set(unread=found.unread)
        for number in found.fresh:
            if self._obstacle() or self._changes:
                break
            await self._start(repo, number)
        return self._obstacle() or "waiting for an issue to get the label"

    def _obstacle(self) -> str | None:
        status = self._status
        if status.room and status.share() == 0:
            return "its open jobs hold the rest of the budget" if status.jobs else "the budget is used up"
        return None if status.room else "waiting for a job to end"

    async def _follow(self) -> None:
        jobs = await perform(queue.FOLLOW, queue.Jobs(open=self._status.jobs))
        status, failures = self._status, (f"#{each.number}: {each.line}" for each in jobs.failed)
        self._failed += tuple(each.number for each in jobs.failed)
        self._set(
            jobs=jobs.open,
            ended=status.ended + len(jobs.ended),
            spent=status.spent + sum(each.cost for each in jobs.ended),
            failures=(*status.failures, *failures)[-MAX_FAILURES_SHOWN:],
        )

    async def _start(self, repo: Repo, number: int) -> None:
        session, share = session_of_issue(repo, number), self._status.share()
        input = self._input.for_job(f"{repo.url}/issues/{number}", share, self._status.id)
        await perform(queue.START, queue.Start(session=session, input=input), summary=input.issue)
        taken = Taken(number=number, session=session, allowed=share)
        self._set(jobs=(*self._status.jobs, taken), backlog=self._status.backlog - 1)
        self._pause = 0

    def _set(self, **changes: Any) -> None:
        self._status = self._status.replace(**changes)
