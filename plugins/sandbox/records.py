"""What a session may do: its options and grants, under the worker's ceiling."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import Annotated, Literal, get_args

from pydantic import AfterValidator, Field

from ...plugin import (
    ApprovalRequest,
    Body,
    Ceiling,
    Description,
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
from ..approvals.records import COMMAND, ApprovalDecided, SessionGrants
from ..plan.records import PlanState

NO_SANDBOX = "NO_SANDBOX"
SANDBOX_DENIED = "SANDBOX_DENIED"
LEFT_RUNNING = "left_running"
"""In a result's meta: the call has left a command or a background process in the session's network."""
ANY_HOST = "*"
"""Every host with a public address."""

LEVELS: tuple[Permission, ...] = get_args(Permission)
Grant = str
"""One of `GRANTS`, or `host:NAME[:PORT]`, `port:N` or `folder:PATH`, with a real and absolute path."""
GRANTS: tuple[Grant, ...] = ("network", "workspace-write", "danger-full-access")
CONFINED = "confined"
"""In the place of a call's grant, it puts the call in the sandbox even if the session has full access."""
HOST, PORT, FOLDER = "host:", "port:", "folder:"
FORMS = "folder:PATH, host:NAME, port:N (of this machine), network, workspace-write or danger-full-access"
LOOPBACK = ("localhost", "127.0.0.1", "::1")

Escalation = Annotated[
    Grant | None, Field(description=f"Only when needed, asks the user for the least that will do: {FORMS}.")
]
"""The type of a tool's parameter `sandbox_permissions`. Any tool that has one can ask for more."""
FileEscalation = Annotated[
    Grant | None, Field(description="Only when needed, asks the user for folder:PATH or workspace-write.")
]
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


def host_grant(text: str) -> Grant:
    """The one name of the grant that opens a host. Raises `ValueError` for what is no host."""
    name, port = split_host(pattern := host_pattern(text))
    if name == ANY_HOST and port is None:
        return "network"
    return f"{PORT}{port}" if name == "localhost" and port else HOST + pattern


def grant_of(text: str) -> Grant:
    """As it is compared, except that only the worker can spell a folder. Raises `ValueError`."""
    kind, colon, value = text.strip().partition(":")
    kind, value = kind.lower() + colon, value.strip()
    if kind in GRANTS:
        return kind
    if kind == HOST:
        return host_grant(value)
    if kind == PORT and re.fullmatch(r"[0-9]{1,5}", value) and 0 < int(value) < 65536:
        return f"{PORT}{int(value)}"
    if kind == FOLDER and 0 < len(value) <= 4096 and "\0" not in value:
        return FOLDER + value
    raise ValueError(f"it must be one of: {FORMS}")


def host_of(grant: Grant) -> str | None:
    """The pattern that a grant opens. A port is `localhost:N`, as in `allow_hosts`."""
    if grant.startswith(PORT):
        return f"localhost:{grant.removeprefix(PORT)}"
    return grant.removeprefix(HOST) if grant.startswith(HOST) else ANY_HOST if grant == "network" else None


def can_escalate(spec: ToolSpec) -> bool:
    return "sandbox_permissions" in properties_of(spec.parameters)


class Config(Typed):
    tell_model: bool = True
    """State the limits in the runtime context."""
    confined_plugins: tuple[str, ...] = (
        "shell",
        "persistent_shell",
        "files",
        "language_servers",
        "editor",
        "terminals",
        "waiting",
    )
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
    folders: tuple[str, ...] = field(default=(), repr=False)
    """Granted for writing, beside the options' `add_dirs`."""

    @property
    def ports(self) -> tuple[int, ...]:
        """Those of this machine that are open."""
        named = map(split_host, self.hosts)
        return tuple(dict.fromkeys(port for name, port in named if port and name in LOOPBACK))

    @property
    def confined(self) -> bool:
        return self.permission != "danger-full-access"

    def includes(self, grant: Grant) -> bool:
        if not self.confined:
            return True
        if grant.startswith(FOLDER):
            return any(map(PurePosixPath(grant.removeprefix(FOLDER)).is_relative_to, self.folders))
        if (host := host_of(grant)) is None:
            return grant in LEVELS and lower(self.permission, grant) == grant
        # A name without its port does not open this machine, and `*` opens no private address.
        return any(_covers(held, host) for held in self.hosts)

    def covers(self, other: "Access") -> bool:
        """Whether it allows all that the other does."""
        hosts = (HOST + host for host in other.hosts)
        return all(map(self.includes, (other.permission, *hosts, *(FOLDER + one for one in other.folders))))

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
        folders = () if highest == "read-only" else self.folders
        return Access(lower(self.permission, highest), tuple(dict.fromkeys(wanted)), folders)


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
    if CONFINED in grants:
        permission = lower(permission, "workspace-write")
    named = sorted(grants)
    folders = (grant.removeprefix(FOLDER) for grant in named if grant.startswith(FOLDER))
    hosts = (*hosts, *filter(None, map(host_of, named)))
    return Access(permission, hosts, () if permission == "read-only" else tuple(folders))


def is_planning(fold: Fold) -> bool:
    return any(isinstance(state, PlanState) and state.active for state in fold.plugins.values())


def is_memorable(grant: Grant) -> bool:
    """A project remembers no permission level, and nothing that shows a secret."""
    return grant == "network" or grant.startswith((HOST, PORT, FOLDER, COMMAND, "fetch:"))


def session_grants(fold: Fold) -> set[Grant]:
    return {
        grant for state in fold.plugins.values() if isinstance(state, SessionGrants) for grant in state.grants
    }


def gains_from_memory(fold: Fold) -> bool:
    """Whether the project's grants and the user's allow rules count. While read-only, they do not."""
    grants = session_grants(fold) - {"danger-full-access"}
    return (
        access_of(fold.session.options, planning=is_planning(fold), grants=grants).permission != "read-only"
    )


def can_remember(fold: Fold, grant: Grant) -> bool:
    has_memory = any(isinstance(state, Probed) for state in fold.plugins.values())
    return has_memory and is_memorable(grant) and gains_from_memory(fold)


def lasting_grants(fold: Fold, remembered: Collection[Grant] | None = None) -> set[Grant]:
    """The session's and its project's. `remembered` stands in for what the log last heard of the latter."""
    if remembered is None:
        states = fold.plugins.values()
        remembered = [grant for state in states if isinstance(state, Probed) for grant in state.remembered]
    return session_grants(fold).union(remembered if remembered and gains_from_memory(fold) else ())


def session_access(fold: Fold, *once: str, remembered: Collection[Grant] | None = None) -> Access:
    """Full access that was granted for the session goes only to the calls that ask for it."""
    grants = (lasting_grants(fold, remembered) - {"danger-full-access"}) | set(once)
    return access_of(fold.session.options, planning=is_planning(fold), grants=grants)


def inherited(fold: Fold) -> Options:
    """The parent's options for a subagent: no wider, read-only in plan mode, and with nobody to ask.

    It finds what the project remembers by itself, and so loses what is taken back.
    """
    access, options = session_access(fold, remembered=()), fold.session.options
    folders = (*(options.add_dirs or ()), *access.folders)
    return options.replace(
        permission=access.permission, allow_hosts=access.hosts, add_dirs=folders, approvals="never"
    )


class Readiness(Record):
    """What the worker that holds the files will enforce."""

    highest: Permission = "danger-full-access"
    hosts: tuple[str, ...] | None = None
    backend: str | None = None
    """None while the session is not confined."""
    failure: Failure | None = None
    remembered: tuple[Grant, ...] | None = None


class SandboxProbed(Body, Readiness, type="sandbox/probed"):
    pass


class Memory(Record):
    """A change to what the project remembers."""

    add: tuple[Grant, ...] = ()
    drop: tuple[Grant, ...] = ()


class Remembered(Record):
    grants: tuple[Grant, ...] = ()


class GrantsRemembered(Body, Remembered, type="sandbox/remembered"):
    settled: tuple[Grant, ...] = ()
    """Those that no longer wait to be saved."""


class Seen(Record):
    urls: tuple[str, ...] = ()
    wants: tuple[str, ...] = ()


class Ports(Record):
    running: bool
    """A command of the session still lives."""
    links: dict[int, str] = Field(default_factory=dict)
    """The new ones, by the port in the session's network."""
    wants: tuple[str, ...] = ()
    """For each host that a command waits for with no call to ask: the command's key, a space and the host."""


class JobAnswers(Record):
    id: str
    key: str
    approved: tuple[str, ...] = ()
    refused: tuple[str, ...] = ()


class JobWants(Record):
    request: ApprovalRequest | None = None


class LeftRunning(Body, type="sandbox/left-running"):
    """A command has outlasted its call, or the last of those has ended."""

    running: bool


class PortOpened(Body, type="sandbox/port-opened"):
    port: int
    url: str

    def describe(self) -> Description:
        return Description(text=f"Port {self.port} is open to you at {self.url}", link=self.url)


class Probed(Folded):
    readiness: Readiness = Readiness()
    fresh: bool = False
    """The probe passed, and neither the options nor the worker are known to have changed since."""
    remembered: tuple[Grant, ...] = ()
    unsaved: tuple[Grant, ...] = ()
    """A person has answered that these hold always."""
    left_running: bool = False
    links: tuple[str, ...] = ()
    """The latest that were shown since then."""

    def apply(self, event: Event) -> None:
        match event.body:
            case SandboxProbed() as probed:
                self.readiness, self.fresh = Readiness(**dict(probed)), probed.failure is None
                self.remembered = probed.remembered or ()
            case ApprovalDecided(grant=grant, always=True):
                self.unsaved += (grant,)
            case GrantsRemembered(grants=grants, settled=settled):
                self.remembered = grants
                self.unsaved = tuple(grant for grant in self.unsaved if grant not in settled)
            case SessionOpened() | SessionConfigured() | EndSeed():
                self.fresh = False
            case PortOpened(url=url):
                self.links = (*self.links[-99:], url)
            case LeftRunning(running=running):
                self.left_running, self.links = running, ()
        if isinstance(event.body, EndSeed) and event.body.inherited:
            self.left_running, self.links, self.unsaved = False, (), ()


class Folder(Record):
    path: str
    """As it was named, in a request. In the answer, real and absolute."""
    writable: bool = False
    """The session can write there already."""
    objection: str | None = None
    repository: str | None = None
    """The git folder of a working tree around it, which commits write in."""


PROBE = Effect("probe_sandbox", Nothing, Readiness)
FIND_FOLDER = Effect("find_folder", Folder, Folder)
REMEMBER = Effect("remember_grants", Memory, Remembered)
WATCH_PORTS = Effect("watch_ports", Seen, Ports)
SETTLE_JOB = Effect("settle_job_hosts", JobAnswers, JobWants)
STOP_COMMANDS = Effect("stop_commands", Nothing, Nothing)
