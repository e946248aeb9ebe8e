"""What a notification says, and where the worker sends it."""

from typing import Literal

from pydantic import Field

from ...plugin import Effect, Question, Record, Typed

Occasion = Literal["waiting", "finished", "failed"]


class WorkerConfig(Typed):
    command: tuple[str, ...] | None = Field(default=None, min_length=1)
    """A program and its arguments. It gets the notification as JSON on standard input."""
    webhook: str | None = Field(default=None, pattern=r"^https?://\S+$")
    """A URL to which the same JSON is posted."""
    headers: dict[str, str] = {}
    """For the webhook."""
    on: tuple[Occasion, ...] = ("waiting", "finished", "failed")
    timeout_seconds: float = Field(default=10, gt=0, le=120)


class Config(Typed):
    on: tuple[Occasion, ...] = ()
    """Filled in from `[worker.notify]` when the session starts."""


class Notification(Record):
    id: str
    """The same if a crash has it sent twice."""
    event: Occasion
    session: str
    title: str
    cwd: str | None = None
    text: str
    """One sentence for a person."""
    question: Question | None = None
    code: str | None = None


class Delivery(Record):
    problems: tuple[str, ...] = ()


NOTIFY = Effect("notify", Notification, Delivery, place="agent")
