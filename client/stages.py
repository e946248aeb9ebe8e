"""What a session's job or attempts do or wait for between its turns, as lists and `status` show it."""

from typing import TYPE_CHECKING

from ..core.wire import Status

if TYPE_CHECKING:
    from ..plugins.attempts.records import Comparison
    from ..plugins.ship.records import JobStatus


def job_in(status: Status) -> "JobStatus | None":
    """As it last showed itself in the session. Its records are loaded only if there is one."""
    if not (report := status.plugins.get("ship")):
        return None
    from ..plugins.ship.records import JobStatus

    return JobStatus.model_validate(report)


def wanted_of_user(status: Status) -> str | None:
    """Why the session cannot go on without a person: a question, a job that has stopped, or a pick."""
    if status.questions:
        return status.questions[0].title or "A question"
    if status.phase not in ("idle", "closed"):
        return None
    if (job := job_in(status)) and job.stage == "stopped":
        return job.line
    return "Pick one of the attempts" if (tried := _attempts_in(status)) and not tried.busy else None


def works_between_turns(status: Status) -> bool:
    """Its attempts run, or its job's check does."""
    job, tried = job_in(status), _attempts_in(status)
    return bool((tried and tried.busy) or (job and job.stage in ("starting", "working", "checking")))


def _attempts_in(status: Status) -> "Comparison | None":
    """Unless they are over."""
    if not status.plugins.get("attempts"):
        return None
    from ..plugins.attempts.records import comparison_in

    return tried if (tried := comparison_in(status)) and not tried.over else None
