"""Background jobs: their state, their events, and the effects that reach their processes."""

from typing import Any, Literal

from ...plugin import Body, Description, Effect, Event, Folded, Nothing, Record
from ...plugin.events import EndSeed, UserMessage

KEPT_JOBS = 100
"""Past this many, the oldest job whose end the model has seen is forgotten."""


class Ending(Record):
    status: Literal["completed", "failed", "killed"]
    exit_code: int | None = None
    detail: str | None = None


class Job(Record):
    id: str
    key: str
    """That of the call which started it, by which the workspace knows its process."""
    command: str
    offset: int = 0
    """How much of its output the model has read."""
    stopping: bool = False
    ending: Ending | None = None
    told: bool = False
    """The model needs no notice of its end."""

    @property
    def status(self) -> str:
        return self.ending.status if self.ending else "stopping" if self.stopping else "running"

    @property
    def notice_id(self) -> str:
        return f"job-end-{self.key}"


class JobStarted(Body, type="job/start"):
    id: str
    key: str
    command: str


class JobRead(Body, type="job/read"):
    id: str
    offset: int
    saw_end: bool


class JobStopping(Body, type="job/kill"):
    id: str
    reason: str | None = None


class JobEnded(Body, type="job/end"):
    id: str
    ending: Ending
    woke: bool = False
    """Its notice started a turn."""


class JobsState(Folded):
    jobs: dict[str, Job] = {}
    started: int = 0
    wakes: int = 0
    """Turns that notices have started since the owner's last message."""

    @property
    def running(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.ending is None]

    @property
    def untold(self) -> list[Job]:
        return [job for job in self.jobs.values() if job.ending and not job.told]

    def apply(self, event: Event) -> None:
        match event.body:
            case JobStarted() as started:
                self._add(Job(**dict(started)))
            case JobRead(id=id, offset=offset, saw_end=saw_end):
                self._change(id, offset=offset, told=saw_end or self.jobs[id].told)
            case JobStopping(id=id):
                self._change(id, stopping=True, told=True)
            case JobEnded(id=id, ending=ending, woke=woke):
                self._change(id, ending=ending)
                self.wakes += woke
            case UserMessage(source=source) if source.kind in ("user", "agent"):
                self.wakes = 0
            case UserMessage(id=id):
                for job in self.untold:
                    self._change(job.id, told=job.notice_id == id)
            case EndSeed(inherited=True):
                self.jobs, self.wakes = {}, 0

    def _add(self, job: Job) -> None:
        if len(self.jobs) >= KEPT_JOBS:
            self.jobs.pop(next((old.id for old in self.jobs.values() if old.ending and old.told), ""), None)
        self.jobs[job.id] = job
        self.started += 1

    def _change(self, id: str, **changes: object) -> None:
        self.jobs[id] = self.jobs[id].replace(**changes)


class Watch(Record):
    key: str


class Read(Record):
    key: str
    offset: int
    max_bytes: int


class Printed(Record):
    text: str
    offset: int
    ending: Ending | None = None


class Stop(Record):
    keys: tuple[str, ...]


WATCH_JOB = Effect("watch_job", Watch, Ending)
READ_JOB = Effect("read_job", Read, Printed)
STOP_JOBS = Effect("stop_jobs", Stop, Nothing)


def headline(report: dict[str, Any]) -> Description | None:
    count = sum(job["status"] == "running" for job in report["jobs"])
    return Description(text=f"{count} {'job' if count == 1 else 'jobs'}") if count else None
