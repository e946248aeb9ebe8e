"""Messages and their content blocks."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue

from .records import Record


class Blob(Record):
    """Content kept in the store under its digest."""

    digest: str = Field(pattern=r"^[0-9a-f]{32}$")
    size: int = Field(ge=0)


class Text(Record):
    """Text in a message."""

    type: Literal["text"] = "text"
    text: str
    blob: Blob | None = None
    """The whole text, when `text` is only a preview of it."""


class Reasoning(Record):
    """What a model thought before it answered."""

    type: Literal["reasoning"] = "reasoning"
    text: str
    blob: Blob | None = None


class Image(Record):
    """An image in a message, stored as a blob."""

    type: Literal["image"] = "image"
    media_type: str
    blob: Blob


class ToolCall(Record):
    """A model's request to run a tool. Its arguments are JSON text."""

    type: Literal["tool-call"] = "tool-call"
    id: str
    name: str
    arguments: str
    """The model's raw text, which need not be valid JSON."""
    blob: Blob | None = None
    """The whole text, when `arguments` is a preview with its long strings cut."""


Content = Annotated[Text | Image, Field(discriminator="type")]
"""Text or an image."""


class ToolResult(Record):
    """What a model is told about one of its calls."""

    type: Literal["tool-result"] = "tool-result"
    call_id: str
    content: tuple[Content, ...]
    is_error: bool = False


Block = Annotated[Text | Reasoning | Image | ToolCall | ToolResult, Field(discriminator="type")]
"""Any part of a message."""
Role = Literal["system", "developer", "user", "assistant", "tool"]


class Source(Record):
    """Who wrote a message."""

    kind: str = "user"
    """`user`, `model`, `tool`, `plugin`, `agent` (another session) or `loop`."""
    name: str | None = None
    """The plugin, model or session."""
    mark: str | None = None
    """A version of what a plugin said, by which it can tell whether the surface still shows it."""


class ReplayState(Record):
    """What an adapter needs to send a reply back to its provider, such as signatures."""

    adapter: str
    """Its owner. No other adapter is shown it."""
    blocks: tuple[JsonValue, ...] | None = None
    """One entry for each block of the message."""
    data: JsonValue = None
    blob: Blob | None = None
    """This whole record as JSON, when it was too large to travel."""


class Message(Record):
    """What a person, a model, a tool or a plugin said."""

    id: str = ""
    """Left empty, it is filled in when the message enters the inbox or the log."""
    role: Role = "user"
    content: tuple[Block, ...]
    source: Source = Source()
    replay_state: ReplayState | None = None

    @classmethod
    def of(cls, text: str, *, id: str = "", role: Role = "user", source: Source | None = None) -> Self:
        return cls(id=id, role=role, content=(Text(text=text),), source=source or Source())

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def tool_calls(self) -> list[ToolCall]:
        return [block for block in self.content if isinstance(block, ToolCall)]


class Usage(Record):
    """Token counts. `input_tokens` leaves out what was read from or written to the cache."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    """The part of `output_tokens` that was reasoning."""
    cost: float | None = None
    """What the provider says that it charged, in US dollars."""

    @property
    def total_tokens(self) -> int:
        cached = (self.cache_read_tokens or 0) + (self.cache_write_tokens or 0)
        return self.input_tokens + cached + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        mine, theirs = self.to_data(), other.to_data()
        return Usage(**{name: mine.get(name, 0) + theirs.get(name, 0) for name in mine | theirs})


def text_of(blocks: Iterable[Block]) -> str:
    """The visible text of some blocks, tool results included."""
    return "".join(
        block.text if isinstance(block, Text) else text_of(block.content)
        for block in blocks
        if isinstance(block, Text | ToolResult)
    )


IMAGE_TOKENS = 1600
"""What one image is estimated to cost."""


def estimate_tokens(message: Message) -> int:
    """Four characters a token, plus four tokens for each block and for the message."""
    return 4 + sum(map(_block_tokens, message.content))


def _block_tokens(block: Block) -> int:
    match block:
        case Image():
            return 4 + IMAGE_TOKENS
        case ToolResult():
            return 4 + sum(map(_block_tokens, block.content))
        case ToolCall():
            length = len(block.name) + (block.blob.size if block.blob else len(block.arguments))
        case Text() | Reasoning():
            length = block.blob.size if block.blob else len(block.text)
    return 4 + -(-length // 4)
