"""The settings, events and effect of scripts that run subagents."""

from pydantic import Field, JsonValue

from ...plugin import Advance, Advanced, Description, Effect, InProgram, ProgramLimits, Typed, one_line


class Config(ProgramLimits):
    max_calls: int = Field(default=1000, ge=1, le=100_000)
    """The most agents that one script may start."""
    max_at_once: int = Field(default=8, ge=1, le=64)
    """How many of them work at the same time."""


class Assignment(Typed):
    """The arguments of a script's `agent`."""

    prompt: str = Field(pattern=r"\S")
    answer_schema: dict[str, JsonValue] | None = Field(default=None, alias="schema")
    label: str = ""
    phase: str | None = None
    provider: str | None = None
    model: str | None = Field(default=None, max_length=400)


class ScriptPhase(InProgram, type="workflow/phase"):
    text: str

    def describe(self) -> Description | None:
        return Description(text=one_line(self.text, 500))


class ScriptLog(InProgram, type="workflow/log"):
    text: str

    def describe(self) -> Description | None:
        return Description(text=one_line(self.text, 500))


STEP_SCRIPT = Effect("step_script", Advance, Advanced, "agent")
