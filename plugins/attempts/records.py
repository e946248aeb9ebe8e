"""A comparison of several attempts at one task, and the check that judges them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from ...plugin import (
    Adjustable,
    Blob,
    Body,
    Description,
    EndReason,
    Event,
    Folded,
    Operation,
    Prompt,
    Record,
    Status,
    Typed,
    Usage,
)
from ...plugin.events import EndSeed, SessionMoved, SessionOpened
from ..worktree.records import Replicated

SIGNAL = "attempts"
MAX_ATTEMPTS = 8
CHECK_SECONDS = 1800
MAX_CHECK_CHARS = 10_000


class Check(Record):
    """A command to run in a session's folder and sandbox. The session is not woken, and may be closed."""

    session: str
    key: str
    """The command runs once for each key. A repeat gets the same result."""
    command: str = Field(min_length=1, max_length=MAX_CHECK_CHARS)
    timeout_seconds: float = Field(default=CHECK_SECONDS, gt=0)


class Checked(Record):
    exit_code: int | None = None
    """None if it did not run to its end. The last line of `output` then says why."""
    output: str = ""
    """With secrets masked. Of a long one, the start and the end."""
    timed_out: bool = False

    @property
    def passed(self) -> bool:
        return self.exit_code == 0


class Compare(Typed):
    """Asks a session to have several forks try one task."""

    id: str = Field(default="", max_length=200)
    """Give one to make redelivery harmless."""
    prompt: Annotated[Prompt, BeforeValidator(lambda v: {"text": v} if isinstance(v, str) else v)]
    count: int = Field(default=3, ge=2, le=MAX_ATTEMPTS)
    models: tuple[Annotated[str, Field(min_length=1, max_length=500)], ...] = ()
    """The attempts take them in turn. By default, all have the session's model."""
    check: str | None = Field(
        default=None, pattern=r"^[^\x00]*[^\x00\s][^\x00]*$", max_length=MAX_CHECK_CHARS
    )
    """A shell command. Without one, a person picks."""
    check_timeout_seconds: float = Field(default=CHECK_SECONDS, gt=0, le=86400)
    pick: Literal["smallest", "ask"] = "smallest"
    keep_winner: bool = True
    """The winner's session stays, and moves to the folder."""


class Patch(Record):
    path: str
    added: int = 0
    removed: int = 0
    text: str = ""


class Evidence(Record):
    """All that there is to see of an attempt. It outlasts the attempt's session."""

    patches: tuple[Patch, ...] = ()
    """As many as fit in the limits."""
    output: str = ""
    """The check's."""


class Verdict(Record):
    files: int = 0
    added: int = 0
    removed: int = 0
    binaries: int = 0
    check: Literal["passed", "failed", "timed out", "not run"] = "not run"
    exit_code: int | None = None
    flags: tuple[str, ...] = ()
    """Why its check cannot be trusted."""
    notes: tuple[str, ...] = ()
    tree: str | None = None
    """A git tree of the files that were judged."""
    evidence: Blob | None = None


class Ending(Record):
    reason: EndReason
    answer: str = ""
    """Its start."""
    model: str | None = None
    usage: Usage = Usage()
    cost: float | None = 0
    steps: int = 0


class Attempt(Record):
    number: int
    session: str
    model: str | None = None
    replica: Replicated | None = None
    ending: Ending | None = None
    verdict: Verdict | None = None

    @property
    def objection(self) -> str | None:
        """Why it does not win by itself."""
        ending, verdict = self.ending, self.verdict
        if not (ending and verdict):
            return "checking" if ending else "working"
        if ending.reason.kind != "completed":
            kind = "out of budget" if ending.reason.code == "BUDGET" else _UNFINISHED.get(ending.reason.kind)
            return kind or "unfinished"
        if not verdict.files:
            return "changed nothing"
        if verdict.check != "passed":
            return "not checked" if verdict.check == "not run" else f"check {verdict.check}"
        return "passed, but flagged" if verdict.flags else None

    @property
    def result(self) -> str:
        return self.objection or "passed"


_UNFINISHED = {"aborted": "cancelled", "error": "failed"}

Stage = Literal["preparing", "running", "undecided", "applying", "clearing", "applied", "discarded", "failed"]


class Comparison(Record):
    id: str
    task: str
    """Its start."""
    folder: str
    turn: int = 0
    """The session's last, when the comparison began."""
    check: str | None = None
    stage: Stage = "preparing"
    attempts: tuple[Attempt, ...]
    picked: int | None = None
    """The number of the attempt whose work is applied."""
    by_person: bool = False
    halted: bool = False
    """The attempts were told to stop."""
    problem: str | None = None

    @property
    def busy(self) -> bool:
        return self.stage in ("preparing", "running", "applying", "clearing")

    @property
    def over(self) -> bool:
        return self.stage in ("applied", "discarded", "failed")

    @property
    def winner(self) -> Attempt | None:
        return self.attempts[self.picked - 1] if self.picked else None

    @property
    def best(self) -> Attempt | None:
        """Of those with no objection: the fewest binary files, then lines, then tokens."""
        ranked = [
            ((verdict.binaries, verdict.added + verdict.removed, ending.usage.total_tokens), each.number)
            for each in self.attempts
            if (verdict := each.verdict) and (ending := each.ending) and not each.objection
        ]
        return self.attempts[min(ranked)[1] - 1] if ranked else None

    def summary(self) -> str:
        match self.stage:
            case "preparing" | "running":
                done = sum(each.verdict is not None for each in self.attempts)
                return f"Comparing {len(self.attempts)} attempts, of which {done} are done."
            case "applying":
                return f"Applying attempt {self.picked}."
            case "clearing":
                return "Removing the attempts."
            case "applied":
                applied = f"Attempt {self.picked} was applied to {self.folder}."
                return f"{applied} {self.problem or 'The others were removed.'}"
            case "discarded":
                return f"Nothing was applied. {self.problem or 'The attempts were removed.'}"
            case "failed":
                return f"The attempts could not start: {self.problem}"
            case "undecided":
                return (
                    f"{self.problem or self._why_undecided()} Nothing was applied, and every attempt is kept."
                )

    def _why_undecided(self) -> str:
        if self.halted:
            return "The attempts were stopped."
        if best := self.best:
            return f"Attempt {best.number} has the smallest passing diff."
        return "No attempt passed cleanly." if self.check else "The attempts are done."

    def report(self) -> dict[str, Any]:
        """With what front ends would otherwise each have to work out."""
        attempts = [each.to_data() | {"result": each.result} for each in self.attempts]
        best = {"best": self.best.number} if self.best else {}
        return self.to_data() | {"attempts": attempts, "summary": self.summary()} | best


class Started(Body, type="attempts/started"):
    request: Compare
    comparison: Comparison
    share: Adjustable
    """The budget of each attempt."""

    def describe(self) -> Description:
        check = f"\nCheck: {self.comparison.check}" if self.comparison.check else ""
        return Description(
            text=f"{self.request.count} attempts at this task:", detail=self.comparison.task + check
        )


class Progressed(Body, type="attempts/progressed"):
    attempt: Attempt

    def describe(self) -> Description | None:
        attempt = self.attempt
        return attempt.verdict and Description(text=f"Attempt {attempt.number}: {attempt.result}.")


class Staged(Body, type="attempts/staged"):
    stage: Stage
    picked: int | None = None
    by_person: bool = False
    halted: bool = False
    problem: str | None = None
    summary: str | None = None
    """Once the comparison rests."""

    def describe(self) -> Description | None:
        return (
            Description(text=self.summary, tone="warning" if self.problem else None) if self.summary else None
        )


class Comparing(Folded):
    """The session's latest comparison."""

    comparison: Comparison | None = None
    request: Compare | None = None
    share: Adjustable = Adjustable()
    started_at: int = 0
    """The seq at which the attempts are cut off."""
    attempt_in: Comparison | None = None
    """For a session that is itself an attempt, while it is in its worktree."""

    def apply(self, event: Event) -> None:
        now = self.comparison
        match event.body:
            case Started(request=request, comparison=comparison, share=share):
                self.request, self.comparison, self.share = request, comparison, share
                self.started_at = event.seq
            case Progressed(attempt=new) if now:
                attempts = tuple(new if old.number == new.number else old for old in now.attempts)
                self.comparison = now.replace(attempts=attempts)
            case Staged() as staged if now:
                self.comparison = now.replace(**staged.model_dump(exclude={"summary"}))
            case SessionOpened(header=header) if now:
                if any(each.session == header.id for each in now.attempts):
                    self.attempt_in = now
            case EndSeed(inherited=True):
                self.comparison = self.request = None
            case SessionMoved():
                self.attempt_in = None


def comparison_in(status: Status) -> Comparison | None:
    report = status.plugins.get(SIGNAL)
    return Comparison.model_validate(report) if report else None


def headline(report: dict[str, Any]) -> Description | None:
    comparison = Comparison.model_validate(report)
    if comparison.over:
        return None
    return Description(text="attempts: running" if comparison.busy else "attempts: /attempts pick N")


class Run(Record):
    session: str
    request: Compare
    """With an `id`."""


RUN_CHECK = Operation("run_check", Check, Checked, "workspace")
RUN_ATTEMPTS = Operation("run_attempts", Run, Comparison)
"""Starts a comparison in a session unless it has that one, and waits until it rests."""
