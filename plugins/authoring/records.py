"""What an agent has authored, and the effects that check, store and withdraw it."""

from typing import Annotated, Literal

from pydantic import Field

from ...plugin import Body, Effect, Event, Folded, Nothing, Record, Typed, digest_of
from ...plugin.events import EndSeed

MAX_SOURCE_CHARS = 50_000
"""A person has to read all of it."""
VERSION = r"[a-z][a-z0-9_]{0,39}-[0-9a-f]{12}"

Kind = Literal["preset", "plugin"]
ShortName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,39}$", description="Such as `release_notes`.")]
SourceText = Annotated[str, Field(min_length=1, max_length=MAX_SOURCE_CHARS)]


class Config(Typed):
    adjustable: tuple[str, ...] = (
        *("persona", "retry", "truncation", "nudge", "repeat", "compaction", "todo", "title", "code"),
    )
    """The plugins that an authored preset may add, drop and configure."""
    optional: tuple[str, ...] = (
        *(
            "files",
            "search",
            "language_servers",
            "shell",
            "jobs",
            "terminals",
            "waiting",
            "images",
            "web",
            "mcp",
            "orchestration",
        ),
        *("skills", "questions", "goals", "schedule", "switch", "environment", "authoring", "recall"),
    )
    """Those that it may only drop. Every other plugin of its author has to stay as it is."""


class WorkerConfig(Typed):
    allow_code: bool | None = None
    """Whether plugins that agents wrote may run. By default, unless this config sets a ceiling or roots."""


class Work(Record):
    kind: Kind
    name: str
    source: str

    @property
    def digest(self) -> str:
        return digest_of(self.source.encode())

    @property
    def version(self) -> str:
        """Its name among the worker's presets or plugins. Other text has another."""
        return f"{self.name}-{self.digest[:12]}"


class Version(Record):
    kind: Kind
    version: str


class Stored(Record):
    summary: str


class CodeApproved(Body, type="authoring/approved"):
    version: str
    digest: str


class Defined(Body, Version, type="authoring/defined"):
    pass


class Withdrawn(Body, Version, type="authoring/withdrawn"):
    pass


class Authored(Folded):
    versions: dict[str, Kind] = {}
    approved: list[str] = []
    """The digests of code that a person allowed."""

    def apply(self, event: Event) -> None:
        match event.body:
            case CodeApproved(digest=digest):
                self.approved.append(digest)
            case Defined(version=version, kind=kind):
                self.versions[version] = kind
            case Withdrawn(version=version):
                self.versions.pop(version, None)
            case EndSeed(inherited=True):
                self.versions, self.approved = {}, []


REVIEW_CODE = Effect("review_authored_code", Work, Nothing, "agent")
"""Refuses what is not worth a person's time. It runs none of the code."""
STORE = Effect("store_authored", Work, Stored, "agent")
VET = Effect("vet_authored_preset", Version, Nothing, "agent")
WITHDRAW = Effect("withdraw_authored", Version, Nothing, "agent")
