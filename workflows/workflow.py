"""The `Agent` workflow: its signals, its query, and the life of one run."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from temporalio import workflow
from temporalio.common import RawValue

from ..core.activity_types import HAND_OVER, MAX_NESTING, Nothing, Signal, pack
from ..core.errors import SetupError
from ..core.events import SessionClosed
from ..core.logs import warn
from ..core.records import Record, check_nesting, explain
from ..core.wire import WORKFLOW_TYPE, AgentInput, Status
from . import hooks
from .agent import Agent
from .continuation import Continued
from .guard import invoke
from .opening import open_session, refusal, take_over
from .signals import Signals
from .status import details_of, is_working, result_of, status_of


# The sandbox would pass Perdure and its plugins through unchecked, and still slow every `isinstance`.
@workflow.defn(name=WORKFLOW_TYPE, sandboxed=False)
class AgentWorkflow:
    """Arguments arrive raw and are validated here: the SDK would drop a signal that does not fit."""

    def __init__(self) -> None:
        self._signals = Signals()
        self._agent: Agent | None = None
        self._starting = Status(id=workflow.info().workflow_id)

    @workflow.run
    async def run(self, *arguments: Any) -> RawValue:
        """Takes an `AgentInput` and returns an `AgentResult`."""
        match _read_input(arguments):
            case Continued(continued=carry):
                opening = asyncio.create_task(take_over(carry, self._signals))
                while not opening.done():
                    await _wait_or_be_cancelled(opening.done)
                agent = opening.result()
            case AgentInput() as start:
                self._starting = self._starting.replace(cwd=start.cwd, workspace=start.workspace)
                # An activity that completes in spite of the workflow's cancellation would swallow it.
                agent = await asyncio.shield(open_session(start, self._signals))
        self._agent = agent
        self._describe(agent)
        agent.tasks.start(agent.log.write(lambda: self._describe(agent)), essential=True)
        agent.tasks.start(agent.continuation.notice_idleness(), essential=True)
        agent.tasks.start(_continue_at_rest(agent), essential=True)
        agent.tasks.start(self._signals.work_off_backlog(), essential=True)
        await _until(agent, lambda: agent.driver.disposed or _done(agent))
        await _close(agent)
        if _cancelled():
            raise asyncio.CancelledError
        if self._signals.want_more:
            # Temporal accepted more input while the session was closing, so it is resumed for that.
            _continue(AgentInput(once=agent.once, previous_run=workflow.info().run_id))
        return pack(result_of(agent))

    @workflow.query(description="The phase, inbox, running calls, open questions, usage and last answer.")
    def status(self) -> RawValue:
        if (agent := self._agent) is None:
            return pack(self._starting)
        status = status_of(agent)
        settled = agent.log.durable and (_cancelled() or not self._signals.want_more)
        return pack(status if settled else status.replace(busy=True))

    @workflow.signal(dynamic=True, description="followup, steer, inject, cancel, answer, close and more.")
    def signal(self, name: str, arguments: Sequence[RawValue]) -> None:
        self._signals.receive(Signal.read(name, arguments))

    def _describe(self, agent: Agent) -> tuple[Status, int]:
        status = status_of(agent)
        workflow.set_current_details(details_of(agent, status))
        return status, self._signals.applied


def _read_input(arguments: Sequence[Any]) -> AgentInput | Continued:
    try:
        if len(arguments) > 1:
            raise ValueError(f"expected one argument, got {len(arguments)}")
        data = arguments[0] if arguments else None
        if workflow.info().continued_run_id and isinstance(data, dict) and "continued" in data:
            return Continued.model_validate(data)
        input = AgentInput.read(data)
        check_nesting(input.to_json(), MAX_NESTING)  # Nor could text with half a surrogate pair be logged.
        return input
    except ValueError as error:
        raise refusal(SetupError(f"bad input for {WORKFLOW_TYPE}: {explain(error)}"), "BAD_INPUT") from None


def _done(agent: Agent) -> bool:
    return agent.once and agent.state.turn >= agent.first_turn and not is_working(agent)


async def _until(agent: Agent, condition: Callable[[], bool]) -> None:
    """Wait in the run's main task, which alone can fail the run or continue it."""
    while True:
        if agent.tasks.fault:
            raise agent.tasks.fault
        if agent.continuation.next_input:
            _continue(agent.continuation.next_input)
        if _cancelled() and not agent.driver.disposed:
            agent.driver.dispose()
        if condition():
            return
        await _wait_or_be_cancelled(
            lambda: bool(agent.tasks.fault or agent.continuation.next_input) or condition()
        )


def _cancelled() -> bool:
    return workflow.cancellation_reason() is not None


async def _wait_or_be_cancelled(condition: Callable[[], bool]) -> None:
    """The workflow's cancellation only ends the wait, since the session must still be closed."""
    try:
        await workflow.wait_condition(condition)
    except asyncio.CancelledError:
        if not _cancelled():
            raise


def _continue(input: Record) -> NoReturn:
    upgrade = workflow.info().is_target_worker_deployment_version_changed()
    workflow.continue_as_new(
        pack(input),
        initial_versioning_behavior=workflow.ContinueAsNewVersioningBehavior.AUTO_UPGRADE
        if upgrade
        else None,
    )


async def _continue_at_rest(agent: Agent) -> NoReturn:
    while True:
        await workflow.wait_condition(lambda: agent.phase == "idle" and agent.continuation.possible)
        if agent.phase == "idle":
            await agent.continuation.checkpoint()


async def _close(agent: Agent) -> None:
    async def wind_down() -> None:
        await agent.when_idle()
        for plugin in reversed(agent.plugins.values()):
            try:
                await invoke(plugin.stop)
            except Exception:
                warn("a plugin could not stop", session=agent.id, plugin=plugin.entry.id, exc_info=True)
        agent.hooks.emit(hooks.DISPOSED, agent)
        await workflow.wait_condition(lambda: not agent.tasks.holds)
        agent.log.emit(SessionClosed())
        await agent.log.flush()
        # A late signal fails the workflow task that ends the run, so that task must write no log.
        await agent.activities.run(HAND_OVER, Nothing(), summary="closing")

    if not agent.driver.disposed:
        agent.driver.dispose(keep_inbox=True)
    await _until(agent, agent.tasks.start(wind_down(), essential=True).done)
