"""Background jobs: commands that run on beside the agent, whatever becomes of the worker."""

import asyncio
from contextlib import suppress
from typing import Annotated

from pydantic import Field, JsonValue, ValidationError
from temporalio import workflow

from ...plugin import (
    ActivityFailed,
    Call,
    Cancelled,
    Message,
    Plugin,
    Record,
    Scope,
    ToolError,
    ToolOutput,
    Typed,
    command,
    hook,
    hooks,
    one_line,
    tool,
)
from . import records as jobs
from .records import Ending, Job, JobsState

GRANT = "jobs"
"""Without this grant, `bash` refuses to leave a command running."""
PURPOSE = "manage background jobs"
STOP_PATIENCE_SECONDS = 60
"""How long a closing session waits for a workspace that has no worker."""


class Config(Typed):
    max_running: int = Field(default=10, gt=0, le=50)
    max_wakes: int = Field(default=3, ge=0)
    """How many turns the ends of jobs may start between two messages from the user."""
    wait_ms: int = Field(default=30_000, gt=0)
    max_wait_ms: int = Field(default=600_000, gt=0)
    max_output_bytes: int = Field(default=50_000, ge=1000, le=200_000)
    """For one read. Longer output is saved to a file, and the result has its start and its end."""


class _Bash(Record):
    command: str
    run_in_background: bool = False


class Jobs(Plugin):
    config: Config
    state: JobsState

    @tool(read_only=True, summary="job_id")
    async def job_output(
        self,
        call: Call,
        job_id: str,
        wait: Annotated[bool, Field(description="First wait for the job to end.")] = False,
        timeout_ms: Annotated[int | None, Field(gt=0, description="Default 30000, at most 600000.")] = None,
    ) -> ToolOutput:
        """Get what a background job has printed since you last asked, and its status."""
        job = self._find(job_id)
        if wait and job.ending is None:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._find(job_id).ending is not None or call.scope.cancelled,
                    timeout=min(timeout_ms or self.config.wait_ms, self.config.max_wait_ms) / 1000,
                    timeout_summary=f"waiting for {job_id}",
                )
        request = jobs.Read(key=job.key, offset=job.offset, max_bytes=self.config.max_output_bytes)
        # The job may end during the read, and its end must not be shown without its last output.
        ending = self._find(job_id).ending
        printed = await self.run(jobs.READ_JOB, request, scope=call.scope, summary=job_id)
        call.scope.check()
        if ending := ending or printed.ending:
            self._end(job_id, ending, notify=False)
            self.agent.inbox.remove(job.notice_id)
        self.agent.log.emit(jobs.JobRead(id=job_id, offset=printed.offset, saw_end=ending is not None))
        job = self._find(job_id).replace(ending=ending)
        text = printed.text.removesuffix("\n") or "(no new output)"
        return ToolOutput.of(f"{text}\n[{_status(job)}]", value={"output": printed.text, **_outline(job)})

    @tool(parallel=True, read_only=True, on_demand=PURPOSE)
    def job_list(self) -> ToolOutput:
        """List your background jobs."""
        known = self.state.jobs.values()
        text = "\n".join(map(_line, known)) or "There are no jobs."
        return ToolOutput.of(text, value=[_outline(job) for job in known])

    @tool(summary="job_id", on_demand=PURPOSE)
    def job_kill(self, job_id: str, reason: str | None = None) -> str:
        """Stop a background job and all that it started. Its output stays readable."""
        job = self._find(job_id)
        self._kill(job, reason)
        return f"{job_id} had already ended: {_status(job)}." if job.ending else f"Stopping {job_id}."

    @command("jobs")
    def list_or_kill(self, args: str) -> str:
        """/jobs: list the background jobs. /jobs kill ID: stop one."""
        match args.casefold().split():
            case []:
                return self.job_list().text
            case ["kill", id]:
                return self.job_kill(id, "the user asked for it")
            case _:
                raise ToolError("use /jobs, or /jobs kill ID")

    @hook(hooks.EXECUTE)
    async def start_in_background(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        if (script := _background_script(call)) is None:
            return await next()
        id = call.grants[GRANT] = self._begin(call, script)
        started = False
        try:
            output = await next()
            started = output.error is None and not call.scope.cancelled
        finally:
            if not started:
                why = "its call failed or was cancelled"
                self._kill(self._find(id), why)
                self._end(id, Ending(status="failed", detail=why), notify=False)
        if not started:
            return output
        self.agent.spawn(self._watch(self._find(id)))
        return ToolOutput.of(self.text("started", id=id), value={"job_id": id}, meta={"job_id": id})

    def _begin(self, call: Call, script: str) -> str:
        """Logged before it starts, so that no process ever runs that the session does not know of."""
        if begun := [job.id for job in self.state.running if job.key == call.key]:
            return begun[0]  # The run continued as new in this call.
        if len(self.state.running) >= self.config.max_running:
            message = f"{self.config.max_running} jobs are running, which is the limit. Stop one first."
            raise ToolError(message, code="TOO_MANY_JOBS")
        id = f"job-{self.state.started + 1}"
        self.agent.log.emit(jobs.JobStarted(id=id, key=call.key, command=one_line(script, 200)))
        return id

    @hook(hooks.PRE_STEP)
    async def add_missed_notices(
        self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]
    ) -> hooks.Decision:
        """A notice that was never queued, or that a cancel dropped, comes with the next step."""
        decision = await next()
        if not self.state.untold:
            return decision
        coming = {message.id for message in (*step.messages, *self.agent.state.pending)}
        missed = (self._notice(job) for job in self.state.untold if job.notice_id not in coming)
        return step.add(decision, *missed)

    def start(self) -> None:
        self.agent.tools.need(lambda spec: spec.plugin == self.entry.id and self.state.started > 0)
        for job in self.state.running:
            self.agent.spawn(self._watch(job))
            if job.stopping:
                self.agent.spawn(self._stop(job))

    async def stop(self) -> None:
        if not self.state.jobs:
            return
        scope = Scope()
        timer = asyncio.get_running_loop().call_later(STOP_PATIENCE_SECONDS, scope.cancel)
        with suppress(Cancelled):
            # A job that has ended may have left processes of its own behind.
            await self._stop(*self.state.jobs.values(), scope=scope)
            timer.cancel()
            for job in self.state.running:
                self._end(job.id, Ending(status="killed", detail="the session was closed"), notify=False)

    def report(self) -> JsonValue:
        shown = {job.id: job for job in (*self.state.running, *list(self.state.jobs.values())[-10:])}
        return {"jobs": [_outline(job) for job in shown.values()]} if shown else None

    def describe(self) -> str:
        return "\n".join(map(_line, self.state.running))

    async def _watch(self, job: Job) -> None:
        try:
            ending = await self.run(jobs.WATCH_JOB, jobs.Watch(key=job.key), summary=_line(job))
        except ActivityFailed as error:
            ending = Ending(status="failed", detail=f"it could not be watched: {error}")
        if not self.agent.closing:
            self._end(job.id, ending, notify=True)

    def _kill(self, job: Job, reason: str | None) -> None:
        if job.ending is None:
            self.agent.log.emit(jobs.JobStopping(id=job.id, reason=reason and one_line(reason, 500)))
        self.agent.spawn(self._stop(job))

    async def _stop(self, *stopped: Job, scope: Scope | None = None) -> None:
        request = jobs.Stop(keys=tuple(job.key for job in stopped))
        summary = one_line(" ".join(job.id for job in stopped), 100)
        await self.run(jobs.STOP_JOBS, request, scope=scope, summary=summary)

    def _end(self, id: str, ending: Ending, *, notify: bool) -> None:
        """Only the first news of a job's end counts."""
        agent, job = self.agent, self.state.jobs.get(id)
        if job is None or job.ending:
            return
        notify = notify and not job.told
        wake = notify and agent.phase != "running" and self.state.wakes < self.config.max_wakes
        agent.log.emit(jobs.JobEnded(id=id, ending=ending, woke=wake))
        if wake or (notify and agent.phase == "running"):
            agent.send(self._notice(self._find(id)), "next-step", wakeup=wake)

    def _notice(self, job: Job) -> Message:
        return self.message(self.text("notice", job=_line(job)), id=job.notice_id)

    def _find(self, id: str) -> Job:
        if job := self.state.jobs.get(id):
            return job
        known = ", ".join(self.state.jobs) or "none"
        raise ToolError(f"this session has no job {id!r}. Its jobs: {known}.", code="UNKNOWN_JOB")


def _background_script(call: Call) -> str | None:
    if call.name != "bash" or call.tool is None:
        return None
    # Another plugin's `bash` may know nothing of jobs.
    offered = call.tool.spec.parameters.get("properties")
    if isinstance(offered, dict) and "run_in_background" in offered:
        with suppress(ValidationError):
            bash = _Bash.model_validate(call.arguments)
            return bash.command if bash.run_in_background else None
    return None


def _status(job: Job) -> str:
    ending = job.ending
    detail = ending and (f"exit code {ending.exit_code}" if ending.exit_code else ending.detail)
    return f"{job.status}, {detail}" if detail else job.status


def _line(job: Job) -> str:
    return f"{job.id} [{_status(job)}]: {job.command}"


def _outline(job: Job) -> dict[str, JsonValue]:
    code = job.ending and job.ending.exit_code
    return {"id": job.id, "command": job.command, "status": job.status, "exit_code": code}
