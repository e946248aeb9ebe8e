"""Linux namespaces: a command gets its own mounts, processes and network."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .layout import TMP, Layout
from .network import Proxy

# Without --die-with-parent, what a command leaves in the background lives on, under its supervisor.
_ISOLATION = (
    *("--unshare-user-try", "--unshare-pid", "--unshare-net", "--unshare-ipc", "--unshare-cgroup-try"),
    *("--new-session", "--cap-drop", "ALL"),
)
_SUPPLIED = {Path("/dev"): "--dev", Path("/proc"): "--proc"}


@dataclass(eq=False)
class Bubblewrap:
    program: Path
    name: str = "bubblewrap"
    mounts: bool = True
    nests: bool = True

    def wrap(self, layout: Layout, argv: Sequence[str], cwd: Path, proxy: Proxy | None) -> list[str]:
        sandbox = [str(self.program), *_ISOLATION, *_mounts(layout), "--chdir", str(cwd), "--"]
        return proxy.around_namespace(sandbox, argv) if proxy else [*sandbox, *argv]


def _mounts(layout: Layout) -> Iterator[str]:
    emptied = []
    for path, mode in layout.mounts():
        name = str(path)
        if path.parent == TMP and layout.private_tmp:
            _clear_mount_point(layout.tmp / path.name)
        if path in _SUPPLIED:
            continue
        if mode != "hide":
            yield from ("--bind" if mode == "write" else "--ro-bind", str(layout.on_host(path)), name)
        elif path.is_dir():
            yield from ("--tmpfs", name)
            emptied.append(name)
        else:
            yield from ("--ro-bind", os.devnull, name)
        if path == path.parent:
            yield from (word for place, flag in _SUPPLIED.items() for word in (flag, str(place)))
    for link, target in layout.links.items():
        if layout.mode(link) == "hide":
            yield from ("--symlink", str(target), str(link))
    for socket in _host_sockets(layout):
        yield from ("--ro-bind", os.devnull, str(socket))
    yield from (word for name in emptied if name != "/var/tmp" for word in ("--remount-ro", name))


def _clear_mount_point(path: Path) -> None:
    """bubblewrap would follow a link that an earlier command left there."""
    with suppress(FileNotFoundError):
        if not stat.S_ISDIR(path.lstat().st_mode):
            path.unlink()


def _host_sockets(layout: Layout) -> Iterator[Path]:
    """A read-only mount does not stop a connection. Sockets of other sandboxes are not in this list."""
    table = os.fsdecode(Path("/proc/net/unix").read_bytes())
    for name in set(re.findall(r"(?m)^\S+: (?:\S+ +){6}(/.*)$", table)):
        with suppress(OSError):
            path = Path(name).resolve()
            visible = layout.mode(path) != "hide" and not layout.is_private(path)
            if visible and stat.S_ISSOCK(path.lstat().st_mode):
                yield path
