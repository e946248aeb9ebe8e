"""How a session stands, pieced together from its run and from the store."""

from typing import NamedTuple

from ..core.errors import PerdureError
from ..core.wire import Status, workspace_queue
from ..store.base import Store
from .errors import AgentStuck, unknown_session
from .runs import Run, Runs


class Reading(NamedTuple):
    status: Status
    error: PerdureError | None = None
    """Why there is no point in waiting: the run failed, or cannot replay."""


async def read_status(runs: Runs, store: Store, session: str) -> Reading:
    """It never resumes the session."""
    run = await runs.latest(session)
    if run and run.open:
        try:
            status = await runs.query(run)
        except AgentStuck as error:
            return Reading(await _stalled(store, session, str(error)), error)
        if status:
            return Reading(await _with_workspace(runs, run, status))
        if (run := await runs.latest(session)) and run.open:
            reason = f"no worker answers on the task queue {run.task_queue!r}"
            return Reading(await _stalled(store, session, reason))
    stored, error = await store.session(session), await runs.failure(run) if run else None
    if stored is None and (run is None or error):
        raise error or unknown_session(session)
    status = as_closed(stored.status if stored else Status(id=session), run)
    return Reading(status.replace(stalled=str(error)) if error else status, error)


def as_closed(status: Status, run: Run | None) -> Status:
    """The last status that the store has, corrected for a run that is no longer open."""
    return status.replace(
        status="idle",
        phase="closed",
        busy=False,
        running_calls=(),
        questions=(),
        stalled="its run was terminated; a message resumes it" if run and run.cut_off else None,
    )


async def _stalled(store: Store, session: str, reason: str) -> Status:
    """Busy, because signals may be waiting that the log does not show."""
    stored = await store.session(session)
    status = stored.status if stored else Status(id=session)
    phase = "starting" if status.phase == "closed" else status.phase
    return status.replace(phase=phase, busy=True, stalled=reason)


async def _with_workspace(runs: Runs, run: Run, status: Status) -> Status:
    name = status.workspace
    if name and not status.stalled and not await runs.is_polled(workspace_queue(run.task_queue, name)):
        remedy = f"perdure worker --role workspace --workspace {name}"
        return status.replace(stalled=f"no worker serves the workspace {name!r}; start one with `{remedy}`")
    return status
