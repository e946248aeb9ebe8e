"""What people are shown of a session. `display.py` makes these from events; front ends draw them."""

from typing import Literal

from ..core.description import Tone
from ..core.events import EndReason
from ..core.messages import Blob, Block, Image, Message, Usage, text_of
from ..core.records import Record
from ..core.requests import Send


class Shown(Record):
    """What takes time comes twice with one `key`: as it begins, and again with `ended`.

    The second completes the first. It repeats the first's fields, unless the fold began in between.
    """

    seq: int
    time: int
    key: str | None = None
    ended: int | None = None
    tone: Tone | None = None


class Said(Shown):
    kind: Literal["said"] = "said"
    by: Literal["user", "agent", "context", "summary"]
    """`context` is an aside, such as what a plugin told the model. A `summary` replaces what came before."""
    name: str
    content: tuple[Block, ...]


class Reply(Shown):
    kind: Literal["reply"] = "reply"
    content: tuple[Block, ...]
    """Text and reasoning. Each call is an item of its own."""
    final: bool
    """It calls no tool."""


class Call(Shown):
    kind: Literal["call"] = "call"
    id: str
    name: str
    subject: str | None = None
    """The argument that says what it does, on one line."""
    arguments: str | None = None
    blob: Blob | None = None
    inner: bool = False
    """A program made it."""
    terminal: bool = False
    """Its output is a command's, of which the end matters most."""
    content: tuple[Block, ...] = ()
    failure: str | None = None
    """A word or two on how it failed."""
    diff: str | None = None
    path: str | None = None
    held_ms: int | None = None
    """How long before `ended` its result was ready."""

    @property
    def title(self) -> str:
        return f"{self.name}: {self.subject}" if self.subject else self.name


class Asked(Shown):
    kind: Literal["asked"] = "asked"
    id: str
    title: str | None = None
    detail: str | None = None
    answer: str | None = None


class Slash(Shown):
    kind: Literal["slash"] = "slash"
    typed: str | None = None
    """With none, there is nothing to show: a front end ran the command to get data."""
    result: str | None = None


class Discarded(Shown):
    kind: Literal["discarded"] = "discarded"
    title: str
    messages: tuple[Message, ...]
    resendable: bool


class Notice(Shown):
    kind: Literal["notice"] = "notice"
    text: str | None = None
    detail: str | None = None
    link: str | None = None
    """A URL in `text`."""
    minor: bool = False
    """Only `perdure log` shows it."""
    rewound_to: int | None = None
    """What came from this seq on, up to the notice, is no longer part of the conversation."""
    sends: tuple[Send, ...] | None = None
    """If it tells of a request that a plugin made."""
    usage: Usage | None = None


class Turn(Shown):
    """A turn's start or, with a `reason`, its end."""

    kind: Literal["turn"] = "turn"
    number: int
    reason: EndReason | None = None
    text: str | None = None
    """Why it ended, if not by completing."""


class Request(Shown):
    """One attempt to get a reply from the model. Its end replaces what was streamed."""

    kind: Literal["request"] = "request"
    turn: int
    step: int
    usage: Usage | None = None
    answered_at: int | None = None
    """The seq of the reply or of the failed attempt."""
    sends: tuple[Send, ...] | None = None


Item = Said | Reply | Call | Asked | Slash | Discarded | Notice | Turn | Request


class Entry(Record):
    """The items that one event gave, which may be none."""

    seq: int
    items: tuple[Item, ...]


def text_in(content: tuple[Block, ...]) -> str:
    return text_of(content).strip() + " [image]" * sum(isinstance(block, Image) for block in content)
