"""Starting queues of labelled issues, and reaching those that run."""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio.client import WorkflowExecutionStatus, WorkflowFailureError
from temporalio.common import RawValue
from temporalio.exceptions import ApplicationError, WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from ..core.activity_types import pack, unpack
from ..core.errors import SetupError
from ..core.records import explain
from ..plugins.ship.queue import QUEUE_TYPE, QueueInput, QueueStatus
from .agents import AgentClient
from .runs import ATTEMPT_SECONDS, TASK_TIMEOUT


class Queue:
    def __init__(self, client: AgentClient, id: str) -> None:
        self._client, self.id = client, id
        self._handle = client.temporal.get_workflow_handle(id)

    @classmethod
    async def running(cls, client: AgentClient) -> "list[Queue]":
        query = f"WorkflowType = '{QUEUE_TYPE}' AND ExecutionStatus = 'Running'"
        found = {
            run.id
            async for run in client.temporal.list_workflows(query)
            if run.task_queue == client.task_queue
        }
        return [cls(client, id) for id in sorted(found)]

    async def start(self, input: QueueInput, changes: set[str]) -> bool:
        """One that runs already gets the fields named in `changes`, and the answer is False."""
        try:
            await self._client.temporal.start_workflow(
                QUEUE_TYPE,
                pack(input),
                id=self.id,
                task_queue=self._client.task_queue,
                task_timeout=TASK_TIMEOUT,
                static_summary=f"Issues labelled {input.label}",
            )
        except WorkflowAlreadyStartedError:
            await self._handle.signal("configure", input.model_dump(mode="json", include=changes))
            return False
        return True

    async def status(self) -> QueueStatus:
        patience = timedelta(seconds=ATTEMPT_SECONDS)
        return unpack(
            QueueStatus, await self._handle.query("status", result_type=RawValue, rpc_timeout=patience)
        )

    async def first_look(self) -> QueueStatus:
        """Its status once it has looked at the forge. Raises `SetupError` if it could not begin."""
        while await self._is_running():
            with suppress(RPCError):
                if (status := await self.status()).waiting != QueueStatus(id="").waiting:
                    return status
            await asyncio.sleep(0.2)
        try:
            await self._handle.result()
        except WorkflowFailureError as error:
            cause = error.cause
            raise SetupError(
                cause.message if isinstance(cause, ApplicationError) else explain(cause)
            ) from None
        raise SetupError(f"the queue {self.id} has ended")

    async def stop(self) -> QueueStatus | None:
        """Its jobs go on. None if it was not running."""
        if not await self._is_running():
            return None
        await self._handle.cancel()
        with suppress(WorkflowFailureError):
            await self._handle.result()
        return (await self.status()).replace(waiting="stopped")

    async def _is_running(self) -> bool:
        try:
            return (await self._handle.describe()).status == WorkflowExecutionStatus.RUNNING
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            return False
