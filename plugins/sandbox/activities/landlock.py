"""Landlock and seccomp, for a Linux that allows no namespaces.

Landlock can only add rights to a folder and all below it. To leave a path out, each of its
siblings is named, and those of its parents.
"""

import json
import os
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from ....plugin import SetupError, config_folder, paths
from ..records import NO_SANDBOX
from .companion import PORT_ARGUMENT
from .layout import ROOT, Layout
from .network import Reach, signature

RESTRICT = Path(__file__).with_name("restrict.py")
DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/shm")
"""Terminals are left out: the user's are among them. Locks between processes need /dev/shm."""
_TCP_MD5SIG_EXT = 32


class Landlock:
    name = "landlock"
    mounts = False
    nests = False

    def __init__(self) -> None:
        self.signs = False
        """The kernel can sign TCP segments, which gives a session servers of its own."""
        with suppress(OSError), socket.socket() as trial:
            trial.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, signature(b"trial"))
            self.signs = True

    def reach(self, ports: Sequence[int], *, granted: bool) -> Reach:
        """The machine's servers drop what is signed, so a command has those or the session's."""
        return Reach("signed" if self.signs and not ports else "machine", ports, granted)

    def check(self, layout: Layout) -> None:
        """Raise `SetupError` if it could not keep Perdure's secrets under this layout."""
        ours = (paths.cache().resolve(), config_folder().resolve())
        for path in [*layout.paths("hide"), *(path for path in ours if layout.rules.get(path) == "read")]:
            if folder := next((above for above in path.parents if layout.rules.get(above) == "write"), None):
                raise SetupError(
                    f"Landlock cannot protect {path} inside the writable {folder}. "
                    "Work in a narrower folder, or get bubblewrap to work.",
                    code=NO_SANDBOX,
                )

    def wrap(self, layout: Layout, argv: Sequence[str], cwd: Path, reach: Reach | None) -> list[str]:
        readable = [name for path in layout.paths("read") for name in _around_hidden(layout, path)]
        rules = {"read": [*readable, "/proc"], "write": [*map(str, layout.paths("write")), *DEVICES]}
        plan = rules | {"ports": reach.ports if reach else (), "granted": bool(reach and reach.granted)}
        return [sys.executable, "-I", "-S", str(RESTRICT), PORT_ARGUMENT, json.dumps(plan), *argv]


def _around_hidden(layout: Layout, path: Path) -> Iterator[str]:
    holes = [hidden for hidden in layout.paths("hide") if path in hidden.parents]
    if not holes and path != ROOT:
        yield str(path)
        return
    on_the_way = {hole.parts[len(path.parts)] for hole in holes}
    with suppress(PermissionError), os.scandir(path) as entries:
        for entry in entries:
            if entry.name not in on_the_way:
                yield from () if entry.is_symlink() else (entry.path,)
            elif (below := Path(entry.path)) not in holes:
                yield from _around_hidden(layout, below)
