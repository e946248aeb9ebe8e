"""A program that a model wrote, run in steps: the events that record it, and what a step takes and gives."""

from pydantic import BaseModel, Field, JsonValue

from .events import Body, Event, StepEnd
from .messages import Blob, Content, ToolCall
from .records import Record, Typed
from .state import Folded
from .tools import ToolFault, ToolOutput

PROGRAM_FAILED = "PROGRAM_FAILED"


class ProgramLimits(Typed):
    """What one program may use."""

    compute_seconds: float = Field(default=60, gt=0, le=3600)
    """How long a program may compute in all. Waiting for a call or for a person does not count."""
    memory_bytes: int = Field(default=512_000_000, ge=10_000_000, le=4_000_000_000)
    output_bytes: int = Field(default=64 * 1024 * 1024, ge=1000)
    """A program that prints more is stopped."""
    shown_bytes: int = Field(default=50_000, ge=1000, le=200_000)
    """The model gets the head and the tail of longer output."""
    max_calls: int = Field(default=20_000, ge=1, le=100_000)
    """The most calls that one program may make."""


class ProgramFunction(Record):
    """Something outside the program that it can call."""

    target: str
    parameters: dict[str, str]
    """The target's name for each parameter, by its Python name and in positional order."""
    optional: tuple[str, ...] = ()
    """The parameters for which None means that they were left out."""
    is_note: bool = False
    """It is only recorded, so the program does not await it."""


class ProgramSource(Record):
    """A program that has yet to start, with the functions that it may call."""

    code: str
    prelude: str
    """Runs first, and is left out of tracebacks."""
    functions: dict[str, ProgramFunction]
    inputs: dict[str, JsonValue] = {}


class Advance(Record):
    """Start a program, or give it the results that were logged since it paused."""

    parent: str
    """The key of the call that runs the program."""
    start: ProgramSource | Blob
    room: int
    """The most calls to hand out."""
    keep_value: bool = False


class Note(Record):
    kind: str
    text: str


class Advanced(Record):
    """Where a program got to: the calls that it waits for, or its output."""

    paused: Blob | None = None
    calls: tuple[ToolCall, ...] = ()
    """The oldest calls that are not dispatched yet. Each id is also the call's key."""
    more: bool = False
    """Others wait behind them."""
    notes: tuple[Note, ...] = ()
    output: ToolOutput | None = None
    """How the program ended, if it did."""


class InProgram(Body):
    """The base of events that belong to a program's call."""

    parent: str


class ProgramPaused(InProgram, type="program/paused"):
    tool: str
    state: Blob


class Dispatched(InProgram, type="tool/code-dispatch-start"):
    call_id: str
    name: str
    arguments: str
    blob: Blob | None = None


class DispatchEnded(InProgram, type="tool/code-dispatch"):
    call_id: str
    name: str
    content: tuple[Content, ...] = ()
    """The text is left out when the program gets a value in its place."""
    value: JsonValue = None
    value_blob: Blob | None = None
    error: ToolFault | None = None
    meta: dict[str, JsonValue] | None = None
    concludes_turn: bool | None = None
    held_ms: int | None = None


class Position(BaseModel):
    tool: str = ""
    """The tool that runs the program."""
    state: Blob | None = None
    open: dict[str, ToolCall] = {}
    """The calls that were dispatched and have no result."""
    ended: int = 0
    failed: int = 0
    concludes_turn: bool = False


class Programs(Folded):
    """Where each program of the open step stands, by the key of its call."""

    positions: dict[str, Position] = {}

    def run_by(self, tool: str) -> list[Position]:
        return [position for position in self.positions.values() if position.tool == tool]

    def apply(self, event: Event) -> None:
        match event.body:
            case ProgramPaused(parent=parent, tool=tool, state=state):
                self.positions.setdefault(parent, Position(tool=tool)).state = state
            case Dispatched(parent=parent, call_id=id, name=name, arguments=arguments, blob=blob):
                self.positions[parent].open[id] = ToolCall(id=id, name=name, arguments=arguments, blob=blob)
            case DispatchEnded() as result:
                position = self.positions[result.parent]
                del position.open[result.call_id]
                position.ended += 1
                position.failed += result.error is not None
                position.concludes_turn |= bool(result.concludes_turn)
            case StepEnd():
                self.positions = {}
