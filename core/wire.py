"""The public Temporal surface of an agent: its input, signals, status and result."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from .events import Cause, EndReason, Question, Target
from .messages import Blob, Content, Message, Source, Text, Usage
from .options import Options
from .records import Record, Typed
from .segments import Head

WORKFLOW_TYPE = "Agent"
"""The name by which Temporal starts an agent."""
LOOK_TYPE = "AgentLook"
TASK_QUEUE = "perdure"
MAX_PENDING_MESSAGES = 10_000
"""The most messages that an inbox holds."""


def workspace_queue(task_queue: str, workspace: str | None) -> str:
    return f"{task_queue}-workspace-{workspace}" if workspace else task_queue


def _shorthand(field: str) -> BeforeValidator:
    """Accept a bare string for the record's main field."""

    def expand(value: Any) -> Any:
        return {field: value} if isinstance(value, str) else value

    return BeforeValidator(expand)


class Prompt(Typed):
    """A message as a person types it: `text`, `content` blocks, or both."""

    id: str = Field(default="", max_length=200)
    """Give one to make redelivery harmless, and to find the message again."""
    role: Literal["user"] = "user"
    text: str | None = None
    content: Annotated[
        tuple[Content, ...], BeforeValidator(lambda v: [Text(text=v)] if isinstance(v, str) else v)
    ] = ()
    source: Source = Source()

    @classmethod
    def of(cls, message: Message) -> "Prompt":
        return cls.model_validate(message.to_data())

    def to_message(self) -> Message:
        content = self.content if self.text is None else (Text(text=self.text), *self.content)
        if all(isinstance(block, Text) and not (block.blob or block.text.strip()) for block in content):
            raise ValueError("the message is empty")
        return Message(id=self.id, content=content, source=self.source)


PromptLike = Annotated[Prompt, _shorthand("text")]


class Send(Typed):
    message: PromptLike
    target: Target = "next-turn"
    wakeup: bool = True


class Cancel(Typed):
    """Who stops a turn, and why."""

    cause: Cause = "user"
    reason: str | None = Field(default=None, max_length=2000)
    code: str | None = Field(default=None, max_length=100)
    """A stable name for the reason, such as `BUDGET`."""
    keep_inbox: bool = False


class ReplaceQueued(Typed):
    id: str
    message: PromptLike | None = None
    target: Target | None = None
    """Move it to the end of this list: `next-step` promotes a followup to a steer."""


class RemoveQueued(Typed):
    id: str


class Command(Typed):
    """A slash command, such as `compact` or `plan`."""

    id: str = Field(default="", max_length=200)
    name: str = Field(max_length=100)
    args: str = Field(default="", max_length=100_000)


class Relocate(Typed):
    """The new place of a working folder."""

    cwd: str = Field(max_length=4096)
    """The whole path of the place to which the working folder has moved."""


RelocateLike = Annotated[Relocate, _shorthand("cwd")]
CancelLike = Annotated[Cancel, _shorthand("cause")]
"""A `Cancel`, or only its cause."""
RemoveLike = Annotated[RemoveQueued, _shorthand("id")]
CommandLike = Annotated[Command, _shorthand("name")]


class Fork(Typed):
    """The session, and the point in it, that a new one starts from."""

    session: str
    at: int | None = Field(default=None, ge=0)
    """The seq of the last event to inherit. By default, all of them."""
    head: Head | None = None
    """The branch to cut, when it must not be whichever is the latest."""


class Parent(Typed):
    """The agent that delegated to this one."""

    session: str
    depth: int = Field(ge=1)


class AgentInput(Options):
    """Starts a session, or resumes the one that the store has under the workflow's id."""

    prompt: PromptLike | None = None
    once: bool = False
    """End the workflow, with an `AgentResult`, when the work is done."""
    fork: Fork | None = None
    parent: Parent | None = None
    previous_run: str | None = None
    """The run that this one takes over from, whose unapplied signals are delivered again."""
    recover: bool | None = None
    """Resume even if a plugin that the session used is no longer installed."""

    @classmethod
    def read(cls, data: JsonValue) -> "AgentInput":
        """A bare string is a prompt. Raises `ValueError`."""
        input = cls.model_validate(
            {"prompt": data} if isinstance(data, str) else {} if data is None else data
        )
        if input.prompt:
            input.prompt.to_message()
        return input


class Queued(Record):
    id: str
    target: Target
    source: str
    text: str
    """The first 500 characters."""


class RunningCall(Record):
    call_id: str
    name: str
    summary: str


class CommandInfo(Record):
    """A slash command's name and help."""

    name: str
    help: str


class Status(Record):
    id: str
    status: Literal["idle", "running"] = "idle"
    phase: Literal["starting", "idle", "maintenance", "running", "closed"] = "starting"
    busy: bool = True
    """False once nothing more will happen without new input or a timer, and the log has it all."""
    stalled: str | None = None
    """Why the agent cannot go on for now."""
    title: str = ""
    cwd: str | None = None
    workspace: str | None = None
    model: str | None = None
    base_url: str | None = None
    """The session's own endpoint, if it has one."""
    preset: str | None = None
    effort: str | None = None
    permission: str | None = None
    """As the session chose them. None means the default."""
    turn: int = 0
    step: int = 0
    inbox: tuple[Queued, ...] = ()
    """The first 100 queued messages."""
    queued: int = 0
    running_calls: tuple[RunningCall, ...] = ()
    questions: tuple[Question, ...] = ()
    steps: int = 0
    usage: Usage = Usage()
    cost: float | None = None
    context_tokens: int = 0
    context_window: int | None = None
    head: Head | None = None
    last_answer: str = ""
    last_reason: EndReason | None = None
    commands: tuple[CommandInfo, ...] = ()
    plugins: dict[str, JsonValue] = {}
    """What plugins report, by entry id: todos, the goal, jobs and so on."""


class AgentResult(Record):
    answer: str
    answer_blobs: tuple[Blob, ...] | None = None
    """Where the store has the parts of an answer over 256 KiB, of which `answer` is a preview."""
    reason: EndReason | None = None
    usage: Usage
    cost: float | None = None
    steps: int = 0
