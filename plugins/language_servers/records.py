"""The settings of the language servers, and whether a session has used one."""

from typing import Annotated

from pydantic import BeforeValidator, Field, JsonValue

from ...plugin import Effect, Event, Folded, Nothing, Typed, events

ASKED = "language_server"
"""The key of a result's meta that names the server which checked an edit."""
TOOLS = ("lsp", "rename_symbol")

Extension = Annotated[
    str,
    Field(pattern=r"^\.[\w+-]{1,32}$"),
    BeforeValidator(lambda given: f".{given.lstrip('*.').lower()}" if isinstance(given, str) else given),
]


class Server(Typed):
    command: tuple[Annotated[str, Field(pattern=r"^[^\x00]+$")], ...] = Field(min_length=1)
    """A program that speaks the protocol on its standard input and output, and its arguments."""
    languages: dict[Extension, str] = Field(min_length=1)
    """The protocol's language id for each file extension, such as `{ ".zig" = "zig" }`."""
    options: dict[str, JsonValue] = {}
    """Its initialization options."""
    settings: dict[str, JsonValue] = {}
    """What it gets when it asks for its configuration."""


class Config(Typed):
    servers: dict[Annotated[str, Field(pattern=r"^[\w.-]{1,40}$")], Server] = Field(default={}, max_length=64)
    """More servers. For its extensions, one of these takes the place of the built-in ones."""
    unconfined: bool = False
    """Where commands have no sandbox, servers need none either. They can run a repository's code."""
    wait_ms: int = Field(default=10_000, ge=0, le=600_000)
    """How long the result of an edit waits for new errors. With 0, edits are not checked."""
    timeout_ms: int = Field(default=60_000, gt=0)
    """For a lookup or a rename, including the server's start."""
    idle_seconds: int = Field(default=600, gt=0)
    """A server that is asked nothing for this long ends."""
    max_errors: int = Field(default=20, gt=0)
    """The most errors that come with an edit."""
    max_results: int = Field(default=100, gt=0)
    """The most lines of a lookup."""


class WorkerConfig(Typed):
    max_running: int = Field(default=8, gt=0)
    """For all of a worker's sessions together. One more ends the server that was used longest ago."""


class Usage(Folded):
    used: bool = False

    def apply(self, event: Event) -> None:
        if isinstance(body := event.body, events.ToolAnswered):
            self.used = self.used or body.name in TOOLS or ASKED in (body.meta or {})


STOP_SERVERS = Effect("stop_language_servers", Nothing, Nothing)
