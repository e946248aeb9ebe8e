"""When a session still wants a title, and which models are asked for one."""

import ipaddress
import re
from urllib.parse import urlsplit

from pydantic import Field

from ...plugin import Event, Folded, Typed, one_line
from ...plugin import events as ev

MAX_TITLE_CHARS = 80
MAX_TITLE_WORDS = 16
MAX_MESSAGE_CHARS = 2000
_PRIVATE_NAME = re.compile(r"[^.]+|.+\.(localhost|local|lan|home|internal|arpa|test|invalid|ts\.net)")


class Config(Typed):
    local: bool = False
    """Also ask a model on this machine or a private network. One with a single slot loses its cache."""
    local_providers: tuple[str, ...] = Field(default=(), max_length=1000)
    """Providers that count as local. Those with a private address are added as the session opens."""


class Opening(Folded):
    message: str = ""
    """The start of the user's first message."""
    answered: bool = False
    titled: bool = False

    def apply(self, event: Event) -> None:
        match event.body:
            case ev.UserMessage() as message if message.source.kind == "user" and not self.message:
                self.message = message.text.strip()[:MAX_MESSAGE_CHARS]
            case ev.AssistantMessage():
                self.answered = True
            case ev.SessionTitled():
                self.titled = True


def is_private(url: str) -> bool:
    """By its spelling alone, since the workflow cannot look a name up."""
    try:
        host = (urlsplit(url).hostname or "").rstrip(".")
    except ValueError:
        return False
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_PRIVATE_NAME.fullmatch(host))


def title_in(reply: str) -> str | None:
    """None if the model did something else, such as answer the message."""
    lines = [line for line in reply.rpartition("</think>")[2].splitlines() if line.strip()]
    if not lines or lines[0].lstrip().startswith("```"):
        return None
    line = lines[-1] if lines[0].rstrip("* ").endswith(":") and len(lines) == 2 else lines[0]
    line = "".join(mark for mark in " ".join(line.split()) if mark.isprintable())
    line = re.sub(r"(?i)^[#*\s]*(title\**:\**)?|</?title>|\*\*|`", "", line).strip(" .。")
    if line[:1] in "\"'“‘「«" and line[-1:] in "\"'”’」»":
        line = line[1:-1].strip(" .。")
    fits = any(map(str.isalnum, line)) and len(line.split()) <= MAX_TITLE_WORDS
    return one_line(line, MAX_TITLE_CHARS) if fits else None
