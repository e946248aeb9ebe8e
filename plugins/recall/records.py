"""How a message mentions another session, and which sessions that has opened to the agent."""

import re

from pydantic import Field

from ...plugin import Effect, Event, Folded, Record, Source, Typed
from ...plugin.events import SessionHeader, UserMessage
from ..attachments.records import START, prose
from ..rewind.records import Rewound

PREFIX = "@session:"
NAME = "recall"

_MENTION = re.compile(rf"""{START}session:(?:"([^"\n]+)"|([\w./:+=~-]*[\w=]))""")


class Config(Typed):
    max_bytes: int = Field(default=16_000, ge=1000, le=100_000)
    """For one result, and for the accounts of one step together. A model with a small window gets less."""
    max_mentions: int = Field(default=5, ge=1, le=20)
    """For one step."""


def mention_of(id: str) -> str:
    """What to type to mention a session."""
    return PREFIX + id if mentions_in(PREFIX + id) == [id] else f'{PREFIX}"{id}"'


def mentions_in(text: str) -> list[str]:
    return list(dict.fromkeys(quoted or plain for quoted, plain in _MENTION.findall(prose(text))))


def key_of(header: SessionHeader) -> str:
    """It tells a session from a later one that takes its id."""
    return f"{header.created_at} {header.id}"


class Granted(Folded):
    """The sessions that the user has mentioned."""

    since: dict[str, int] = {}
    """By `key_of`, the seq of the account."""

    def apply(self, event: Event) -> None:
        match event.body:
            case UserMessage(source=Source(kind="plugin", name=name, mark=str(key))) if name == NAME:
                self.since.setdefault(key, event.seq)
            case Rewound(to=to):
                self.since = {key: seq for key, seq in self.since.items() if seq < to}


class Mentioning(Record):
    ids: tuple[str, ...]
    """Of messages that the step has claimed."""


class Account(Record):
    text: str
    grant: str | None = None
    """The `key_of` the session, if the user's own words named it."""


class Accounts(Record):
    accounts: tuple[Account, ...] = ()
    problems: tuple[str, ...] = ()


RECOUNT = Effect("recount_sessions", Mentioning, Accounts)
