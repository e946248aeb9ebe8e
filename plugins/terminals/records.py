"""Terminals: their state and events, the limits that each was opened under, and the effects on them."""

from typing import Annotated, Any

from pydantic import Field

from ...plugin import Body, Description, Effect, Event, Fold, Folded, Nothing, Record, Typed
from ...plugin.events import EndSeed
from ..approvals.records import GrantsRevoked
from ..sandbox.records import Access, session_access

GRANT = "terminals"
"""Under this name, the workflow tells a call which terminal it is about."""
ATTACH = "attach_terminal"
TERMINAL_GONE, TERMINAL_HELD = "TERMINAL_GONE", "TERMINAL_HELD"

Holder = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
"""The public key of one attachment."""


class Config(Typed):
    max_open: int = Field(default=8, gt=0, le=50)
    rows: int = Field(default=40, ge=5, le=200)
    columns: int = Field(default=120, ge=20, le=400)
    max_output_bytes: int = Field(default=16_000, ge=1000, le=200_000)
    """For one result. More is saved to a file, and the result has its start and its end."""


class Limits(Record):
    """What a program that starts now may do."""

    access: Access
    folders: tuple[str, ...]

    @classmethod
    def of(cls, fold: Fold, *once: str) -> "Limits":
        session = fold.session
        folders = (session.session.cwd or "", *(session.options.add_dirs or ()))
        return cls(access=session_access(fold, *once), folders=folders)

    def covers(self, other: "Limits") -> bool:
        has_folders = not self.access.confined or set(other.folders) <= set(self.folders)
        return has_folders and self.access.covers(other.access)


class Opened(Record):
    id: str
    key: str
    """That of the call which opened it, by which the workspace knows it."""
    command: str
    limits: Limits
    """The session's, as of the last call about it: a host that is allowed while it runs opens to it too."""
    grant: str | None = None
    """What was approved beyond those for that call. Each call that types needs the same."""


class Terminal(Opened):
    holder: str | None = None
    revoked: bool = False
    closing: bool = False


class TerminalOpened(Body, Opened, type="terminal/open"):
    pass


class TerminalWidened(Body, type="terminal/widen"):
    id: str
    limits: Limits


class TerminalClosing(Body, type="terminal/closing"):
    id: str
    reason: str | None = None
    """For one that is closed under the agent's hands."""

    def describe(self) -> Description | None:
        return Description(text=f"{self.id} was closed: {self.reason}.") if self.reason else None


class TerminalClosed(Body, type="terminal/close"):
    id: str


class Attach(Record):
    id: str
    holder: Holder


class TerminalTaken(Body, Attach, type="terminal/take"):
    def describe(self) -> Description:
        return Description(text=f"You took {self.id}. The agent cannot type in it or read it.")


class TerminalReturned(Body, type="terminal/return"):
    id: str

    def describe(self) -> Description:
        return Description(text=f"The agent has {self.id} again.")


class TerminalsState(Folded):
    terminals: dict[str, Terminal] = {}
    opened: int = 0

    @property
    def open(self) -> dict[str, Terminal]:
        return {id: terminal for id, terminal in self.terminals.items() if not terminal.closing}

    def apply(self, event: Event) -> None:
        match event.body:
            case TerminalOpened() as opened:
                self.terminals[opened.id] = Terminal(**dict(opened))
                self.opened += 1
            case TerminalWidened(id=id, limits=limits):
                self._change(id, limits=limits)
            case TerminalTaken(id=id, holder=holder):
                self._change(id, holder=holder)
            case TerminalReturned(id=id):
                self._change(id, holder=None)
            case TerminalClosing(id=id):
                self._change(id, closing=True)
            case TerminalClosed(id=id):
                del self.terminals[id]
            case GrantsRevoked():
                for id, terminal in self.open.items():
                    self._change(id, revoked=terminal.grant is not None)
            case EndSeed(inherited=True):
                self.terminals = {}

    def _change(self, id: str, **changes: object) -> None:
        self.terminals[id] = self.terminals[id].replace(**changes)


class Stop(Record):
    keys: tuple[str, ...]


class Lend(Record):
    key: str
    holder: str


class Returned(Record):
    news: bool
    """The person typed, or the agent was turned away meanwhile."""


STOP_TERMINALS = Effect("stop_terminals", Stop, Nothing)
LEND_TERMINAL = Effect("lend_terminal", Lend, Returned)


def headline(report: dict[str, Any]) -> Description:
    count = len(report["terminals"])
    return Description(text=f"{count} {'terminal' if count == 1 else 'terminals'}")
