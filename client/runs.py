"""The Temporal side of sessions: finding a session's run, starting one, and reaching it."""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any, TypeVar

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType, TaskQueueType, WorkflowTaskFailedCause
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice import v1 as service
from temporalio.client import (
    Client,
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowHandle,
    WorkflowQueryFailedError,
    WorkflowQueryRejectedError,
)
from temporalio.common import QueryRejectCondition, RawValue, WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import Look, pack, unpack
from ..core.errors import PerdureError, SetupError
from ..core.records import explain, one_line
from ..core.wire import LOOK_TYPE, WORKFLOW_TYPE, AgentInput, Status
from .errors import AgentStuck, Unreachable

T = TypeVar("T")

TASK_TIMEOUT = timedelta(seconds=5)
"""How long a workflow task stays with a worker that has died."""
ATTEMPT_SECONDS = 5
OUTAGE_SECONDS = 30
"""How long a call goes on trying a server that does not answer."""

_TOMBSTONE = "DeletedAgent"
_SLOW_TASK = "TMPRL1101"
"""The SDK's code for a workflow task that took too long, which a busy machine is enough to cause."""
_ENCRYPTED = "Encoded failure"
"""All that a failed query says when payloads are encrypted."""
_POLL_LENGTH = timedelta(seconds=90)
_LONGEST_LOOK = timedelta(minutes=10)
_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
    RPCStatusCode.UNKNOWN,
)
_REPLAY_FAILURES = (
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_NON_DETERMINISTIC_ERROR,
    WorkflowTaskFailedCause.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE,
)


@dataclass(frozen=True)
class Run:
    """The latest workflow execution of a session."""

    session: str
    id: str
    task_queue: str
    state: WorkflowExecutionStatus | None
    task_attempt: int

    @property
    def open(self) -> bool:
        return self.state in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)

    @property
    def cut_off(self) -> bool:
        return self.state in (WorkflowExecutionStatus.TERMINATED, WorkflowExecutionStatus.TIMED_OUT)


class Runs:
    def __init__(self, client: Client, revive: Callable[[], Awaitable[object]] | None) -> None:
        self._client = client
        self._revive = revive

    async def revive(self) -> None:
        if self._revive:
            await self._revive()

    async def latest(self, session: str) -> Run | None:
        if not session:
            return None
        try:
            found = await self._call(self._handle(session).describe)
        except _Gone:
            return None
        if found.workflow_type == _TOMBSTONE:
            return None
        if found.workflow_type != WORKFLOW_TYPE:
            raise SetupError(f"the id {session!r} belongs to a workflow of the type {found.workflow_type}")
        attempt = found.raw_description.pending_workflow_task.attempt
        return Run(session, found.run_id, found.task_queue, found.status, attempt)

    async def start(
        self, session: str, input: AgentInput, task_queue: str, summary: str, signal: str | None, *args: Any
    ) -> bool:
        """False if a run is open already. With a signal, that run gets it instead."""
        policy = WorkflowIDConflictPolicy
        try:
            await self._call(
                lambda: self._client.start_workflow(
                    WORKFLOW_TYPE,
                    pack(input),
                    id=session,
                    task_queue=task_queue,
                    task_timeout=TASK_TIMEOUT,
                    static_summary=one_line(summary, 100) or None,
                    id_conflict_policy=policy.USE_EXISTING if signal else policy.FAIL,
                    start_signal=signal,
                    start_signal_args=args,
                )
            )
        except WorkflowAlreadyStartedError:
            return False
        except _Gone as error:
            raise SetupError(f"Temporal could not start the agent: {error}") from None
        return True

    async def signal(self, session: str, name: str, *args: Any) -> bool:
        """False if the run has closed."""
        try:
            await self._call(lambda: self._handle(session).signal(name, args=args))
        except _Gone:
            return False
        return True

    async def query(self, run: Run) -> Status | None:
        """None if no worker answers in time, or the run has closed."""
        if run.task_attempt > 1:
            await self._check_replay(run)
        try:
            async with asyncio.timeout(ATTEMPT_SECONDS):
                value = await self._handle(run.session).query(
                    "status", result_type=RawValue, reject_condition=QueryRejectCondition.NOT_OPEN
                )
        except WorkflowQueryFailedError as error:
            if error.message == _ENCRYPTED:
                await self._check_replay(run)
            if _SLOW_TASK in error.message or error.message == _ENCRYPTED:
                return None
            raise _stuck(run, error.message) from None
        except (TimeoutError, RPCError, WorkflowQueryRejectedError):
            await self._check_replay(run)
            return None
        return unpack(Status, value)

    async def look(self, look: Look, task_queue: str) -> RawValue:
        """Run an effect that only reads, whether or not the session has a run."""
        id = f"{look.call.session}:{look.effect}:{uuid.uuid4().hex[:8]}"
        handle = await self._call(
            lambda: self._client.start_workflow(
                LOOK_TYPE,
                pack(look),
                id=id,
                task_queue=task_queue,
                result_type=RawValue,
                task_timeout=TASK_TIMEOUT,
                execution_timeout=_LONGEST_LOOK,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            )
        )
        while True:
            try:
                return await asyncio.wait_for(handle.result(), ATTEMPT_SECONDS)
            except (TimeoutError, RPCError):
                await self.revive()
                if not await self.is_polled(task_queue):
                    raise Unreachable(f"no worker polls the task queue {task_queue}") from None
            except WorkflowFailureError as error:
                if isinstance(error.cause, ApplicationError) and error.cause.type != "LOST":
                    raise PerdureError(error.cause.message, code=error.cause.type) from None
                raise Unreachable(f"no worker that has the files of {look.call.session} answered") from None

    async def failure(self, run: Run) -> PerdureError | None:
        """Why the run failed, as a bad start input makes it do."""
        if run.state == WorkflowExecutionStatus.FAILED:
            try:
                await self._call(lambda: self._handle(run.session, run.id).result(follow_runs=False))
            except WorkflowFailureError as error:
                if isinstance(error.cause, ApplicationError):
                    return SetupError(error.cause.message, code=error.cause.type)
                return PerdureError(explain(error))
        return None

    async def input_of(self, run: Run) -> AgentInput:
        history = await self._call(self._handle(run.session, run.id).fetch_history)
        payloads = history.events[0].workflow_execution_started_event_attributes.input.payloads
        values = await self._client.data_converter.decode(payloads[:1])
        data = values[0] if values else None
        return AgentInput.model_validate({"prompt": data} if isinstance(data, str) else data or {})

    async def describe_queue(self, task_queue: str) -> service.DescribeTaskQueueResponse:
        request = service.DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=task_queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY,
        )
        return await self._call(lambda: self._client.workflow_service.describe_task_queue(request))

    async def is_polled(self, task_queue: str) -> bool:
        found, since = await self.describe_queue(task_queue), datetime.now(UTC) - _POLL_LENGTH
        return any(poller.last_access_time.ToDatetime(UTC) > since for poller in found.pollers)

    async def terminate(self, session: str, reason: str) -> None:
        with contextlib.suppress(_Gone):
            await self._call(lambda: self._handle(session).terminate(reason=reason))

    async def bury(self, run: Run) -> None:
        """End a run, and hide it from whoever uses its id next.

        Temporal takes up to a minute to delete a run, so an empty one is left as the latest.
        """
        await self._call(
            lambda: self._client.start_workflow(
                _TOMBSTONE,
                id=run.session,
                task_queue=f"{run.task_queue}-deleted",
                execution_timeout=timedelta(seconds=1),
                id_conflict_policy=WorkflowIDConflictPolicy.TERMINATE_EXISTING,
            )
        )
        await self.terminate(run.session, "the session was deleted")
        request = service.DeleteWorkflowExecutionRequest(
            namespace=self._client.namespace, workflow_execution=_execution(run)
        )
        # A namespace may forbid this, and its retention then deletes the run.
        with contextlib.suppress(_Gone, SetupError):
            await self._call(lambda: self._client.workflow_service.delete_workflow_execution(request))

    async def _check_replay(self, run: Run) -> None:
        """Raise if the last workflow task that ended was failed by its worker."""
        for event in await self._last_events(run):
            if event.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
                return
            failed = event.workflow_task_failed_event_attributes
            if failed.cause in _REPLAY_FAILURES:
                error = await self._client.data_converter.decode_failure(failed.failure)
                if _SLOW_TASK not in str(error) or run.task_attempt > 5:
                    await self._confirm_stuck(run, getattr(error, "message", str(error)))
                return

    async def _confirm_stuck(self, run: Run, message: str) -> None:
        """One failure may pass, as when another worker has the plugin that this one lacks."""
        for _ in range(10):
            now = await self.latest(run.session)
            if now is None or now.id != run.id or not now.open or now.task_attempt <= 1:
                return
            if now.task_attempt > 2:
                break
            await asyncio.sleep(ATTEMPT_SECONDS / 10)
        raise _stuck(run, message)

    async def _last_events(self, run: Run) -> list[HistoryEvent]:
        request = service.GetWorkflowExecutionHistoryReverseRequest(
            namespace=self._client.namespace, execution=_execution(run), maximum_page_size=200
        )
        read = self._client.workflow_service.get_workflow_execution_history_reverse
        try:
            return list((await self._call(lambda: read(request))).history.events)
        except _Gone:
            return []

    def _handle(self, session: str, run_id: str | None = None) -> WorkflowHandle[Any, Any]:
        return self._client.get_workflow_handle(session, run_id=run_id)

    async def _call(self, call: Callable[[], Awaitable[T]]) -> T:
        """Repeat a call through an outage of the server. It must be safe to repeat."""
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                async with asyncio.timeout(ATTEMPT_SECONDS):
                    return await call()
            except TimeoutError:
                pass
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise _Gone(error.message) from None
                if error.status not in _PASSING:
                    raise SetupError(f"Temporal refused the request: {error.message}") from None
            if time.monotonic() > deadline:
                address = self._client.service_client.config.target_host
                raise Unreachable(f"the Temporal server at {address} does not answer")
            await self.revive()
            await asyncio.sleep(0.2)


class _Gone(PerdureError):
    """Temporal has no such run, or it has closed."""


def _execution(run: Run) -> WorkflowExecution:
    return WorkflowExecution(workflow_id=run.session, run_id=run.id)


def _stuck(run: Run, message: str) -> AgentStuck:
    remedy = f"perdure recover {run.session}"
    advice = "" if remedy in message else f"; `{remedy}` goes on from its log"
    return AgentStuck(f"the agent cannot go on: {one_line(message, 600)}{advice}")
