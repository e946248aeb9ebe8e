"""The record of approvals, what a person has allowed for a session, and their rules for commands."""

import re
import shlex
from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from ...plugin import (
    DENIED,
    Body,
    Ceiling,
    Effect,
    Event,
    Folded,
    Options,
    Record,
    ToolError,
    ToolSpec,
    Typed,
    as_object,
    properties_of,
)
from ...plugin.events import EndSeed, SessionConfigured, SessionOpened

COMMAND, UNREAD = "command:", "unread:"
"""The grants that answer an ask rule, and a script that the rules cannot tell about."""
ALSO = " Also: "
"""In a question, it comes before a second reason to ask."""


def _prefix(text: str) -> str:
    if re.search(r"[*?|&;<>$`()]", re.sub(r"'[^']*'", "", text)) or not (words := shlex.split(text)):
        raise ValueError(f"{text!r} is no rule. Write the first words of one command, such as 'git push'")
    return shlex.join(words)


Prefix = Annotated[str, Field(max_length=500), AfterValidator(_prefix)]
_GRANT = r"^(network|danger-full-access|host:\S+|port:\d+|folder:/.*)$"


class Allowance(Typed):
    command: Prefix
    grants: tuple[Annotated[str, Field(pattern=_GRANT)], ...] = ("network",)
    """What it gets unasked. Here `network` includes each host that is named without a port."""


def _spelled_out(rule: object) -> object:
    return {"command": rule} if isinstance(rule, str) else rule


class WorkerConfig(Ceiling):
    allow: tuple[Annotated[Allowance, BeforeValidator(_spelled_out)], ...] = Field(default=(), max_length=500)
    """Commands that get the network unasked. `{ command = "...", grants = [...] }` gives something else."""
    ask: tuple[Prefix, ...] = Field(default=(), max_length=500)
    """Commands that need approval, even inside the sandbox."""
    deny: tuple[Prefix, ...] = Field(default=(), max_length=500)
    """Commands that never run."""

    @property
    def lowered(self) -> bool:
        return bool(self.ask or self.deny)


class Script(Record):
    text: str
    typed: bool = False
    """It is typed into a running program, which may be a shell."""

    @classmethod
    def of(cls, spec: ToolSpec | None, arguments: JsonValue) -> "Script | None":
        """What a call runs or types, if anything."""
        # A log may hold a `bash` from before tools declared their command.
        name = spec and (spec.runs or spec.types or ("command" if spec.name == "bash" else None))
        if not (spec and name):
            return None
        default = as_object(properties_of(spec.parameters).get(name)).get("default")
        if not isinstance(text := as_object(arguments).get(name, default), str) or not text:
            return None
        typed = name == spec.types
        # After Enter, Ctrl-C, Ctrl-D or Ctrl-U, a new command starts.
        return cls(text=re.sub(r"[\r\x03\x04\x15]", "\n", text) if typed else text, typed=typed)


class Verdict(Record):
    """What the user's rules say of a script."""

    denied: str | None = None
    """The rule."""
    asks: dict[str, str] = {}
    """The grants that it needs, each with the reason."""
    gives: tuple[str, ...] = ()

    def refuse_if_denied(self) -> None:
        if self.denied:
            raise ToolError(
                f"nothing was run: the user's rules deny `{self.denied}`. "
                "Do not try to get the same done another way.",
                code=DENIED,
            )

    def allows(self, grant: str) -> bool:
        is_a_name = re.fullmatch(r"host:[\w.-]+", grant)
        return grant in self.gives or bool(is_a_name and "network" in self.gives)


JUDGE = Effect("judge_command", Script, Verdict, place="agent")
JUDGE_AT_WORKSPACE = Effect("judge_command_at_workspace", Script, Verdict)


class ApprovalAsked(Body, type="approval/asked"):
    id: str
    call_id: str
    tool: str
    grant: str
    """What is asked for. A `session` answer allows every later request for the same."""
    reason: str | None = None


class ApprovalDecided(Body, type="approval/decided"):
    id: str
    grant: str
    outcome: Literal["allowed-once", "allowed-session", "rejected", "cancelled"]
    by: Literal["person", "policy"] | None = None
    always: bool | None = None
    """The grant is to be remembered for the project."""


class GrantGiven(Body, type="approval/given"):
    """For the session, without a request."""

    grant: str


class GrantsRevoked(Body, type="approval/revoked", essential=True):
    grant: str | None = None
    """By default, all of them."""


class SessionGrants(Folded):
    """Grants end when the permission changes, and a fork starts with none."""

    grants: tuple[str, ...] = ()
    open: tuple[str, ...] = ()
    """The requests that are logged and not yet decided."""
    permission: str | None = None

    def apply(self, event: Event) -> None:
        match event.body:
            case ApprovalAsked(id=id):
                self.open += (id,)
            case ApprovalDecided(id=id, grant=grant, outcome=outcome):
                self.open = tuple(other for other in self.open if other != id)
                if outcome == "allowed-session" and grant not in self.grants:
                    self.grants += (grant,)
            case SessionOpened(options=options) | SessionConfigured(options=options):
                if options.permission != self.permission:
                    self.grants, self.permission = (), options.permission
            case GrantGiven(grant=grant) if grant not in self.grants:
                self.grants += (grant,)
            case GrantsRevoked(grant=str(grant)):
                self.grants = tuple(other for other in self.grants if other != grant)
            case GrantsRevoked() | EndSeed(inherited=True):
                self.grants = ()


def may_ask(options: Options) -> bool:
    """Full access is chosen for unattended runs, so there the default is `never`."""
    return options.approvals == "ask" if options.approvals else options.permission != "danger-full-access"
