"""Starting queues of labelled issues, and reaching those that run."""

import asyncio
from contextlib import suppress

from temporalio.service import RPCError

from ..plugins.ship.queue import QUEUE_TYPE, STARTING, QueueInput, QueueStatus
from .agents import AgentClient
from .handles import Handle


class Queue(Handle):
    @classmethod
    async def all_running(cls, client: AgentClient) -> "list[Queue]":
        runs = client.temporal.list_workflows(
            f"WorkflowType = '{QUEUE_TYPE}' AND ExecutionStatus = 'Running'"
        )
        found = {run.id async for run in runs if run.task_queue == client.task_queue}
        return [queue for id in sorted(found) if await (queue := cls(client, id)).running()]  # The list lags.

    async def start(self, input: QueueInput, changes: set[str]) -> bool:
        """One that runs already gets the fields named in `changes`, and the answer is False."""
        if not (new := await self._start(QUEUE_TYPE, input, f"Issues labelled {input.label}")):
            await self._handle.signal("configure", input.model_dump(mode="json", include=changes))
        return new

    async def status(self) -> QueueStatus:
        return await self._status(QueueStatus)

    async def first_look(self) -> QueueStatus:
        """Its status once it has looked at the forge. Raises `SetupError` if it could not begin."""
        while await self.running():
            with suppress(RPCError):
                if (status := await self.status()).waiting != STARTING:
                    return status
            await asyncio.sleep(0.2)
        await self._raise_failure()
        return await self.status()
