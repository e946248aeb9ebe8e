"""The `AgentShip` workflow: it looks, decides, acts, and looks again until the pull request is closed."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, FailureError

from ....plugin import ActivityFailed, one_line, pack, perform, read_argument, read_input, warn
from .. import job
from ..deciding import End, Land, Recall, Wait, decide, troubled
from ..job import Continued, Memory, Seen
from ..records import JOB_TYPE, JobStatus, ShipInput, Stage, Staged, Terms
from .acts import Acts, wind_up
from .pacing import RATE_LIMIT_SECONDS, Alarm, is_crowded, longer


@workflow.defn(name=JOB_TYPE, sandboxed=False)
class ShipWorkflow:
    def __init__(self) -> None:
        self._status = JobStatus(id=workflow.info().workflow_id)
        self._changes: dict[str, Any] = {}
        self._alarm = Alarm()

    @workflow.run
    async def run(self, *arguments: Any) -> RawValue:
        """Takes a `ShipInput` and returns a `JobStatus`."""
        first = arguments[0] if arguments else None
        if workflow.info().continued_run_id and isinstance(first, dict) and "continued" in first:
            self._memory = Continued.model_validate(first).continued
            self._input, self._status = self._memory.input, self._memory.status
            self._describe()
        else:
            self._input = read_input(ShipInput, arguments)
            if not await self._begin():
                return pack(self._status)
        try:
            end = await self._work()
        except asyncio.CancelledError:
            if workflow.cancellation_reason() is None:
                raise
            end = End(None)
        await asyncio.shield(self._finish(end))
        if workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        return pack(self._status)

    @workflow.query(description="The stage, what the job waits for, its pull request and its cost.")
    def status(self) -> RawValue:
        return pack(self._status)

    @workflow.signal(dynamic=True, description="wake, or configure with check, merge and max_rounds.")
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        """Any signal makes the job look, so a webhook can pass its payload on as it is."""
        self._alarm.woken = True
        if name == "configure":
            try:
                self._changes |= Terms.model_validate(read_argument(arguments)).model_dump(exclude_unset=True)
            except ValueError as error:
                warn("a job ignored a signal", job=self._status.id, problem=one_line(str(error), 300))

    async def _begin(self) -> bool:
        """False if an earlier run has ended the job for good."""
        input, pause = self._input, 0.0
        while True:
            try:
                begun = await perform(job.BEGIN, job.Begin(job=self._status.id, input=input))
                break
            except ActivityFailed as error:
                if error.code not in job.PASSING:
                    raise ApplicationError(str(error), type=error.code, non_retryable=True) from None
                self._status, pause = self._status.replace(waiting=str(error)), longer(pause, input)
                self._describe()
                await self._alarm.pause(pause, hold=RATE_LIMIT_SECONDS * (error.code == job.RATE_LIMITED))
            if is_crowded(self._input):
                workflow.continue_as_new(pack(input.replace(**self._changes)))
        plan, pull, earlier = begun.plan, begun.pull, begun.earlier
        if earlier and earlier.final:
            self._status = earlier
            return False
        known = {"session": plan.session, "title": plan.title, "branch": plan.branch, "issue": input.issue}
        self._status = self._status.replace(**known, pull_url=pull and pull.url, waiting="")
        self._memory = Memory(
            input=input,
            status=JobStatus(id=""),
            plan=plan,
            brief=begun.brief,
            usual_check=begun.check,
            rounds=earlier.rounds if earlier else 0,
            tasked=begun.ordered,
            pull=pull and pull.number,
        )
        return True

    async def _work(self) -> End:
        last: Seen | None = None
        while workflow.cancellation_reason() is None:
            if is_crowded(self._input):
                workflow.continue_as_new(pack(Continued(continued=self._configured())))
            try:
                if not self._memory.status.id:
                    await self._show("starting", "")
                seen = await self._look()
                if last and (last.look, last.comments) != (seen.look, seen.comments):
                    self._memory = self._memory.replace(pause=0)
                last = seen
                if end := await self._step(seen):
                    return end
            except ActivityFailed as error:
                if error.code == job.DELETED:
                    break
                # The session cannot be read or told, so only the job's own status can say why.
                self._status = self._status.replace(stage="stopped", waiting=one_line(str(error), 500))
                self._describe()
                await self._rest()
        return End(None)

    async def _rest(self, seconds: float | None = None, *, hold: float = 0) -> None:
        self._memory = self._memory.replace(pause=(pause := longer(self._memory.pause, self._input)))
        await self._alarm.pause(min(pause, seconds or pause), hold=hold)

    async def _look(self) -> Seen:
        self._alarm.woken, memory = False, self._memory
        where = job.Where(plan=memory.plan, pull=memory.pull, answered=memory.answered)
        seen = await perform(job.LOOK, where)
        self._status = self._status.replace(cost=seen.session.cost)
        return seen

    async def _step(self, seen: Seen) -> End | None:
        self._memory = self._configured()
        while isinstance(step := decide(self._memory, seen, workflow.time()), Recall):
            self._memory = step.memory
        hold = seen.hold_seconds
        if isinstance(step, End):
            return step
        if not isinstance(step, Wait):
            try:
                done = await Acts(self._memory, seen, self._show).take(step)
                # A merge that is refused again and again is no news.
                pause = done.pause if isinstance(step, Land) else 0
                self._memory = done.replace(status=self._memory.status, pause=pause)
                return None
            except ActivityFailed as error:
                if error.code == job.DELETED:
                    raise
                if error.code == "BUSY":
                    return None
                step = troubled(one_line(str(error), 500), passing=error.code in job.PASSING)
                hold = RATE_LIMIT_SECONDS * (error.code == job.RATE_LIMITED)
        url = seen.look.pull.url if seen.look else self._status.pull_url
        self._status = self._status.replace(pull_url=url)
        await self._show(step.stage, step.what, question=step.question)
        await self._rest(step.seconds, hold=hold)
        return None

    async def _finish(self, end: End) -> None:
        stage: Stage = (
            "cancelled" if end.pull is None else "merged" if end.pull.state == "merged" else "closed"
        )
        if end.pull:
            self._status = self._status.replace(pull_url=end.pull.url)
        told, moved_to = "", None
        with suppress(ActivityFailed):  # Only a session that has been deleted refuses.
            told, moved_to = await wind_up(self._memory, end.pull)
        with suppress(ActivityFailed):
            await self._show(stage, told, moved_to=moved_to)

    async def _show(self, stage: Stage, waiting: str, *, moved_to: str | None = None, **more: Any) -> None:
        """The session hears of a change once. What it has heard is in `Memory.status`."""
        memory = self._memory
        terms = {
            "check": memory.check or None,
            "rounds": memory.rounds,
            "max_rounds": memory.input.max_rounds,
        }
        status = self._status = self._status.replace(
            stage=stage, waiting=waiting, **terms, **{"question": None} | more
        )
        if status.replace(cost=0) == memory.status.replace(cost=0):
            return
        self._describe()
        if memory.input.notify:
            with suppress(FailureError):
                await workflow.get_external_workflow_handle(memory.input.notify).signal("job", pack(status))
        staged = Staged(status=status, moved_to=moved_to)
        await perform(job.SHOW, job.Show(session=memory.plan.session, staged=staged, close=status.ended))
        self._memory = self._memory.replace(status=status)

    def _describe(self) -> None:
        """Indented, so that the Temporal UI shows it as plain text."""
        lines = [self._status.title, self._status.line, self._status.pull_url]
        workflow.set_current_details("\n".join(f"    {one_line(line, 500)}" for line in lines if line))

    def _configured(self) -> Memory:
        changes, self._changes = self._changes, {}
        return self._memory.on_terms(**changes)
