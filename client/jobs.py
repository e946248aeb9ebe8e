"""Starting a job, and reaching one that runs."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from temporalio.client import (
    WorkflowQueryFailedError,
)
from temporalio.service import RPCError

from ..plugins.ship.records import JOB_TYPE, JobStatus, ShipInput, Terms, job_of
from .agents import AgentClient
from .handles import Handle
from .stages import job_in

WATCH_SECONDS = 1.0


class Job(Handle):
    @classmethod
    async def of(cls, client: AgentClient, session: str) -> "tuple[Job, JobStatus | None]":
        """With what the session knows of it. Plain Temporal may have given it any id."""
        stored = await client.store.session(session)
        known = job_in(stored.status) if stored else None
        return cls(client, known.id if known else job_of(session)), known

    async def start(self, input: ShipInput) -> None:
        """One that runs already is left as it is."""
        await self._start(JOB_TYPE, input, input.issue or input.task or "")

    async def configure(self, terms: Terms) -> None:
        """It also makes the job look at the forge now."""
        await self._handle.signal("configure", terms.model_dump(mode="json", exclude_unset=True))

    async def watch(self) -> AsyncGenerator[JobStatus]:
        """Its status at each change, to its end and through outages. Raises if it fails."""
        last, pause = None, WATCH_SECONDS / 10
        while True:
            with suppress(RPCError, WorkflowQueryFailedError):
                if not (running := await self.running()):
                    await self._raise_failure()
                status = await self._status(JobStatus)
                if last is None or (status.line, status.session) != (last.line, last.session):
                    yield (last := status)
                if not running:
                    return
            await asyncio.sleep(pause := min(pause * 1.5, WATCH_SECONDS))
