"""What a session may do: its options and grants, under the worker's ceiling."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from ...plugin import (
    Body,
    Ceiling,
    Effect,
    Event,
    Failure,
    Fold,
    Folded,
    Nothing,
    Options,
    Permission,
    Record,
    SetupError,
    ToolSpec,
    Typed,
    properties_of,
)
from ...plugin.events import EndSeed, SessionConfigured, SessionOpened
from ..approvals.records import Standing
from ..plan.records import PlanState

NO_SANDBOX = "NO_SANDBOX"
SANDBOX_DENIED = "SANDBOX_DENIED"
ANY_HOST = "*"
"""Every host with a public address."""

LEVELS: tuple[Permission, ...] = get_args(Permission)
Grant = Literal["network", "workspace-write", "danger-full-access"]
GRANTS: tuple[Grant, ...] = get_args(Grant)

Escalation = Annotated[
    Grant | None, Field(description="Asks the user for more than the sandbox allows. Only when needed.")
]
"""The type of a tool's parameter `sandbox_permissions`. Any tool that has one can ask for more."""
Justification = Annotated[str | None, Field(description="With sandbox_permissions: why, in one sentence.")]

_HOST = re.compile(r"(\*|(?:\*\.)?[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])\.?(?::(\d{1,5}))?")


def host_pattern(text: str) -> str:
    """`name`, `*.name` or `[IPv6]`, with or without `:port`, in the form that is compared."""
    found = _HOST.fullmatch(text.strip().lower())
    if found is None or not 0 < int(found[2] or 1) < 65536:
        raise ValueError(
            f"{text!r} is not a host. Write it like example.com, *.example.com or localhost:8080"
        )
    return found[1] + (f":{int(found[2])}" if found[2] else "")


def split_host(pattern: str) -> tuple[str, int | None]:
    name, _, port = pattern.rpartition(":")
    return (name.strip("[]"), int(port)) if port.isdigit() else (pattern.strip("[]"), None)


def can_escalate(spec: ToolSpec) -> bool:
    return "sandbox_permissions" in properties_of(spec.parameters)


class Config(Typed):
    tell_model: bool = True
    """State the limits in the runtime context."""
    confined_plugins: tuple[str, ...] = ("shell", "persistent_shell", "files", "editor")
    """Plugins whose tools act only through the workspace. In a read-only session, the others ask first."""


class WorkerConfig(Ceiling):
    permission: Permission = "danger-full-access"
    """The most that a session gets, by its options or by an approval."""
    allow_hosts: tuple[Annotated[str, AfterValidator(host_pattern)], ...] | None = None
    """The only hosts that can be granted. Any list, even an empty one, also rules out full access."""
    backend: Literal["bubblewrap", "landlock", "seatbelt"] | None = None
    """By default, the first of them that works."""
    hide: tuple[Annotated[str, Field(pattern=r"^[/~]")], ...] = ()
    """More files and folders that sessions cannot read."""
    reveal: tuple[Annotated[str, Field(pattern=r"^[/~]")], ...] = ()
    """Files and folders of the home that sessions may read after all, such as `~/src/library`."""

    @property
    def highest(self) -> Permission:
        return self.permission if self.allow_hosts is None else lower(self.permission, "workspace-write")

    @property
    def lowered(self) -> bool:
        return self.highest != "danger-full-access"


@dataclass(frozen=True)
class Access:
    permission: Permission
    hosts: tuple[str, ...] = ()

    @property
    def confined(self) -> bool:
        return self.permission != "danger-full-access"

    def includes(self, grant: Grant) -> bool:
        if grant == "network":
            return ANY_HOST in self.hosts or not self.confined
        return lower(self.permission, grant) == grant

    def under(self, highest: Permission, hosts: Sequence[str] | None) -> "Access":
        """What is left below a ceiling. Raises `SetupError` for a host that is no host."""
        try:
            wanted = [host_pattern(host) for host in self.hosts]
        except ValueError as error:
            raise SetupError(f"allow_hosts: {error}") from None
        if hosts is not None:
            wanted = [
                *(host for host in wanted if any(_covers(limit, host) for limit in hosts)),
                *(limit for limit in hosts if any(_covers(host, limit, granted=True) for host in wanted)),
            ]
        return Access(lower(self.permission, highest), tuple(dict.fromkeys(wanted)))


def _covers(wide: str, narrow: str, *, granted: bool = False) -> bool:
    """A ceiling's `*` does not cover a name, since naming a host also opens its private addresses."""
    (name, port), (other, other_port) = split_host(wide), split_host(narrow)
    below = name.startswith("*") and other.endswith(name[1:]) and (granted or name != ANY_HOST)
    return (name == other or below) and (port == other_port or (granted and port is None))


def allows(patterns: Sequence[str], host: str, port: int) -> bool:
    return any(
        named_port in (None, port) and (host.endswith(name[1:]) if name.startswith("*") else host == name)
        for name, named_port in map(split_host, patterns)
    )


def lower(one: Permission, other: Permission) -> Permission:
    return one if LEVELS.index(one) <= LEVELS.index(other) else other


def access_of(options: Options, *, planning: bool, grants: Collection[str] = ()) -> Access:
    permission, hosts = options.permission or "workspace-write", options.allow_hosts or ()
    if planning:
        return Access("read-only", hosts)
    for level in LEVELS:
        if level in grants and lower(permission, level) == permission:
            permission = level
    return Access(permission, (*hosts, ANY_HOST) if "network" in grants else hosts)


def is_planning(fold: Fold) -> bool:
    return any(isinstance(state, PlanState) and state.active for state in fold.plugins.values())


def standing_grants(fold: Fold) -> set[str]:
    return {grant for state in fold.plugins.values() if isinstance(state, Standing) for grant in state.grants}


def session_access(fold: Fold, *once: str) -> Access:
    """Full access that was granted for the session goes only to the calls that ask for it."""
    grants = (standing_grants(fold) - {"danger-full-access"}) | set(once)
    return access_of(fold.session.options, planning=is_planning(fold), grants=grants)


def inherited(fold: Fold) -> Options:
    """The parent's options for a subagent: no wider, read-only in plan mode, and with nobody to ask."""
    access = session_access(fold)
    return fold.session.options.replace(
        permission=access.permission, allow_hosts=access.hosts, approvals="never"
    )


class Readiness(Record):
    """What the worker that holds the files will enforce."""

    highest: Permission = "danger-full-access"
    hosts: tuple[str, ...] | None = None
    backend: str | None = None
    """None while the session is not confined."""
    failure: Failure | None = None


class SandboxProbed(Body, Readiness, type="sandbox/probed"):
    pass


class Probed(Folded):
    readiness: Readiness = Readiness()
    fresh: bool = False
    """The probe passed, and neither the options nor the worker are known to have changed since."""

    def apply(self, event: Event) -> None:
        match event.body:
            case SandboxProbed() as probed:
                self.readiness, self.fresh = Readiness(**dict(probed)), probed.failure is None
            case SessionOpened() | SessionConfigured() | EndSeed():
                self.fresh = False


PROBE = Effect("probe_sandbox", Nothing, Readiness)
