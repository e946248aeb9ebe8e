"""What can be waited for, and the events of a wait."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ...plugin import Description, Event, Folded, Record, one_line
from ...plugin.events import StepEnd
from ..budget.records import Pausing, Unpausing, moment

WAIT_FOR = "wait_for"
MAX_SECONDS = 30 * 86_400
NOT_YET = "NOT_YET"
"""The code of a look that found the condition unmet."""
READ_TO = "job_offset"
"""In a result's `meta`: how much of the job's output the model has now seen."""

Timeout = Annotated[int, Field(gt=0, le=MAX_SECONDS, description="When to give up. Days are fine.")]
JobId = Annotated[str | None, Field(description="Until this job ends, or prints `pattern`.")]
Pattern = Annotated[
    str | None, Field(max_length=1000, description="A regex for a line that you have not read yet.")
]
Port = Annotated[int | None, Field(gt=0, lt=65536, description="Until this port of localhost is open.")]
FilePath = Annotated[
    str | None, Field(max_length=4096, description="Until this file is created, changed or removed.")
]
Script = Annotated[
    str | None, Field(max_length=20_000, description="Until this bash command exits with 0. It is repeated.")
]
Every = Annotated[
    int | None, Field(gt=0, le=86_400, description="Between tries of `command`. Default: from 1 up to 60.")
]


class Wait(Record):
    timeout_seconds: Timeout
    job_id: JobId = None
    pattern: Pattern = None
    port: Port = None
    file_path: FilePath = None
    command: Script = None
    every_seconds: Every = None

    @model_validator(mode="after")
    def _has_one_condition(self) -> Self:
        if sum(map(bool, (self.job_id, self.port, self.file_path, self.command))) > 1:
            raise ValueError("give only one of job_id, port, file_path and command")
        if self.pattern and not self.job_id:
            raise ValueError("pattern needs a job_id. For text in a file, wait for a command such as grep -q")
        return self

    @property
    def condition(self) -> str | None:
        """In words. None for a plain sleep."""
        if self.job_id:
            return f"{self.job_id} to print {self.pattern}" if self.pattern else f"{self.job_id} to end"
        if self.port:
            return f"port {self.port} to open"
        if self.file_path:
            return f"{self.file_path} to change"
        return f"`{one_line(self.command, 200)}` to succeed" if self.command else None


class WaitStarted(Pausing, type="wait/start"):
    key: str
    """That of the call."""
    condition: str | None = None
    rights: tuple[str, ...] | None = None
    """What the session could do, if the wait runs a command. That keeps the sandbox that it started in."""

    @property
    def line(self) -> str:
        when = moment(self.until)
        return f"Waiting for {self.condition}, until {when}." if self.condition else f"Sleeping until {when}."

    def describe(self) -> Description | None:
        return Description(text=self.line, begins="wait")


class WaitEnded(Unpausing, type="wait/end"):
    def describe(self) -> Description | None:
        return Description(ends="wait")


class Waiting(Folded):
    last: WaitStarted | None = None
    active: bool = False

    def apply(self, event: Event) -> None:
        match event.body:
            case WaitStarted() as started:
                self.last, self.active = started, True
            case WaitEnded() | StepEnd():
                self.active = False
