"""Linux namespaces: a command gets its own mounts and processes, and its session's network."""

import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from .companion import LIFELINE
from .drafts import can_show_drafts, drafts_of, with_drafts
from .layout import TMP, Layout
from .network import Reach

# Without --die-with-parent, what a command leaves in the background lives on, under its supervisor.
_ISOLATION = (
    *("--unshare-user-try", "--unshare-pid", "--unshare-ipc", "--unshare-cgroup-try"),
    *("--new-session", "--cap-drop", "ALL"),
)
_SUPPLIED = {Path("/dev"): "--dev", Path("/proc"): "--proc"}


@dataclass(eq=False)
class Bubblewrap:
    program: Path
    name: str = "bubblewrap"
    mounts: bool = True
    nests: bool = True

    def reach(self, ports: Sequence[int], *, granted: bool) -> Reach:
        return Reach("namespace", ports, granted, str(self.program))

    def wrap(self, layout: Layout, argv: Sequence[str], cwd: Path, reach: Reach | None) -> list[str]:
        network = ("--sync-fd", str(LIFELINE)) if reach else ("--unshare-net",)
        drafts = drafts_of(layout) if layout.drafted and can_show_drafts(self.program) else []
        mounts = _mounts(layout, [draft.config for draft in drafts])
        sandbox = [str(self.program), *_ISOLATION, *network, *mounts, "--chdir", str(cwd), "--"]
        writable = (path for path in layout.paths("write") if not layout.is_private(path))
        return [*with_drafts(drafts, sandbox, writable), *argv]


def _mounts(layout: Layout, covered: Sequence[Path]) -> Iterator[str]:
    emptied = []
    for path, mode in layout.mounts():
        name = str(path)
        if path.parent == TMP and layout.private_tmp:
            _clear_mount_point(layout.tmp / path.name)
        if path in _SUPPLIED or path in covered:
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
