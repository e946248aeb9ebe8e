"""The job that a session works for, as lists and `status` show it."""

from typing import TYPE_CHECKING

from ..core.wire import Status

if TYPE_CHECKING:
    from ..plugins.ship.records import JobStatus


def job_in(status: Status) -> "JobStatus | None":
    """As it last showed itself in the session. Its records are loaded only if there is one."""
    if not (report := status.plugins.get("ship")):
        return None
    from ..plugins.ship.records import JobStatus

    return JobStatus.model_validate(report)
