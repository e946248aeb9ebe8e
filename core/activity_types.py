"""The activities that the workflow calls, as typed names.

Records travel as ready-made JSON payloads, so they do not depend on the worker's data converter.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Generic, Literal, TypeVar

from pydantic import ConfigDict, JsonValue, TypeAdapter
from pydantic_core import from_json

from .composition import Composition
from .errors import Failure
from .events import SessionHeader
from .messages import Blob, Message
from .options import Adjustable, Options
from .records import Record, check_nesting, explain
from .requests import Binding, CallConfig, Reply
from .segments import Head, Segment, Writer
from .tools import ToolOutput
from .wire import AgentInput, Status

# Temporal is imported on use, since the records of plugins come here for `Effect`.
if TYPE_CHECKING:
    from temporalio.common import RawValue

In = TypeVar("In", bound=Record)
Out = TypeVar("Out", bound=Record)
MAX_NESTING = 100


def pack(record: Record) -> "RawValue":
    """A record as a Temporal argument, whatever the worker's data converter."""
    from temporalio.api.common.v1 import Payload
    from temporalio.common import RawValue

    return RawValue(Payload(metadata={"encoding": b"json/plain"}, data=record.to_json()))


def unpack(kind: type[Out], value: "RawValue") -> Out:
    return kind.model_validate_json(value.payload.data)


def read_argument(arguments: Sequence[object]) -> JsonValue:
    """The one optional JSON argument of a signal or a workflow. Raises `ValueError` for anything else."""
    from temporalio.common import RawValue

    match arguments:
        case [] | [None]:
            return None
        case [RawValue(payload=payload)]:
            encoding = payload.metadata.get("encoding", b"")
            if encoding == b"binary/null":
                return None
            if not encoding.startswith(b"json/"):
                raise ValueError(f"the argument must be JSON, not {encoding.decode(errors='replace')!r}")
            try:
                argument = from_json(payload.data, allow_inf_nan=False)
            except ValueError as error:
                raise ValueError("the argument is not valid JSON") from error
            check_nesting(payload.data, MAX_NESTING)
            return argument
        case _:
            raise ValueError(f"expected one argument, got {len(arguments)}")


@dataclass(frozen=True)
class Activity(Generic[In, Out]):
    name: str
    takes: type[In]
    returns: type[Out]


@dataclass(frozen=True)
class Effect(Activity[In, Out]):
    """A plugin's own activity. Declare it where both halves can import it.

    It may run more than once after a crash, so it must be safe to repeat.
    """

    place: Literal["agent", "workspace"] = "workspace"


@dataclass(frozen=True)
class Operation(Activity[In, Out]):
    """An activity of a plugin's own workflow. It belongs to no session, and must be safe to repeat."""

    place: Literal["agent", "workspace"] = "agent"


class Nothing(Record):
    """The request or result of an effect that has none."""


class Signal(Record):
    """A signal as it arrived, for a later run to apply."""

    name: str
    argument: JsonValue = None
    problem: str | None = None
    """Why its argument could not be read."""

    @classmethod
    def read(cls, name: str, arguments: Sequence[object]) -> "Signal":
        try:
            return cls(name=name, argument=read_argument(arguments))
        except ValueError as error:
            return cls(name=name, problem=explain(error))


SIGNALS = TypeAdapter(list[Signal], config=ConfigDict(defer_build=True))


class Open(Record):
    input: AgentInput
    now: int
    locate: bool | None = None
    """Also find a new session's folder, if that is on the agents' own workers. It saves an activity."""


class Opened(Record):
    header: SessionHeader
    options: Options
    composition: Composition
    head: Head | None = None
    """The log to go on from, for a resumed session or a fork."""
    forked: bool = False
    signals: Blob | None = None
    """A list of the signals that earlier runs accepted and did not apply."""
    notice: str | None = None
    """What the user should know of how the session was set up."""
    cwd: str | None = None
    """The folder that `locate` asked for."""

    def place(self) -> "Locate | None":
        """None for a resumed session, which has its folder."""
        resumed = self.head and not self.forked
        return None if resumed else Locate(header=self.header, options=self.options, fork_at=self.head)


class Locate(Record):
    """Asks the workspace which folder a new session works in."""

    header: SessionHeader
    options: Options
    fork_at: Head | None = None


class Located(Record):
    """The working folder that a session gets."""

    cwd: str


class Load(Record):
    head: Head


class ReadPage(Record):
    blob: Blob
    offset: int


class Page(Record):
    text: str
    next_offset: int


class Append(Record):
    header: SessionHeader
    segment: Segment
    writer: Writer
    status: Status
    blobs: dict[str, str] = {}
    """Large text that came in a signal, by digest."""
    crowded: bool = False
    """The run should continue as new."""
    faults: tuple[str, ...] = ()
    """Notices that are due, of plugins that could not fold an event."""
    differs_at: int | None = None
    """The first seq of a segment that a replay did not reproduce."""


class Appended(Head):
    crowded: bool | None = None
    """An echo. A replay may see another history length than the run did, but it sees this."""
    faults: tuple[str, ...] | None = None
    differs_at: int | None = None
    """Echoes too: what one replay finds, another may not, so the workflow acts only on these."""
    content: str | None = None
    """The segment's `content`, for a replay to compare."""

    @property
    def head(self) -> Head:
        return Head(digest=self.digest, seq=self.seq)


class ChooseModel(Record):
    options: Adjustable


class Chosen(Record):
    config: CallConfig | None = None
    failure: Failure | None = None


class Bound(Record):
    binding: Binding | None = None
    failure: Failure | None = None


class Aside(Record):
    """A request outside the conversation: the same header, part of the surface, and one more message."""

    through_seq: int | None = None
    """The last surface node to include. With none, the instruction goes alone: no tools, and no thinking."""
    instruction: Message
    max_tokens: int | None = None


class CallModel(Record):
    head: Head
    aside: Aside | None = None
    """Its reply is not streamed to followers."""


class RunTool(Record):
    """The input of every tool's activity, whose type is the tool's name."""

    arguments: JsonValue = None
    blob: Blob | None = None
    """The arguments' whole text, when `arguments` is a preview."""
    key: str
    """The call's key in the ledger."""
    call_id: str
    head: Head
    timeout_ms: int | None = None
    grants: dict[str, JsonValue] | None = None
    """What hooks allowed for this call alone, by plugin."""
    nested: bool | None = None
    """A program made the call, so it wants the result's `value`."""
    plugin: str | None = None
    """The entry behind a tool that was registered after the session started."""
    append: Append | None = None
    """For a local activity: store this first, run at its head, and return `AppendedAndRun`."""


class AppendedAndRun(Record):
    appended: Appended
    output: ToolOutput


class RunEffect(Record):
    request: JsonValue
    plugin: str
    head: Head
    session: str | None = None
    """By default, the one whose workflow asks."""


class Look(Record):
    """An effect to run for a session from outside its run."""

    effect: str
    call: RunEffect
    workspace: str | None = None


class Looked(Record):
    """Whatever that effect returns."""

    model_config = ConfigDict(extra="allow")


class Settle(Record):
    """Stops a call whose activity was cancelled with no worker to hear it, and asks how it ended."""

    name: str
    call: RunTool


OPEN_SESSION = Activity("open_session", Open, Opened)
LOCATE_WORKSPACE = Activity("locate_workspace", Locate, Located)
LOAD_STATE = Activity("load_state", Load, Blob)
READ_PAGE = Activity("read_page", ReadPage, Page)
APPEND_LOG = Activity("append_log", Append, Appended)
HAND_OVER = Activity("hand_over", Nothing, Nothing)
CHOOSE_MODEL = Activity("choose_model", ChooseModel, Chosen)
BIND_MODEL = Activity("bind_model", CallConfig, Bound)
CALL_MODEL = Activity("call_model", CallModel, Reply)
SETTLE_CALL = Activity("settle_call", Settle, ToolOutput)


def tool_activity(name: str) -> Activity[RunTool, ToolOutput]:
    return Activity(name, RunTool, ToolOutput)
