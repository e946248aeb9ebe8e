"""The chunks of a streamed reply, and the frames that carry them to followers."""

from typing import Annotated, Literal

from pydantic import Field

from .errors import Failure
from .messages import Block, ReplayState, Usage
from .records import Record
from .requests import FinishReason


class BlockStart(Record):
    """Opens a block of the reply."""

    type: Literal["block-start"] = "block-start"
    index: int
    block_type: str


class TextDelta(Record):
    """More of the reply's text."""

    type: Literal["text-delta"] = "text-delta"
    index: int
    text: str


class ReasoningDelta(Record):
    """More of the model's thinking."""

    type: Literal["reasoning-delta"] = "reasoning-delta"
    index: int
    text: str


class ToolCallDelta(Record):
    """More of a tool call."""

    type: Literal["tool-call-delta"] = "tool-call-delta"
    index: int
    id: str | None = None
    name: str | None = None
    arguments_delta: str = ""


class BlockEnd(Record):
    """Ends a block of the reply, and gives the whole of it."""

    type: Literal["block-end"] = "block-end"
    index: int
    block: Block


class UsageReport(Record):
    """The tokens that the request has used."""

    type: Literal["usage"] = "usage"
    usage: Usage


class Finish(Record):
    """The last chunk of a reply."""

    type: Literal["finish"] = "finish"
    reason: FinishReason
    replay_state: ReplayState | None = None
    failure: Failure | None = None
    may_be_empty: bool | None = None
    """The model chose to stop here, so a reply with nothing in it is not a failure."""


Chunk = Annotated[
    BlockStart | TextDelta | ReasoningDelta | ToolCallDelta | BlockEnd | UsageReport | Finish,
    Field(discriminator="type"),
]
"""Anything that an adapter yields."""


class Frame(Record):
    """A transient piece of output on the live channel.

    A reply is `start`, any number of `chunks`, and `end` once it is in the log. A `start` replaces
    an unfinished reply, whose worker was lost. A running tool sends `output`.
    """

    kind: Literal["start", "chunks", "end", "output"]
    stream: str
    """The id of the reply's message, or the key of the tool call."""
    turn: int
    step: int
    chunks: tuple[Chunk, ...] | None = None
    call_id: str | None = None
    text: str | None = None
    offset: int | None = None
    """Where `text` starts in the tool's output, in characters. A new worker may repeat some."""
