"""Tools as data: what is offered, what a call carries, and what comes back."""

from collections.abc import Mapping
from typing import Literal, Self

from pydantic import JsonValue
from pydantic_core import from_json

from .messages import Blob, Content, Message, Text, text_of
from .records import Record, one_line
from .requests import ToolSchema

UNKNOWN_TOOL = "UNKNOWN_TOOL"
"""The code of a call to a tool that does not exist."""
INVALID_ARGS = "INVALID_ARGS"
"""The code of a call whose arguments cannot be used."""
INVALID_TOOL_OUTPUT = "INVALID_TOOL_OUTPUT"
TOOL_TIMEOUT = "TOOL_TIMEOUT"
"""The code of a call that ran out of time."""
DENIED = "DENIED"
"""The code of a call that a person or a policy refused."""
BLOCKED = "BLOCKED"
FOLDER_MISSING = "FOLDER_MISSING"
"""The code of a call whose working folder is gone."""
ABORTED = "ABORTED"
ABORTED_BEFORE_DISPATCH = "ABORTED_BEFORE_DISPATCH"
TOOL_NOT_STARTED = "TOOL_NOT_STARTED"
TOOL_OUTCOME_UNKNOWN = "TOOL_OUTCOME_UNKNOWN"
"""The code of a call that may or may not have had its effect."""

Place = Literal["workflow", "agent", "workspace"]
"""Where code runs: in the workflow, in an activity beside the model keys, or in one beside the files."""


class ToolSpec(ToolSchema):
    """A tool as the loop sees it."""

    plugin: str = ""
    """The id of the entry that offers it."""
    place: Place = "workspace"
    mode: Literal["exclusive", "parallel", "classified"] = "exclusive"
    read_only: bool = False
    """It changes nothing, so it needs no ledger entry and may run again after a crash."""
    brief: bool = False
    """It is read-only and ends within moments, so it may run as a local activity."""
    timeout_ms: int | None = None
    summary: str | None = None
    """The argument that says what a call does, for the Temporal UI and progress lines."""
    on_demand: str | None = None
    """What a rarely needed tool is for, in a few words. Tools with the same words are loaded together."""
    runs: str | None = None
    """The argument that is a shell script. The user's rules for commands are held against it."""
    types: str | None = None
    """The argument that is typed into a running program, which may be a shell."""
    waits: bool | None = None
    """It may wait for days, so unless it runs a command, what changes meanwhile is not its work."""

    def for_model(self) -> ToolSchema:
        return ToolSchema(name=self.name, description=self.description, parameters=self.parameters)


class ToolFault(Record):
    """The kind and code of a call's error."""

    name: str
    code: str


class ToolOutput(Record):
    """The result of a call. A tool returns one when plain text or JSON is not enough."""

    content: tuple[Content, ...] = ()
    error: ToolFault | None = None
    value: JsonValue = None
    """The result as data, for a program that called the tool. The model sees only `content`."""
    value_blob: Blob | None = None
    """`value` as JSON in the store, when it is too large to travel."""
    meta: dict[str, JsonValue] | None = None
    """Logged with the result, for front ends and folded state."""
    concludes_turn: bool | None = None
    additional_contexts: tuple[Message, ...] | None = None
    """Messages that the model reads after all of the step's results."""

    @classmethod
    def of(cls, text: str, *, value: JsonValue = None, meta: dict[str, JsonValue] | None = None) -> Self:
        return cls(content=(Text(text=text),), value=value, meta=meta)

    @classmethod
    def failed(cls, message: str, code: str, name: str = "ToolError") -> Self:
        return cls(content=(Text(text=f"Error: {message}"),), error=ToolFault(name=name, code=code))

    @property
    def text(self) -> str:
        return text_of(self.content)


def outcome_unknown() -> ToolOutput:
    return ToolOutput.failed(
        "this call was started, but its outcome was lost. It may or may not have taken effect: "
        "check for its side effects before you repeat it.",
        TOOL_OUTCOME_UNKNOWN,
    )


def not_started() -> ToolOutput:
    return ToolOutput.failed("this call was never started. Repeat it if you still need it.", TOOL_NOT_STARTED)


def aborted(*, dispatched: bool) -> ToolOutput:
    """The result of a call that was cancelled, after it was dispatched or before."""
    if dispatched:
        return ToolOutput.failed(
            "the call was cancelled. It may have had effects before it stopped.", ABORTED
        )
    return ToolOutput.failed("the call was cancelled before it started.", ABORTED_BEFORE_DISPATCH)


def parse_arguments(text: str) -> JsonValue:
    """Empty text is `{}`. Text that is not JSON stays a string, which no tool accepts."""
    try:
        return from_json(text, allow_inf_nan=False) if text.strip() else {}
    except ValueError:
        return text


def summarize_call(name: str, arguments: JsonValue, field: str | None = None) -> str:
    """One line on what a call does, such as `bash: pytest -q`."""
    values: Mapping[str, JsonValue] = arguments if isinstance(arguments, dict) else {}
    candidates = [values.get(field or ""), *values.values()]
    detail = next((value for value in candidates if isinstance(value, str) and value.strip()), None)
    return one_line(f"{name}: {detail}" if detail else name, 120)
