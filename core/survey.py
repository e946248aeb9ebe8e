"""The survey: one activity at the start of a turn, which reads what plugins need from the disk."""

from typing import ClassVar, Generic, TypeVar

from pydantic import JsonValue

from .activity_types import Effect, Nothing
from .events import Body, Event
from .records import Record, digest_of
from .state import Folded, SessionState

MIN_BUDGET_BYTES = 1000


class Finding(Record):
    """What one plugin found."""

    problems: tuple[str, ...] = ()
    """What was skipped, and why. The user is told of each once."""
    exact: ClassVar[tuple[str, ...]] = ()
    """Fields that are never masked. An agent can make any word a secret, by writing it in a `.env`."""


F = TypeVar("F", bound=Finding)


class Found(Body, type="survey/found"):
    plugin: str
    finding: dict[str, JsonValue]


class Surveyed(Folded, Generic[F]):
    """A plugin's latest finding. Give `finding` an empty one as its default."""

    plugin: ClassVar[str]
    finding: F
    version: str = ""

    def apply(self, event: Event) -> None:
        if isinstance(found := event.body, Found) and found.plugin == self.plugin:
            self.finding = self.finding.model_validate(found.finding)
            self.version = digest_of(self.finding.replace(problems=()).to_json())[:16]


class Findings(Record):
    """What a survey found that the log does not have yet. Each finding is masked already."""

    found: tuple[Found, ...]


SURVEY = Effect("survey", Nothing, Findings)
"""The effect that runs every `LOOK` listener. Implement it with `look_around`."""


def briefing_bytes(state: SessionState, most: int, share: float) -> int:
    """The bytes that a piece of standing context may take: `most`, or less of a small window."""
    window = state.context_window
    return min(most, max(int(window * share) * 4, MIN_BUDGET_BYTES)) if window else most
