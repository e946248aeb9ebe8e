"""Finding a sandbox that works on this machine."""

import asyncio
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from ....plugin import SetupError, binaries, one_line
from ..records import NO_SANDBOX
from .bubblewrap import Bubblewrap
from .landlock import Landlock
from .layout import Layout
from .network import Network, Reach, policy_for
from .seatbelt import Seatbelt

PROBE_SECONDS = 60
_WAY_OUT = "In a disposable container or VM, run with `--permission danger-full-access` instead."
_LANDLOCK = " Or use Linux 6.7 or later with Landlock on." if sys.platform == "linux" else ""
_APPARMOR = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")


class Backend(Protocol):
    name: str
    mounts: bool
    """It can show another folder at `/tmp`."""
    nests: bool
    """It can protect a path inside a writable folder."""

    def reach(self, ports: Sequence[int], *, granted: bool) -> Reach: ...

    def wrap(self, layout: Layout, argv: Sequence[str], cwd: Path, reach: Reach | None) -> list[str]:
        """With `reach`, the result runs only after the words of `Network.prepare`. Without, it is offline."""
        ...


_working: dict[str | None, Backend] = {}


async def probe(wanted: str | None = None) -> Backend:
    """The first backend that runs a command here. Raises `SetupError`, with the fix, if none does."""
    if wanted not in _working:
        problems = []
        usual = ["seatbelt"] if sys.platform == "darwin" else ["bubblewrap", "landlock"]
        for name in [wanted] if wanted else usual:
            try:
                backend = await _open(name)
                await asyncio.to_thread(_try, backend)
                return _working.setdefault(wanted, backend)
            except (SetupError, OSError, subprocess.TimeoutExpired) as error:
                problems.append(f"{name}: {str(error).rstrip('.')}.")
        message = f"no sandbox works on this machine. {' '.join(problems)} {fix()}{_LANDLOCK} {_WAY_OUT}"
        raise SetupError(message, code=NO_SANDBOX)
    return _working[wanted]


def fix() -> str:
    if sys.platform == "darwin":
        return "Start Perdure outside any other sandbox: macOS does not nest them."
    if _APPARMOR.exists() and _APPARMOR.read_text().strip() == "1":
        return (
            "AppArmor blocks bubblewrap. Allow it with: sudo apt install bubblewrap apparmor-profiles && "
            "sudo cp /usr/share/apparmor/extra-profiles/bwrap-userns-restrict /etc/apparmor.d/ && "
            "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict"
            " (then `perdure down`, so that the worker looks again)."
        )
    return (
        "Install bubblewrap (`sudo apt install bubblewrap`) and allow user namespaces "
        "(`sudo sysctl user.max_user_namespaces=15000`)."
    )


async def _open(name: str) -> Backend:
    match name:
        case "bubblewrap":
            return Bubblewrap(await binaries.find("bwrap"))
        case "landlock":
            return Landlock()
        case _:
            return Seatbelt()


def _try(backend: Backend) -> None:
    """A sandbox that lets everything through is no better than one that does not start."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        (inside := folder / "inside").mkdir()
        layout = Layout(folder)
        layout.rules[inside] = "write"
        reach = backend.reach((), granted=False)
        argv = Network(folder / "network").prepare("probe", reach, policy_for(()))
        argv += backend.wrap(layout, ["/bin/sh", "-c", "echo >allowed && echo >../denied"], inside, reach)
        done = subprocess.run(
            argv, cwd=inside, env={}, input="", capture_output=True, errors="replace", timeout=PROBE_SECONDS
        )
        if not (inside / "allowed").exists():
            raise SetupError(one_line(done.stderr, 300) or f"it exited with {done.returncode}")
        if (folder / "denied").exists():
            raise SetupError("it let a command write outside its folder")
