"""A model request's settings, and the reply to it."""

from typing import Literal

from pydantic import Field, JsonValue

from .errors import Failure
from .messages import Blob, Message, Usage
from .records import Record, Typed


class CallConfig(Record):
    """The model that a request goes to, and its settings."""

    provider: str = ""
    model: str = ""
    base_url: str | None = None
    """An endpoint that the session chose itself."""
    context_window: int | None = None
    """A window that the session chose itself."""
    reasoning_effort: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] | None = None


class RetryPolicy(Typed):
    """How often and how long a provider's failures are retried."""

    mode: Literal["normal", "always"] = "normal"
    """`always` retries every failure without limit, once other listeners have had their turn."""
    max_retries: int = Field(default=5, ge=0)
    """Retries after an empty reply, and the least number after any other passing failure."""
    outage_ms: int = Field(default=30 * 60_000, ge=0)
    """How long to go on retrying a provider that is down or rate limited."""
    initial_delay_ms: int = Field(default=500, ge=0)
    max_delay_ms: int = Field(default=10_000, ge=0)
    max_retry_after_ms: int = Field(default=3_600_000, ge=0)
    """The longest `Retry-After` that is waited out."""


class Price(Typed):
    """Money for a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)
    cache_read: float | None = Field(default=None, ge=0)
    """Defaults to `input`, as `cache_write` does."""
    cache_write: float | None = Field(default=None, ge=0)

    def of(self, usage: Usage) -> float:
        read = self.input if self.cache_read is None else self.cache_read
        write = self.input if self.cache_write is None else self.cache_write
        cached = (usage.cache_read_tokens or 0) * read + (usage.cache_write_tokens or 0) * write
        return (usage.input_tokens * self.input + usage.output_tokens * self.output + cached) / 1e6


class RequestContext(Record):
    """What is known of the model behind a config."""

    provider: str
    model: str
    context_window: int | None = None
    system_prompt_update: Literal["append"] | None = None
    """Set for a route that accepts a new system prompt in the middle of the history."""
    accepts_images: bool | None = None
    price: Price | None = None


class Binding(Record):
    """An adapter's answer to a config."""

    config: CallConfig
    """The config, with the adapter's defaults filled in."""
    adapter_defaults: tuple[str, ...] = ()
    """The names of the fields that it filled in."""
    context: RequestContext
    retry: RetryPolicy = RetryPolicy()


class ToolSchema(Record):
    """A tool as the model sees it."""

    name: str
    description: str
    parameters: dict[str, JsonValue]


class Header(Record):
    """Everything in a request but its messages."""

    config: CallConfig
    adapter_defaults: tuple[str, ...] | None = None
    tools: tuple[ToolSchema, ...] | None = None


FinishReason = Literal["stop", "tool-calls", "max-tokens", "error", "aborted"]
"""Why a reply ended."""


class Send(Record):
    """One HTTP request to a provider. Its times are the worker's, in milliseconds since the epoch."""

    started: int
    ended: int
    record: Blob | None = None
    """Its address and body, as a delta. None if that could not be stored."""
    failure: str | None = None
    lost: bool | None = None
    """Its worker died, stopped or lost the store, so it was made again. `ended` is its last sign of life."""


class Reply(Record):
    """One attempt at a request, assembled."""

    message: Message
    """Its id is minted for this attempt, and keys the call ledger for its tool calls."""
    finish: FinishReason
    stream: Blob | None = None
    usage: Usage | None = None
    failure: Failure | None = None
    dropped_calls: tuple[str, ...] | None = None
    """The names of tool calls that the output cap cut off."""
    fatal: bool | None = None
    """The failure is a plugin's and not the provider's, so no retry is considered."""
    sends: tuple[Send, ...] | None = None
    """Each request that it took, in order."""
