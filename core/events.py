"""The session log's envelope, and the events that the loop itself writes."""

from functools import cached_property
from typing import Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue

from .composition import Composition
from .description import Description
from .errors import Failure
from .messages import Blob, Message, Text, Usage
from .options import Options
from .records import Record
from .requests import Header, RequestContext, Send
from .tools import ToolFault

FORMAT_VERSION = 1

_BODIES: dict[str, type["Body"]] = {}


class Body(Record):
    """The data of one type of event. A plugin declares its own the same way:

        class TodoWrite(Body, type="todo/write"):
            todos: tuple[Todo, ...]

    A worker skips a type that it does not know, unless that is `essential`.
    """

    event_type: ClassVar[str]
    essential: ClassVar[bool]

    def __init_subclass__(cls, *, type: str | None = None, essential: bool = False, **options: Any) -> None:
        super().__init_subclass__(**options)
        if type:
            cls.event_type, cls.essential = type, essential
            _BODIES[type] = cls

    def describe(self) -> Description | None:
        """What people are shown of this event, in every front end. By default, nothing."""
        return None


def event_bodies() -> dict[str, type[Body]]:
    """Every type of event that this process knows."""
    return dict(_BODIES)


class Replace(Record):
    """The seqs of the first and the last surface node that an event takes the place of."""

    op: Literal["replace"] = "replace"
    start: int
    end: int


SurfaceOp = Literal["append"] | Replace


class Event(Record):
    type: str
    seq: int
    time: int
    """Milliseconds since the epoch."""
    data: dict[str, Any]
    surface_op: SurfaceOp | None = None
    source_event_seqs: tuple[int, ...] | None = None
    ignorable: bool | None = None

    @classmethod
    def of(
        cls, body: Body, seq: int, time: int, op: SurfaceOp | None = None, cites: tuple[int, ...] = ()
    ) -> Self:
        event = cls(
            type=body.event_type,
            seq=seq,
            time=time,
            data=body.to_data(),
            surface_op=op,
            source_event_seqs=cites or None,
            ignorable=None if body.essential else True,
        )
        object.__setattr__(event, "body", body)
        return event

    @cached_property
    def body(self) -> Body | None:
        """`data` as its typed record, for `match`. None for a type unknown here, such as a plugin's."""
        known = _BODIES.get(self.type)
        return known.model_validate(self.data) if known else None

    @property
    def message(self) -> Message | None:
        """The message that this event puts on the surface."""
        match self.body:
            case UserMessage() as message:
                return message
            case SurfaceBody(message=message):
                return message
            case _:
                return None


class SessionHeader(Record):
    version: int = FORMAT_VERSION
    id: str
    created_at: int
    cwd: str | None = None
    parent_session: str | None = None
    """The session that it was forked from, or that delegated to it."""
    seed_length: int | None = None
    """How many events a fork inherited."""
    origin: Literal["fork", "subagent"] | None = None
    delegation_depth: int | None = None
    agent_preset: str | None = None


class SessionOpened(Body, type="session/opened", essential=True):
    """The first event of a new, resumed or forked session."""

    header: SessionHeader
    options: Options
    composition: Composition


class SessionConfigured(Body, type="session/configured", essential=True):
    options: Options


class SessionMoved(Body, type="session/moved", essential=True):
    """The working folder has a new place."""

    cwd: str


class SessionTitled(Body, type="session/title"):
    title: str


class EndSeed(Body, type="session/end-seed", essential=True):
    inherited: bool | None = None


class SessionClosed(Body, type="session/closed", essential=True):
    pass


class SignalRejected(Body, type="agent/signal-rejected"):
    signal: str
    reason: str
    message_id: str | None = None


Target = Literal["next-turn", "next-step"]


class InboxSpliced(Body, type="agent/inbox/spliced", essential=True):
    target: Target
    start: int
    removed_count: int | None = None
    inserted: tuple[Message, ...] = ()
    outcome: Literal["canceled"] | None = None
    """Absent from a removal that is a claim."""


Cause = Literal["user", "parent", "hook", "disposed"]


class MessagesDiscarded(Body, type="agent/inbox/discarded"):
    """Messages that a cancel, a close or a hook kept from the model, oldest first, for showing."""

    cause: Cause
    reason: str | None = None
    messages: tuple[Message, ...]


class EndReason(Record):
    kind: Literal["completed", "blocked", "max-tokens", "aborted", "error", "interrupted", "forked"]
    cause: Cause | None = None
    reason: str | None = None
    """What a hook said when it cancelled or blocked the turn."""
    code: str | None = None
    """A stable name for what blocked it, such as `BUDGET`."""
    failure: Failure | None = None


class TurnStart(Body, type="turn/start", essential=True):
    turn: int


class TurnEnd(Body, type="turn/end", essential=True):
    turn: int
    reason: EndReason


class InStep(Body):
    turn: int
    step: int


class StepStart(InStep, type="step/start", essential=True):
    pass


class StepEnd(InStep, type="step/end", essential=True):
    pass


class SurfaceBody(InStep):
    message: Message


class UserMessage(Body, Message, type="user/message", essential=True):
    @classmethod
    def wrap(cls, message: Message) -> Self:
        return cls(id=message.id, content=message.content, source=message.source)


class SystemMessage(SurfaceBody, type="system/message", essential=True):
    pass


class DeveloperMessage(SurfaceBody, type="developer/message", essential=True):
    header_seq: int | None = None


class AssistantMessage(SurfaceBody, type="assistant/message", essential=True):
    stream: Blob | None = None
    """The chunks as they came, if the reply was cut short. Otherwise the message has all of them."""
    usage: Usage | None = None
    interrupted: bool | None = None
    dropped_calls: tuple[str, ...] | None = None
    sends: tuple[Send, ...] | None = None


class AssistantAttempt(InStep, type="assistant/attempt", essential=True):
    message_id: str
    stream: Blob | None = None
    usage: Usage | None = None
    failure: Failure | None = None
    sends: tuple[Send, ...] | None = None


class ToolCalled(InStep, type="tool/call", essential=True):
    call_id: str
    name: str
    arguments: str
    blob: Blob | None = None


class ToolAnswered(SurfaceBody, type="tool/result", essential=True):
    name: str
    error: ToolFault | None = None
    meta: dict[str, JsonValue] | None = None
    held_ms: int | None = None
    """How long the result was ready, and waited for other calls of its reply."""


class RequestHeader(Body, type="request/header", essential=True):
    header: Header
    reason: Literal["initial", "resume", "change", "series"]
    starts_series: bool | None = None


class ContextChanged(Body, RequestContext, type="request/context", essential=True):
    pass


class UsageAdded(Body, type="usage/added", essential=True):
    """Tokens spent on the session's behalf outside its own steps: by a summary or a subagent."""

    source: str
    usage: Usage
    cost: float | None = None
    """None when the price is unknown."""
    steps: int = 0


class AnswerSet(Body, type="turn/answer", essential=True):
    """The turn's answer, in place of the last text that the model wrote. It is not on the surface."""

    content: tuple[Text, ...]


RESUME = "resume"
"""The source of a notice about what changed when a session was resumed."""


class Notice(Body, type="agent/notice"):
    """Something that a plugin wants the user to know, such as a file that it had to skip."""

    source: str
    text: str


OFFER: dict[str, JsonValue] = {"offer": True}
"""The `form` of an approval that only offers a way around a failure. A program need not wait for it."""


class Question(Record):
    """Something that the agent waits for a person to decide."""

    id: str
    kind: str
    """`approval`, `question` or `plan`, or a plugin's own."""
    title: str
    detail: str | None = None
    """Shown below the title: a command, a diff or a plan."""
    choices: tuple[str, ...] | None = None
    """The only answers that count, if there is such a list."""
    form: dict[str, JsonValue] | None = None
    """More structure for front ends that know this kind."""


class Answer(Record):
    id: str | None = None
    """The question. It may be left out while only one is open."""
    choice: str | None = Field(default=None, max_length=200)
    text: str | None = Field(default=None, max_length=100_000)
    values: dict[str, JsonValue] | None = None


class PersonAsked(Body, Question, type="person/asked", essential=True):
    pass


class PersonAnswered(Body, type="person/answered", essential=True):
    id: str
    answer: Answer | None = None
    """None when the question was withdrawn."""


class CommandRun(Body, type="command/run"):
    command_id: str
    name: str
    args: str | None = None
    source: str = "user"


class CommandDone(Body, type="command/done"):
    command_id: str
    kind: Literal["success", "error"]
    text: str | None = None
