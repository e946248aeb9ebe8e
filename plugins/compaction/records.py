"""Compaction's settings, events and effects."""

from typing import Literal

from pydantic import Field

from ...plugin import Description, Effect, Folded, Message, Record, Text, Typed, excerpt
from ...plugin import events as ev
from ..rewind.records import Rewound

Trigger = Literal["pressure", "overflow", "manual"]

MAX_REQUESTS = 5
MAX_REQUEST_BYTES = 6000


class Config(Typed):
    threshold: float = Field(default=0.8, ge=0.1, le=1)
    """The share of the context window at which compaction starts."""
    keep: float = Field(default=0.16, ge=0, le=1)
    """The share of the window that a summary leaves as it is, at the conversation's end."""
    prune_over: int = Field(default=8192, ge=400)
    """Tool results of more bytes than this are pruned."""
    prune_to: int = Field(default=5120, ge=200)
    """How many bytes of such a result stay."""
    max_summary_tokens: int = Field(default=8192, ge=64)
    summary_retries: int = Field(default=3, ge=0)
    """Retries of a summary after a passing failure. On overflow it waits out an outage, as a step does."""
    overflow_retries: int = Field(default=5, ge=0, le=20)
    """How often one step may compact, harder each time, when the provider finds it too long."""


class CompactionRequested(ev.Body, type="compaction/requested"):
    pass


class CompactionStart(ev.Body, type="compaction/start"):
    trigger: Trigger
    tokens: int

    def describe(self) -> Description | None:
        return Description(text="Compacting the conversation.", begins="compaction")


class CompactionSummary(ev.Body, type="compaction/summary"):
    content: tuple[Text, ...]


class CompactionEnd(ev.Body, type="compaction/end"):
    tokens: int | None = None
    """The size of the context afterwards. None if it was cancelled."""
    error: str | None = None

    def describe(self) -> Description | None:
        if self.error:
            return Description(text=f"Compaction failed: {self.error}", tone="error", ends="compaction")
        text = f"Compacted to {self.tokens:,} tokens." if self.tokens else "Compaction was cancelled."
        return Description(text=text, ends="compaction")


class Compactions(Folded):
    requested: bool = False
    overflows: int = 0
    """Since the last reply."""
    left: int = 0
    """The tokens that the last compaction left."""
    requests: list[tuple[int, str]] = []
    """The seq and text of the user's first message and latest ones, which no summary may lose."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.AssistantMessage() | ev.TurnStart():
                self.overflows = 0
            case ev.UserMessage() as message if message.source.kind in ("user", "agent"):
                self._note(event, message)
            case Rewound(dropped=dropped):
                self.requests, self.left = [one for one in self.requests if one[0] not in dropped], 0
            case CompactionRequested():
                self.requested = True
            case CompactionStart(trigger=trigger):
                self.requested &= trigger != "manual"
                self.overflows += trigger == "overflow"
            case CompactionEnd(tokens=tokens):
                self.left = tokens or 0
            case ev.ContextChanged():
                self.left = 0

    def _note(self, event: ev.Event, message: Message) -> None:
        if isinstance(op := event.surface_op, ev.Replace):
            self.requests = [(event.seq if seq == op.start else seq, text) for seq, text in self.requests]
        elif message.text.strip():
            self.requests.append((event.seq, excerpt(message.text, MAX_REQUEST_BYTES)))
            if len(self.requests) > MAX_REQUESTS:
                del self.requests[1]


class Prune(Record):
    sizes: dict[int, int]
    """The tokens that each message may keep, by seq."""


class Pruned(Record):
    results: dict[int, ev.ToolAnswered]
    messages: dict[int, ev.UserMessage]


class Transcribe(Record):
    through_seq: int
    tokens: int


class Transcript(Record):
    text: Text


PRUNE = Effect("prune_surface", Prune, Pruned, "agent")
TRANSCRIBE = Effect("transcribe_surface", Transcribe, Transcript, "agent")
