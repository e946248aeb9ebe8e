"""A session's goal, and the event that changes it."""

from typing import Any, Literal

from ...plugin import Body, Description, Event, Folded, Record
from ...plugin.events import EndSeed, TurnStart, UserMessage

GoalPhase = Literal["active", "paused", "blocked", "complete"]


class Goal(Record):
    id: str
    revision: int = 1
    """Grows with every change but the start of a round."""
    objective: str
    phase: GoalPhase = "active"
    reason: str | None = None
    """Why it is paused or blocked."""
    rounds: int = 0
    max_rounds: int

    def revised(self, **changes: object) -> "Goal":
        return self.replace(**changes, revision=self.revision + 1)


class GoalChanged(Body, type="goal/change"):
    goal: Goal | None = None
    """None when it was cleared."""


class GoalState(Folded):
    goal: Goal | None = None
    asked_by_person: bool = False
    """The latest turn has a message from the user."""

    def apply(self, event: Event) -> None:
        match event.body:
            case GoalChanged(goal=goal):
                self.goal = goal
            case TurnStart():
                self.asked_by_person = False
            case UserMessage(source=source) if source.kind == "user":
                self.asked_by_person = True
            case EndSeed(inherited=True) if self.goal and self.goal.phase == "active":
                self.goal = self.goal.revised(phase="paused", reason="the session was forked")


def headline(report: dict[str, Any]) -> Description | None:
    return Description(text=f"goal {report['phase']}")
