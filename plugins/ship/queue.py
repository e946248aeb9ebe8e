"""A queue of labelled issues: its input and status, and how it shares out its budget."""

import re
from typing import Self

from pydantic import Field, model_validator

from ...plugin import Nothing, Operation, Record, digest_of, one_line
from .forge import Repo
from .records import JobStatus, ShipInput

QUEUE_TYPE = "AgentShipQueue"
"""The name by which Temporal starts a queue."""
MAX_FAILURES_SHOWN = 10
MAX_UNREAD_SHOWN = 20
STARTING = "starting"
"""What a queue waits for until it has looked at the forge on its present terms."""


def queue_id(folder: str, label: str) -> str:
    """One clone has one queue for each label."""
    name = re.sub(r"[^a-z0-9_]+", "-", f"{folder.rpartition('/')[2][:30]}-{label[:30]}".lower()).strip("-")
    return f"{name}-{digest_of(f'{folder} {label.lower()}'.encode())[:4]}:queue"


class QueueInput(ShipInput):
    """Starts a queue. `max_cost` is for all of its jobs together, and each job gets the other options."""

    label: str = Field(max_length=100)
    at_once: int = Field(default=3, ge=1, le=20)
    """How many jobs may be open. One that waits for a review or for its user counts."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not self.label or "," in self.label or self.label != self.label.strip():
            raise ValueError("give one label, with no comma in it and no space around it")
        if self.issue or self.notify:
            raise ValueError("a queue takes no `issue` and no `notify`")
        self.for_job("any", None, "")
        return self

    def for_job(self, issue: str, max_cost: float | None, queue: str) -> ShipInput:
        same = {name: getattr(self, name) for name in ShipInput.model_fields}
        return ShipInput(**same | {"issue": issue, "max_cost": max_cost, "notify": queue})


class Taken(Record):
    number: int
    session: str
    line: str = "starting"
    """Its stage, and what it waits for."""
    pull_url: str | None = None
    cost: float = 0
    allowed: float | None = None
    """Its share of the budget, or what its user has made of that since."""

    def as_in(self, status: JobStatus) -> "Taken":
        cost = (self.allowed or 0) if status.cost is None else status.cost
        return self.replace(
            line=one_line(status.line, 200), pull_url=status.pull_url, cost=max(self.cost, cost)
        )


class QueueStatus(Record):
    """The answer to a queue's query `status`."""

    id: str
    label: str = ""
    repo: Repo | None = None
    waiting: str = STARTING
    """What keeps it from taking another issue."""
    at_once: int = 0
    max_cost: float | None = None
    jobs: tuple[Taken, ...] = ()
    """Those that are open."""
    ended: int = 0
    spent: float = 0
    """By the jobs that have ended."""
    backlog: int = 0
    ignored: int = 0
    """Issues that wait for their turn, and those labelled by someone without write access, when last seen."""
    unread: tuple[int, ...] = ()
    """The first issues by strangers that have changed since someone with write access last acted on them."""
    failures: tuple[str, ...] = ()
    """The latest jobs that could not begin. Their issues are tried again when the queue is started again."""

    @property
    def cost(self) -> float:
        return self.spent + sum(job.cost for job in self.jobs)

    @property
    def room(self) -> int:
        return max(self.at_once - len(self.jobs), 0)

    def share(self) -> float | None:
        """What the next job may spend: None without a budget, and 0 if too little is left to begin one.

        The shares of open jobs are set aside, so all jobs together keep the budget as closely as each keeps
        its own. What a job leaves goes to later ones. No job begins with less than one has cost on average.
        """
        if self.max_cost is None:
            return None
        free = self.max_cost - self.spent - sum(max(job.cost, job.allowed or 0) for job in self.jobs)
        least = max(self.spent / max(self.ended, 1), self.max_cost / 10_000)
        return max(free / max(self.room, 1), least) if free >= least else 0


class Queued(Record):
    """What a run hands to the next."""

    input: QueueInput
    status: QueueStatus
    failed: tuple[int, ...] = ()
    pause: float = 0


class Clone(Record):
    cwd: str


class Search(Record):
    repo: Repo
    label: str
    known: tuple[int, ...]
    """The issues whose jobs are open or could not begin."""
    wanted: int


class Found(Record):
    fresh: tuple[int, ...] = ()
    running: tuple[Taken, ...] = ()
    """Jobs that an earlier queue or a person has started."""
    known: tuple[int, ...] = ()
    """Those of `Search.known` that still have the label."""
    backlog: int = 0
    ignored: int = 0
    unread: tuple[int, ...] = ()


class Start(Record):
    session: str
    input: ShipInput


class Jobs(Record):
    open: tuple[Taken, ...] = ()
    ended: tuple[Taken, ...] = ()
    failed: tuple[Taken, ...] = ()
    """They ended before they had a session, so nothing was done or spent."""


LOCATE = Operation("ship_queue_locate", Clone, Repo)
SEARCH = Operation("ship_queue_search", Search, Found)
START = Operation("ship_queue_start", Start, Nothing)
FOLLOW = Operation("ship_queue_follow", Jobs, Jobs)
