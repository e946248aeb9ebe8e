"""How the workflow runs activities."""

import asyncio
from contextlib import nullcontext, suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError, FailureError

from ..core.activity_types import Activity, In, Out, pack, unpack
from ..core.errors import PerdureError
from ..core.hurrying import hurry
from ..core.records import explain
from ..core.wire import workspace_queue
from .scope import Scope

# Deadlines are kept by the activities, on a clock that stops while a laptop sleeps. Temporal's
# timeouts and retries only replace a worker that went silent, as often as that takes.
_FOREVER = timedelta(days=3650)
_HEARTBEAT_TIMEOUT = timedelta(seconds=5)
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=2))

# A local activity holds up signals and queries, so it gets one short attempt.
_LOCAL_TIMEOUT = timedelta(seconds=3)
_ONCE = RetryPolicy(maximum_attempts=1)
# The results of local activities in a row all go into one gRPC message, which may hold 4 MB.
_LOCAL_BYTES = 1_000_000
_LOCAL_OVERHEAD_BYTES = 10_000


class ActivityFailed(PerdureError):
    """An activity ended without a result. The code is that of its error, or `LOST`."""

    @classmethod
    def of(cls, error: BaseException) -> "ActivityFailed":
        cause = error.__cause__ if isinstance(error, ActivityError) and error.__cause__ else error
        if isinstance(cause, ApplicationError):
            return cls(cause.message, code=cause.type)
        return cls(explain(cause), code="LOST")


async def _cancel(handle: asyncio.Task[RawValue]) -> None:
    """Cancelling a handle that has yet to start, or to take its result, would kill the task awaiting it."""
    await workflow.wait_condition(lambda: True)  # Conditions are looked at when no task is ready to run.
    if handle.cancel() and not workflow.unsafe.is_replaying():
        hurry(workflow.info().workflow_id)


class Activities:
    def __init__(self) -> None:
        # One local activity at a time: a replay could otherwise see them finish in another order.
        self._local = asyncio.Lock()
        self._local_bytes = 0

    @property
    def local_running(self) -> bool:
        return self._local.locked()

    def reserve_local(self) -> bool:
        """Whether the workflow task has room for the result of something brief."""
        if self._local_bytes >= _LOCAL_BYTES:
            return False
        self._local_bytes += _LOCAL_OVERHEAD_BYTES * 6  # Its result may arrive after others have started.
        return True

    async def run(
        self,
        activity: Activity[In, Out],
        request: In,
        *,
        scope: Scope | None = None,
        workspace: str | None = None,
        summary: str | None = None,
        patience: float | None = None,
    ) -> Out:
        """Run an activity to its end, which a cancel of `scope` asks for and then awaits.

        `patience` is how many seconds to wait for a worker. By default there is no limit.
        """
        handle = workflow.start_activity(
            activity.name,
            pack(request),
            result_type=RawValue,
            task_queue=workspace_queue(workflow.info().task_queue, workspace) if workspace else None,
            start_to_close_timeout=_FOREVER,
            schedule_to_start_timeout=timedelta(seconds=patience) if patience else None,
            heartbeat_timeout=_HEARTBEAT_TIMEOUT,
            retry_policy=_RETRY,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
            summary=summary,
        )
        with scope.on_cancel(lambda: asyncio.create_task(_cancel(handle))) if scope else nullcontext():
            try:
                return unpack(activity.returns, await handle)
            except ActivityError as error:
                raise ActivityFailed.of(error) from None
            finally:
                self._local_bytes = 0

    async def try_local(self, activity: Activity[In, Out], request: In, *, summary: str | None = None) -> Out:
        """One attempt in this worker. Its input is not recorded in history."""
        async with self._local:
            try:
                result = await workflow.execute_local_activity(
                    activity.name,
                    pack(request),
                    result_type=RawValue,
                    start_to_close_timeout=_LOCAL_TIMEOUT,
                    retry_policy=_ONCE,
                    summary=summary,
                )
            except FailureError as error:
                raise ActivityFailed.of(error) from None
        self._local_bytes += len(result.payload.data) + _LOCAL_OVERHEAD_BYTES
        return unpack(activity.returns, result)

    async def run_brief(
        self,
        activity: Activity[In, Out],
        request: In,
        *,
        scope: Scope | None = None,
        summary: str | None = None,
    ) -> Out:
        """Run something short and repeatable here if that works, and as a full activity if not."""
        if self.reserve_local():
            with suppress(ActivityFailed):
                return await self.try_local(activity, request, summary=summary)
        return await self.run(activity, request, scope=scope, summary=summary)
