"""The steps of a comparison that run outside the workflow."""

from ...plugin import AgentInput, Effect, Nothing, Record
from ..worktree.records import Replicated
from .records import Check, Ending, Verdict


class Sessions(Record):
    ids: tuple[str, ...]


class Replicas(Record):
    made: tuple[Replicated, ...]


class Launch(Record):
    session: str
    input: AgentInput | None = None
    """None to stop the attempt."""


class Judge(Record):
    replica: Replicated
    check: Check | None = None
    stop: bool = False
    """Stop the check, and judge without it unless it has ended."""


class Apply(Record):
    replica: Replicated
    expect: str | None = None
    """Refuse unless its files are still this tree."""


class Applied(Record):
    files: str = ""
    """The first of those that changed in the folder, one a line."""


class Discard(Record):
    replicas: tuple[Replicated, ...]


class Release(Record):
    losers: tuple[str, ...]
    winner: str | None = None
    input: AgentInput = AgentInput()
    """What the winner is resumed with."""


REPLICATE = Effect("replicate_folder", Sessions, Replicas)
ATTEMPT = Effect("run_attempt", Launch, Ending, "agent")
JUDGE = Effect("judge_attempt", Judge, Verdict)
APPLY = Effect("apply_attempt", Apply, Applied)
CLOSE = Effect("close_attempts", Sessions, Nothing, "agent")
DISCARD = Effect("discard_attempts", Discard, Nothing)
RELEASE = Effect("release_attempts", Release, Nothing, "agent")
