"""Folding a stream of chunks into a reply."""

from dataclasses import dataclass, field

from ...core.blobs import MAX_BLOCKS, MAX_CONTENT_BYTES
from ...core.errors import Failure
from ...core.messages import Block, Message, Reasoning, ReplayState, Source, Text, ToolCall, Usage
from ...core.records import Record, shorten
from ...core.requests import FinishReason, Reply
from ...core.stream import (
    BlockEnd,
    BlockStart,
    Chunk,
    Finish,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    UsageReport,
)
from .failures import model_error

MAX_NAME_CHARS = 4096
"""Of a call's id or name, which travel inline."""
STOP_TOKENS = 4
"""The most that a model spends on stopping. An empty reply that cost more was lost on its way."""


@dataclass
class _Open:
    type: str
    parts: list[str] = field(default_factory=list)
    id: str = ""
    name: str = ""
    final: Block | None = None

    def block(self) -> Block | None:
        if self.final:
            return self.final
        match self.type:
            case "text":
                return Text(text="".join(self.parts))
            case "reasoning":
                return Reasoning(text="".join(self.parts))
            case "tool-call":
                return ToolCall(id=self.id, name=self.name, arguments="".join(self.parts))
            case _:
                return None


class Assembly:
    """Blocks are ordered by the first appearance of their index."""

    def __init__(self, message_id: str) -> None:
        self.message = Message(id=message_id, role="assistant", content=(), source=Source(kind="model"))
        self.tail = ""
        """The last few hundred characters that the model wrote."""
        self._blocks: dict[int, _Open] = {}
        self._size = 0
        self._usage: Usage | None = None
        self._finish = Finish(reason="stop")

    def add(self, chunk: Chunk) -> None:
        """Raises for a chunk that could not be stored, so a bad plugin fails the attempt and no more."""
        if not isinstance(chunk, Record):
            raise TypeError(f"a model's stream must yield chunks, not a {type(chunk).__name__}")
        chunk.to_json()
        match chunk:
            case TextDelta():
                self._extend(self._open(chunk.index, "text"), chunk.text)
            case ReasoningDelta():
                self._extend(self._open(chunk.index, "reasoning"), chunk.text)
            case ToolCallDelta():
                call = self._open(chunk.index, "tool-call")
                call.id = shorten(chunk.id or call.id, MAX_NAME_CHARS)
                call.name = shorten(chunk.name or call.name, MAX_NAME_CHARS)
                self._extend(call, chunk.arguments_delta)
            case BlockStart():
                self._open(chunk.index, chunk.block_type)
            case BlockEnd():
                block = self._open(chunk.index, chunk.block.type)
                block.final = block.final or chunk.block
            case UsageReport():
                self._usage = chunk.usage
            case Finish():
                self._finish = chunk

    def reply(self, *, step: int | None = None) -> Reply:
        """`step` is that of the turn, for a reply that is part of the conversation."""
        finish = self._finish
        if finish.reason == "error":
            return self.failed(finish.failure or Failure(message="The request failed.", code="UNKNOWN"))
        if finish.reason == "aborted":
            return self.interrupted()
        blocks = self._closed()
        if not blocks and finish.reason != "max-tokens" and not self._chose_silence(step):
            return self.failed(Failure(message="The model's reply was empty.", code="EMPTY_RESPONSE"))
        calls = [block.name for block in blocks if isinstance(block, ToolCall)]
        cut = finish.reason == "max-tokens"
        kept = [place for place, block in enumerate(blocks) if not (cut and isinstance(block, ToolCall))]
        message = self.message.replace(
            content=tuple(blocks[place] for place in kept),
            replay_state=_pruned(finish.replay_state, kept, len(blocks)),
        )
        reason: FinishReason = "max-tokens" if cut else "tool-calls" if calls else "stop"
        dropped = tuple(shorten(name, 128) for name in calls) if cut and calls else None
        return Reply(message=message, finish=reason, usage=self._usage, dropped_calls=dropped)

    def interrupted(self) -> Reply:
        blocks = (block.block() for block in self._blocks.values())
        kept = tuple(block for block in blocks if isinstance(block, Text | Reasoning) and block.text.strip())
        return Reply(message=self.message.replace(content=kept), finish="aborted", usage=self._usage)

    def failed(self, failure: Failure) -> Reply:
        return Reply(message=self.message, finish="error", usage=self._usage, failure=failure)

    def _chose_silence(self, step: int | None) -> bool:
        """A model may have nothing to add to its work, and asking again in the same words changes nothing."""
        if step is None:
            return False
        only_stopped = self._usage is not None and 0 < self._usage.output_tokens <= STOP_TOKENS
        return self._finish.may_be_empty or (step > 1 and only_stopped)

    def _open(self, index: int, type: str) -> _Open:
        if index not in self._blocks:
            if len(self._blocks) >= MAX_BLOCKS:
                raise model_error("TOO_LARGE", f"The reply has more than {MAX_BLOCKS:,} blocks.")
            self._blocks[index] = _Open(type)
        return self._blocks[index]

    def _extend(self, block: _Open, text: str) -> None:
        self._size += len(text.encode())
        if self._size > MAX_CONTENT_BYTES:
            raise model_error("TOO_LARGE", f"The reply is larger than {MAX_CONTENT_BYTES:,} bytes.")
        block.parts.append(text)
        self.tail = (self.tail + text)[-300:]

    def _closed(self) -> list[Block]:
        """Every block, with an id of its own for each call."""
        blocks: list[Block] = []
        ids: set[str] = set()
        for index, open in self._blocks.items():
            if (block := open.block()) is None:
                raise model_error(
                    "BAD_RESPONSE", f"The reply has an unclosed block of the type {open.type!r}."
                )
            if isinstance(block, ToolCall):
                id = block.id or f"call-{index}"
                while id in ids:
                    id += f"-{index}"
                ids.add(id)
                block = block.replace(id=id)
            blocks.append(block)
        return blocks


def _pruned(state: ReplayState | None, kept: list[int], count: int) -> ReplayState | None:
    if state is None or state.blocks is None:
        return state
    return (
        state.replace(blocks=tuple(state.blocks[place] for place in kept))
        if len(state.blocks) == count
        else None
    )
