"""The events and effects of an answer that must satisfy a JSON Schema."""

from pydantic import Field

from .. import events as ev
from ..calls import Effect, Nothing
from ..messages import Text
from ..records import Record, Typed
from ..state import Folded


class Config(Typed):
    retries: int = Field(default=3, ge=0)
    """How often the model may correct its answer before the turn fails."""
    timeout: int = Field(default=20, ge=1)
    """The seconds that checking one answer may take."""


class AnswerRejected(ev.Body, type="output/rejected"):
    problems: tuple[str, ...]


class Rejections(Folded):
    count: int = 0
    """In this turn."""
    unchecked: bool = False
    """The schema may have changed since the session started."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.TurnStart():
                self.count = 0
            case AnswerRejected():
                self.count += 1
            case ev.SessionConfigured() | ev.EndSeed():
                self.unchecked = True
            case ev.AnswerSet():
                self.unchecked = False
            case _:
                pass


class Verdict(Record):
    answer: tuple[Text, ...] = ()
    problems: tuple[str, ...] = ()


CHECK_SCHEMA = Effect("check_schema", Nothing, Nothing, "agent")
CHECK_ANSWER = Effect("check_answer", Nothing, Verdict, "agent")
