"""Starting a job, and reaching one that runs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress
from datetime import timedelta

from temporalio.client import (
    WorkflowExecutionStatus,
    WorkflowFailureError,
    WorkflowQueryFailedError,
)
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import pack, unpack
from ..core.errors import PerdureError, SetupError
from ..core.records import explain, one_line
from ..plugins.ship.records import JOB_TYPE, JobStatus, ShipInput, Terms, job_of
from .agents import AgentClient
from .runs import ATTEMPT_SECONDS, TASK_TIMEOUT
from .stages import job_in

WATCH_SECONDS = 1.0


class Job:
    def __init__(self, client: AgentClient, id: str) -> None:
        self._client, self.id = client, id
        self._handle = client.temporal.get_workflow_handle(id)

    @classmethod
    async def of(cls, client: AgentClient, session: str) -> "tuple[Job, JobStatus | None]":
        """With what the session knows of it. Plain Temporal may have given it any id."""
        stored = await client.store.session(session)
        known = job_in(stored.status) if stored else None
        return cls(client, known.id if known else job_of(session)), known

    async def running(self) -> bool:
        try:
            return (await self._handle.describe()).status == WorkflowExecutionStatus.RUNNING
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False

    async def start(self, input: ShipInput) -> None:
        """One that runs already is left as it is."""
        with suppress(WorkflowAlreadyStartedError):
            await self._client.temporal.start_workflow(
                JOB_TYPE,
                pack(input),
                id=self.id,
                task_queue=self._client.task_queue,
                task_timeout=TASK_TIMEOUT,
                static_summary=one_line(input.issue or input.task or "", 100),
            )

    async def configure(self, terms: Terms) -> None:
        """It also makes the job look at the forge now."""
        await self._handle.signal("configure", terms.model_dump(mode="json", exclude_unset=True))

    async def stop(self) -> None:
        await self._handle.cancel()
        with suppress(WorkflowFailureError):
            await self._handle.result()

    async def watch(self) -> AsyncGenerator[JobStatus]:
        """Its status at each change, to its end and through outages. Raises if it fails."""
        last, pause = None, WATCH_SECONDS / 10
        while True:
            with suppress(RPCError, WorkflowQueryFailedError):
                if not (running := await self.running()):
                    await self._raise_failure()
                patience = timedelta(seconds=ATTEMPT_SECONDS)
                status = unpack(
                    JobStatus, await self._handle.query("status", result_type=RawValue, rpc_timeout=patience)
                )
                if last is None or (status.line, status.session) != (last.line, last.session):
                    yield (last := status)
                if not running:
                    return
            await asyncio.sleep(pause := min(pause * 1.5, WATCH_SECONDS))

    async def _raise_failure(self) -> None:
        try:
            await self._handle.result()
        except WorkflowFailureError as error:
            if isinstance(error.cause, ApplicationError):
                raise SetupError(error.cause.message, code=error.cause.type) from None
            if (await self._handle.describe()).status != WorkflowExecutionStatus.CANCELED:
                raise PerdureError(f"the job {self.id} has ended: {explain(error.cause)}") from None
