"""What a job sees and remembers, and the activities by which it acts. None of it holds a forge's comments."""

from typing import Literal

from ...plugin import Answer, Effect, EndReason, Head, Nothing, Operation, Record
from .forge import Check, Look, MergeResult, Pull, Repo
from .records import JobStatus, ShipInput, Staged

MAX_COMMENTS = 50
"""In one round. The rest come in the next."""
REMEMBERED = 1000
"""How many ids of each kind a job keeps. Its marks on the forge stand for earlier comments."""
RATE_LIMITED = "FORGE_RATE_LIMIT"
PASSING = ("FORGE_UNAVAILABLE", RATE_LIMITED)
DELETED = "UNKNOWN_SESSION"


class Plan(Record):
    """What is fixed when a job starts. It can reach no other repository or branch."""

    session: str
    repo: Repo
    branch: str
    base: str
    issue: int | None = None
    title: str
    home: str
    """The user's clone."""

    def mark(self, *act: object) -> str:
        return ":".join(map(str, (self.branch, *act)))


class Begin(Record):
    job: str
    input: ShipInput


class Begun(Record):
    plan: Plan
    brief: str = ""
    """The task for the agent. The issue is read only this once, so no later edit reaches the model."""
    check: str = ""
    """The project's usual one."""
    pull: Pull | None = None
    earlier: JobStatus | None = None
    """Of a run of this job that was cancelled, was terminated or has ended."""
    ordered: bool = False
    """That run gave the agent its task, and the agent completed its last turn."""


class Where(Record):
    plan: Plan
    pull: int | None = None
    answered: tuple[str, ...] = ()


class SessionSeen(Record):
    head: Head
    resting: bool = True
    turn: int = 0
    reason: EndReason | None = None
    order: str | None = None
    read: bool = False
    answer: Answer | None = None
    may_ask: bool = True
    cost: float | None = 0


class Seen(Record):
    session: SessionSeen
    look: Look | None = None
    """Without its comments."""
    comments: tuple[str, ...] = ()
    """The ids of those by people with write access that have no reply of ours."""
    trouble: str | None = None
    """Why the forge could not be read."""
    passing: bool = False
    hold_seconds: float = 0
    """How long the forge wants no request."""


class Order(Record):
    """What the agent is sent to work on."""

    id: str = ""
    at: str | None = None
    """The commit that the pull request had then."""
    task: bool = False
    comments: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    conflicts: tuple[str, ...] = ()
    failure: str | None = None
    """The output of the project's check."""
    refusal: str | None = None
    """What the user would not have pushed."""


class Give(Where):
    order: Order
    brief: str = ""
    check: str = ""
    attempted: bool = False
    """The worktree has the winning attempt's work."""


class Prepare(Record):
    plan: Plan
    base: str
    turn: int
    message: str
    """For a commit of what the agent left uncommitted."""
    tip: str | None = None
    """The remote branch as it was last seen."""
    update: bool = False
    """Merge the base even with no conflict."""
    prod: bool = False


class Concern(Record):
    """Why a person must agree to a push."""

    id: str
    """The same for the same content."""
    title: str
    detail: str


class Work(Record):
    """The worktree as one commit that has all of the remote branch."""

    commit: str
    tip: str | None = None
    conflicts: tuple[str, ...] = ()
    """With these, a merge is under way and there is nothing to push."""
    empty: bool = False
    """It differs in nothing from the base."""
    has_ci: bool = False
    concerns: tuple[Concern, ...] = ()
    passed: bool | None = None
    output: str = ""


class Push(Record):
    plan: Plan
    commit: str
    tip: str | None = None


class Pushed(Record):
    done: bool
    """False if somebody has changed the branch meanwhile."""


class Litter(Record):
    turn: int
    """The agent's last turn before the files appeared."""


class Post(Where):
    kind: Literal["reply", "report", "note"]
    """The agent's reply to the comment `key`, its answer to the order `key`, or the job's own `text`."""
    key: str
    text: str = ""


class Merge(Where):
    commit: str


class Show(Record):
    session: str
    staged: Staged | None = None
    close: bool = False


class Survey(Record):
    plan: Plan
    pushed: str


class Surveyed(Record):
    worktree: str
    unpushed: bool


class Tidy(Record):
    plan: Plan
    pull: Pull
    worktree: str | None = None
    """To be removed."""


class Memory(Record):
    """All that one run of a job hands to the next."""

    input: ShipInput
    status: JobStatus
    plan: Plan
    brief: str = ""
    usual_check: str = ""
    rounds: int = 0

    attempted: bool | None = None
    """Whether an attempt won, once they are over."""
    tasked: bool = False
    order: Order | None = None
    """The latest, until its outcome is on the forge."""
    turn: int | None = None
    """The agent's last turn whose changes were committed."""
    work: Work | None = None
    """A commit on its way to the forge."""
    failed: str | None = None
    """The last commit for whose failed check the agent was sent back."""
    approved: tuple[str, ...] = ()
    questions: int = 0
    """How many were answered, so that no answer serves twice."""

    pull: int | None = None
    tip: str | None = None
    """The remote branch as it was last seen."""
    head: str | None = None
    """The last commit on it that passed the check here, or that the user had pushed all the same."""
    unchecked: str | None = None
    """The last of that second kind. Only a person merges it."""
    head_since: float | None = None
    """When the pull request was first seen to have it."""
    tried: tuple[str, ...] = ()
    """What the forge showed and the job has dealt with: heads, conflicts, checks and notes."""
    excused: tuple[str, ...] = ()
    """The checks that failed on the base too."""
    owed: tuple[str, ...] = ()
    """The comments that the agent was given."""
    answered: tuple[str, ...] = ()
    news: tuple[str, ...] = ()
    news_since: float = 0
    expects_checks: bool = False
    refusal: str | None = None
    """Why the forge would not merge."""
    refused_at: float = 0
    behind: bool = False
    """It said that the base must be merged in first."""
    doubted_since: float | None = None
    """Since when it reports a conflict that git has not found."""
    prodded: bool = False
    """It was given an empty commit for that."""
    pause: float = 0

    @property
    def check(self) -> str:
        return self.usual_check if self.input.check is None else self.input.check.strip()

    def on_terms(self, **changes: object) -> "Memory":
        """What passed one check has not passed another."""
        new = self.replace(input=self.input.replace(**changes))
        return new if new.check == self.check else new.replace(turn=None, work=None, failed=None, head=None)

    def adding(self, field: Literal["tried", "answered", "approved", "excused"], *ids: str) -> "Memory":
        return self.replace(**{field: tuple(dict.fromkeys((*getattr(self, field), *ids)))[-REMEMBERED:]})


class Continued(Record):
    """The input of a run that continues another."""

    continued: Memory


BEGIN = Operation("ship_begin", Begin, Begun, "workspace")
LOOK = Operation("ship_look", Where, Seen)
SHOW = Operation("ship_show", Show, Nothing)
GIVE = Effect("ship_order", Give, Nothing, "agent")
PREPARE = Effect("ship_prepare", Prepare, Work)
NOTE_LITTER = Effect("ship_note_litter", Litter, Nothing)
PUSH = Operation("ship_push", Push, Pushed, "workspace")
OPEN_PULL = Effect("ship_open_pull", Where, Pull, "agent")
POST = Effect("ship_post", Post, Nothing, "agent")
MERGE = Operation("ship_merge", Merge, MergeResult)
SURVEY = Effect("ship_survey", Survey, Surveyed)
TIDY = Operation("ship_tidy", Tidy, Nothing, "workspace")
