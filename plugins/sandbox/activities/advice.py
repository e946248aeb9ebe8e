"""Tells from a failure whether the sandbox caused it, and what the least is that would mend it."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from ....plugin import ToolOutput
from ..records import FOLDER, PORT, SANDBOX_DENIED, Grant, host_grant
from .confined import ConfinedWorkspace
from .folders import git_folder_around, objection
from .network import open_ports, policy_for

SEARCHED_CHARS = 8000
FULL_ACCESS = "danger-full-access"
_NO_NETWORK = re.compile(
    r"could(?: not|n't) resolve|name resolution|name or service not known|nodename nor servname|"
    r"network is unreachable|EAI_AGAIN|ENOTFOUND|ENETUNREACH|dns error|no such host|dial (?:tcp|udp)|"
    r"UnknownHostException|failed to establish a new connection|failed to connect to (?!localhost|127)|"
    r"not among the hosts that this command|tunnel failed, response 403|\(from versions: none\)",
    re.IGNORECASE,
)
_HOST = re.compile(r"(?:resolve host:|ENOTFOUND|EAI_AGAIN|UnknownHostException:|\(host=') ?([\w.-]+)")
_SSH = "ssh: Could not resolve hostname"
_REMARK = "[Sandbox: "
"""The proxy has said itself what it refused."""
_NO_SERVER = re.compile(
    r"refused|timed? ?out|(failed|could(n't| not)) (to )?connect|ETIMEDOUT", re.IGNORECASE
)
_LOCAL_PORT = re.compile(r"(?:localhost|127\.0\.0\.1|::1)\W{1,6}(?:port\W{1,2})?(\d{1,5})\b")
_NO_WRITE = re.compile(
    r"read-only file system|permission denied|operation not permitted|resource busy|EROFS|EACCES",
    re.IGNORECASE,
)
_READ_ONLY = re.compile(r"read-only file system", re.IGNORECASE)
"""Only this counts in the output of a command that succeeded, which may be showing a log."""
_NOT_THERE = re.compile(
    r"no such file|ENOENT|not (appear to be )?a git repository|does not exist", re.IGNORECASE
)
_PUSHED_TO = re.compile(r"(?ms)unable to create temporary object directory.*?^To (?:file://)?([^\n]+)")
_PATH = re.compile(
    r"""(?<!\w)['"\u2018`]((?:/|\.\./|~/)[^'"\u2019`\0]{1,1000})['"\u2019`]"""
    r"""|: ((?:/|\.\./)[^:'"\0]{1,1000}):|(?<![\w./:])((?:/|\.\./)[\w./@+-]{1,1000})"""
)
_REFUSED_TO_A_FILE_TOOL = re.compile(r"(?:you change|nothing was written:) (/.+?)(?:\.$| is outside the)")


@dataclass(frozen=True)
class Obstacle:
    cause: str
    grant: Grant


@dataclass
class Diagnosis:
    workspace: ConfinedWorkspace
    folder: Path
    """Where the command started."""
    roots: Sequence[Path]

    def of(self, output: ToolOutput) -> Obstacle | None:
        access, tail = self.workspace.access, output.text[-SEARCHED_CHARS:]
        if output.error and output.error.code == SANDBOX_DENIED:
            found = _REFUSED_TO_A_FILE_TOOL.search(tail)
            return Obstacle("", self._grant_for(Path(found[1])) if found else FULL_ACCESS)
        # A pipeline such as `pip install x | tail` fails with the exit code 0.
        if (code := (output.meta or {}).get("exit_code")) is None and not output.error:
            return None
        if obstacle := self._of_a_path(tail, failed=bool(code)) or self._of_a_port(tail):
            return obstacle
        if _SSH in tail:
            return Obstacle("ssh has neither the network nor the user's keys in the sandbox.", FULL_ACCESS)
        if not access.includes("network") and _NO_NETWORK.search(tail) and _REMARK not in tail:
            return Obstacle("It may have failed because the network is closed to it.", _host_in(tail))
        if code and any(not self._path_in(line) for line in tail.splitlines() if _NO_WRITE.search(line)):
            wider = "workspace-write" if access.permission == "read-only" else FULL_ACCESS
            first = "" if wider != FULL_ACCESS else f" If one folder would do, ask for {FOLDER}PATH instead."
            return Obstacle(
                f"It may have failed because the permission is {access.permission}.{first}", wider
            )
        return None

    def _of_a_path(self, tail: str, *, failed: bool) -> Obstacle | None:
        layout = self.workspace.layout
        for path, missing in self._suspects(tail, failed=failed):
            mode = "hide" if layout.is_private(path) else layout.mode(path)
            if mode == "hide" and git_folder_around(path) and os.path.lexists(path):
                if not (layout.is_private(path) and os.path.lexists(layout.on_host(path))):
                    return Obstacle(f"{path} exists, but the sandbox hides it.", self._grant_for(path))
            elif layout.is_guarded(path) and not missing:
                return Obstacle(f"{path} is read-only, since git or Perdure runs what it says.", FULL_ACCESS)
            elif not (layout.is_private(path) or mode == "write") and os.access(_existing(path), os.W_OK):
                # Where the home is hidden, a file cannot be made in one of its folders, which is not there.
                hidden = mode == "hide" and failed and layout.is_personal(path.parent)
                if (hidden or not missing) and not (mode == "hide" and os.path.lexists(path)):
                    return Obstacle(f"The sandbox keeps commands from writing {path}.", self._grant_for(path))
        return None

    def _suspects(self, tail: str, *, failed: bool) -> Iterator[tuple[Path, bool]]:
        """The paths that errors name, each with whether it was said to be missing."""
        if pushed := _PUSHED_TO.search(tail):
            yield self._real(pushed[1]), False
        for line in reversed(tail.splitlines()[-100:]):
            refused = (_NO_WRITE if failed else _READ_ONLY).search(line)
            if (refused or _NOT_THERE.search(line)) and (path := self._path_in(line)):
                yield path, not refused

    def _path_in(self, line: str) -> Path | None:
        """The last one, since a line may start with the program's own."""
        named = ["".join(groups) for groups in _PATH.findall(line.removeprefix("/"))]
        return self._real(named[-1]) if named else None

    def _real(self, name: str) -> Path:
        return Path(os.path.realpath(self.folder / os.path.expanduser(name.replace("\0", ""))))  # noqa: PTH111

    def _grant_for(self, path: Path) -> Grant:
        layout = self.workspace.layout
        if self.workspace.access.permission == "read-only":
            return "workspace-write"
        folder = git_folder_around(path) or _existing(path)
        folder = folder if folder.is_dir() else folder.parent
        kept = layout.is_guarded(path) or layout.is_secret(path) or layout.is_own(folder)
        return FULL_ACCESS if kept or objection(folder, layout.secrets, self.roots) else f"{FOLDER}{folder}"

    def _of_a_port(self, tail: str) -> Obstacle | None:
        lines = (line for line in tail.splitlines() if _NO_SERVER.search(line))
        named = {int(port) for line in lines for port in _LOCAL_PORT.findall(line)}
        with suppress(psutil.Error):
            wanted = named - {*self.workspace.access.ports}
            sockets = psutil.net_connections("tcp") if wanted else ()
            served = wanted & {one.laddr.port for one in sockets if one.status == "LISTEN" and one.laddr}
            for port in open_ports(sorted(served), policy_for([f"localhost:{port}" for port in served])):
                return Obstacle(f"This machine's server on port {port} is closed to it.", f"{PORT}{port}")
        return None


def _existing(path: Path) -> Path:
    return next(above for above in (path, *path.parents) if os.path.lexists(above))


def _host_in(tail: str) -> Grant:
    with suppress(ValueError):
        if found := _HOST.search(tail):
            return host_grant(found[1])
    return "network"
