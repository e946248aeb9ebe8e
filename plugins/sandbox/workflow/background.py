"""Commands that outlast their calls: links to their ports, the hosts that jobs want, and their end."""

import asyncio
from contextlib import suppress

from temporalio import workflow

from ....plugin import (
    ActivityFailed,
    Call,
    Cancelled,
    Nothing,
    Notice,
    Plugin,
    Scope,
    ToolError,
    ToolOutput,
    as_object,
    digest_of,
    hooks,
)
from ...jobs.records import Job, JobsState
from ..records import (
    SETTLE_JOB,
    STOP_COMMANDS,
    WATCH_PORTS,
    JobAnswers,
    LeftRunning,
    PortOpened,
    Ports,
    Probed,
    Seen,
)

STOP_PATIENCE_SECONDS = 60
"""How long a closing session waits for a workspace that has no worker."""
MAX_RENEWALS = 50
"""After one call. A job that keeps opening ports or trying hosts must not keep history growing."""


class Background:
    def __init__(self, plugin: Plugin) -> None:
        self._plugin, self._agent = plugin, plugin.agent
        self._watching, self._again, self._complained = False, False, False
        self._wants: tuple[str, ...] = ()
        self._renewals = 0

    @property
    def _state(self) -> Probed:
        return self._plugin.state

    def watch(self) -> None:
        self._again, self._renewals = self._state.left_running, MAX_RENEWALS
        if self._again and not self._watching:
            self._watching = True
            self._agent.spawn(self._watch())

    async def stop(self) -> None:
        """The session's network ends with its last command."""
        if not self._state.left_running:
            return
        scope = Scope()
        timer = asyncio.get_running_loop().call_later(STOP_PATIENCE_SECONDS, scope.cancel)
        with suppress(Cancelled):
            await self._plugin.run(STOP_COMMANDS, Nothing(), scope=scope)
            timer.cancel()
            self._agent.log.emit(LeftRunning(running=False))

    async def asking_for_hosts(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        """A question needs a call, so a job's is put while the agent reads the job or waits for it."""
        if (job := self._job_of(call)) is None:
            return await next()
        body, answers = asyncio.ensure_future(next()), JobAnswers(id=job.id, key=job.key)
        handled: set[str] = set()

        def wanted() -> set[str]:
            return {want for want in self._wants if want.startswith(f"{job.key} ")} - handled

        while True:
            await workflow.wait_condition(lambda: body.done() or bool(wanted()))
            if call.scope.cancelled or not wanted():
                return await body
            handled |= wanted()
            with suppress(ActivityFailed):
                answers = await self._settle(call, answers)

    async def _settle(self, call: Call, answers: JobAnswers) -> JobAnswers:
        while request := (await self._plugin.run(SETTLE_JOB, answers, summary=answers.id)).request:
            # As a call of its own, it gets its own question, and the run does not continue under the read.
            asking = Call(self._agent, f"{call.key}-{digest_of(request.grant.encode())[:12]}", call.block)
            asking.scope, asking.tool, asking.executing = call.scope, call.tool, True
            ask, approval = hooks.Ask(request.reason, request.grant), "rejected"
            with suppress(ToolError):
                if not call.scope.cancelled:
                    approval = await self._agent.hooks.waterfall(
                        hooks.APPROVAL, asking, ask, default=lambda: "unavailable"
                    )
            if approval == "allowed-once":
                answers = answers.replace(approved=(*answers.approved, request.grant))
            else:
                answers = answers.replace(refused=(*answers.refused, request.grant))
        return answers

    def _job_of(self, call: Call) -> Job | None:
        if call.name != "job_output" or not self._state.left_running:
            return None
        id, states = str(as_object(call.arguments).get("job_id")), self._agent.log.fold.plugins.values()
        return next((state.jobs.get(id) for state in states if isinstance(state, JobsState)), None)

    async def _watch(self) -> None:
        """It gives up some minutes after the last call, so a resting session runs no activity for it."""
        agent, ports = self._agent, Ports(running=True)
        try:
            while self._again and not agent.closing:
                self._again = False
                ports = await self._plugin.run(WATCH_PORTS, Seen(urls=self._state.links, wants=self._wants))
                if ports.running and (ports.links or ports.wants != self._wants) and self._renewals:
                    self._again, self._renewals = True, self._renewals - 1
                self._wants = ports.wants
                for port, url in () if agent.closing else ports.links.items():
                    agent.log.emit(PortOpened(port=port, url=url))
            if not (ports.running or agent.closing):
                agent.log.emit(LeftRunning(running=False))
        except ActivityFailed as error:
            if not (self._complained or agent.closing):
                self._complained = True
                text = f"The session's servers get no link: {error}"
                agent.log.emit(Notice(source=self._plugin.entry.id, text=text))
        finally:
            self._watching = False
