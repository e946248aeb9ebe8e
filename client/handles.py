"""A workflow of a plugin that has the query `status`, such as a job or a queue."""

from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import pack, unpack
from ..core.errors import PerdureError, SetupError
from ..core.records import Record, explain, one_line
from .agents import AgentClient
from .runs import ATTEMPT_SECONDS, TASK_TIMEOUT

R = TypeVar("R", bound=Record)


class Handle:
    def __init__(self, client: AgentClient, id: str) -> None:
        self._client, self.id = client, id
        self._handle = client.temporal.get_workflow_handle(id)

    async def running(self) -> bool:
        try:
            return (await self._handle.describe()).status == WorkflowExecutionStatus.RUNNING
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False

    async def stop(self) -> None:
        await self._handle.cancel()
        with suppress(WorkflowFailureError):
            await self._handle.result()

    async def _start(self, type: str, input: Record, summary: str) -> bool:
        """False if it runs already."""
        try:
            await self._client.temporal.start_workflow(
                type,
                pack(input),
                id=self.id,
                task_queue=self._client.task_queue,
                task_timeout=TASK_TIMEOUT,
                static_summary=one_line(summary, 100),
            )
        except WorkflowAlreadyStartedError:
            return False
        return True

    async def _status(self, kind: type[R]) -> R:
        patience = timedelta(seconds=ATTEMPT_SECONDS)
        return unpack(kind, await self._handle.query("status", result_type=RawValue, rpc_timeout=patience))

    async def _raise_failure(self) -> None:
        """For one that has closed. A cancel is no failure."""
        try:
            await self._handle.result()
        except WorkflowFailureError as error:
            if isinstance(error.cause, ApplicationError):
                raise SetupError(error.cause.message, code=error.cause.type) from None
            if (await self._handle.describe()).status != WorkflowExecutionStatus.CANCELED:
                raise PerdureError(f"{self.id} has ended: {explain(error.cause)}") from None
