"""A job's input and status, and what its agent's session logs of it."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ...plugin import (
    Answer,
    Body,
    Description,
    Event,
    Folded,
    Options,
    Question,
    Record,
    Typed,
    digest_of,
    shorten,
)
from ...plugin import events as ev
from ..attempts.records import MAX_ATTEMPTS, MAX_CHECK_CHARS
from .addresses import parse_issue
from .forge import Repo

JOB_TYPE = "AgentShip"
"""The name by which Temporal starts a job."""
ENTRY = "ship"
MAX_POST_CHARS = 30_000
_SUFFIX = ":job"

Stage = Literal["starting", "working", "checking", "waiting", "stopped", "merged", "closed", "cancelled"]
"""A `stopped` job waits for its user. The last three are the ways to end."""
ENDINGS = ("merged", "closed", "cancelled")


def session_of_issue(repo: Repo, number: int) -> str:
    name = re.sub(r"[^a-z0-9_]+", "-", repo.name.lower())[:30].strip("-") or "issue"
    return f"{name}-{number}-{digest_of(repo.identity.encode())[:4]}"


def job_of(session: str) -> str:
    return session + _SUFFIX


def job_id(repo: Repo, number: int) -> str:
    """The workflow id under which an issue is shipped only once."""
    return job_of(session_of_issue(repo, number))


class Terms(Typed):
    """What the `configure` signal can change while a job runs."""

    check: str | None = Field(default=None, max_length=MAX_CHECK_CHARS, pattern=r"^[^\x00]*$")
    """The command that must pass before a push. By default, the project's usual one. Empty for none."""
    merge: bool = False
    """Merge the pull request once its checks and required reviews pass."""
    max_rounds: int = Field(default=10, ge=0, le=10_000)
    """How often the job may send the agent back to work."""


class ShipInput(Terms, Options):
    """Starts a job. The options are those of its agent, and `cwd` is a clone of the repository."""

    issue: str | None = Field(default=None, max_length=2048)
    """The issue's URL."""
    task: str | None = Field(default=None, max_length=100_000)
    """What to do, or with `issue`, what to add to it."""
    base: str | None = Field(default=None, min_length=1, max_length=250)
    """The branch to merge into. By default, the repository's default."""
    attempts: int = Field(default=1, ge=1, le=MAX_ATTEMPTS)
    """Begin with the best of this many tries."""
    models: tuple[Annotated[str, Field(min_length=1, max_length=500)], ...] = ()
    """The models of those tries, in turn."""
    poll_seconds: float = Field(default=15, ge=0.1, le=3600)
    """The shortest pause between two looks at the forge. With no news it grows twentyfold."""
    checks_appear_seconds: float = Field(default=120, ge=0, le=86_400)
    """How long a commit is given to get all of its checks, before `merge` applies."""
    notify: str | None = None
    """A workflow that gets the signal `job`, with the status, whenever that changes."""

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if not (self.issue or (self.task or "").strip()):
            raise ValueError("give an `issue` or a `task`")
        if self.workspace:
            raise ValueError("a job cannot use a workspace worker, which must not get the forge's token")
        return self

    @property
    def options(self) -> Options:
        return Options(**{name: getattr(self, name) for name in Options.model_fields})

    def session_under(self, job: str) -> str:
        """Whatever a job's own id is, one issue has one session. Raises `SetupError`."""
        if job.endswith(_SUFFIX):
            return job.removesuffix(_SUFFIX)
        issue = parse_issue(self.issue) if self.issue else None
        return session_of_issue(*issue) if issue else f"{job}-agent"


class JobStatus(Record):
    """The answer to a job's query `status`, and its result."""

    id: str
    session: str | None = None
    """That of its agent, once it is open."""
    stage: Stage = "starting"
    waiting: str = ""
    """What it does or waits for, or how it ended."""
    question: Question | None = None
    """What it asks of its user, through the session."""
    title: str = ""
    issue: str | None = None
    branch: str | None = None
    check: str | None = None
    pull_url: str | None = None
    rounds: int = 0
    max_rounds: int = 0
    cost: float | None = 0
    """None once tokens were spent at an unknown price."""

    @property
    def ended(self) -> bool:
        return self.stage in ENDINGS

    @property
    def final(self) -> bool:
        """A cancelled job goes on when it is started again. These do not."""
        return self.stage in ("merged", "closed")

    @property
    def line(self) -> str:
        return f"{self.stage}: {self.waiting}" if self.waiting else self.stage


class Config(Typed):
    """A job sets this for the session that it starts."""

    job: str = ""
    session: str = ""
    """A fork has the same config, and no job."""
    home: str = ""
    base: str = ""


class Staged(Typed):
    """The signal by which a job shows its status in the session."""

    status: JobStatus
    moved_to: str | None = None
    """The session's folder, now that its worktree is gone."""


class Ordered(Typed):
    """The signal by which a job gives its agent work."""

    id: str
    text: str
    comments: tuple[str, ...] = ()
    """The ids of those that are to be answered."""


class JobChanged(Body, type="ship/stage"):
    status: JobStatus

    def describe(self) -> Description:
        status = self.status
        link = status.pull_url if status.stage in ("waiting", "stopped", *ENDINGS) else None
        text = f"Job {status.line}" + (f" · {link}" if link else "")
        return Description(text=text, link=link, tone="warning" if status.stage == "stopped" else None)


class OrderTaken(Body, type="ship/order"):
    id: str
    comments: tuple[str, ...] = ()


class Replied(Body, type="ship/reply"):
    comment: str
    text: str


class Rested(Body, type="ship/rested"):
    """Nothing more will happen in the worktree without new input."""


class ShipState(Folded):
    status: JobStatus | None = None
    resting: bool = True
    order: str | None = None
    read: bool = False
    """The model has been given the order."""
    asked: tuple[str, ...] = ()
    replies: dict[str, str] = {}
    """By comment, for the latest order that had any."""
    said: str = ""
    """The model's last text in the turn at hand."""
    report: str | None = None
    """The answer to the order. What the agent tells its user in later turns is not for the forge."""
    answer: Answer | None = None
    """To the job's question."""

    def apply(self, event: Event) -> None:
        match event.body:
            case JobChanged(status=status):
                if status.question != (self.status and self.status.question):
                    self.answer = None
                self.status = status
            case OrderTaken(id=id, comments=comments):
                self.order, self.read, self.report, self.resting = id, False, None, False
                if comments:
                    self.asked, self.replies = comments, {}
            case ev.UserMessage(id=id) if id == self.order:
                self.read = True
            case Replied(comment=comment, text=text):
                self.replies[comment] = text
            case ev.TurnStart():
                self.resting, self.said = False, ""
            case ev.AssistantMessage(message=message) if message.text.strip():
                self.said = shorten(message.text.strip(), MAX_POST_CHARS)
            case ev.TurnEnd(reason=ev.EndReason(kind="completed")) if self.read and self.report is None:
                self.report = self.said
                self.replies = dict.fromkeys(self.asked, self.said) | self.replies
            case ev.PersonAnswered(id=id, answer=Answer() as answer):
                if self.status and self.status.question and self.status.question.id == id:
                    self.answer = answer
            case Rested() | ev.SessionClosed():
                self.resting = True
            case ev.EndSeed(inherited=True):
                self.status, self.asked, self.replies = None, (), {}


def headline(report: dict[str, Any]) -> Description:
    return Description(text=f"job {shorten(JobStatus.model_validate(report).line, 60)}")
