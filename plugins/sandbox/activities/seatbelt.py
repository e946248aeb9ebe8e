"""macOS's sandbox. In a profile the last rule that matches holds, so rules go from the outside in."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .companion import PORT_ARGUMENT
from .layout import Layout
from .network import Reach

PROFILE = Path(__file__).with_name("seatbelt.sb")
_RULES = {
    "write": "(allow file-read* file-write* {0}) (allow network-bind network-outbound {0})",
    "read": "(allow file-read* {0}) (deny file-write* {0})",
    "hide": "(deny file-read* file-write* {0}) (allow file-read-metadata {0})",
}
_PROXY = '(allow network-outbound (remote tcp (string-append "localhost:" (param "PROXY_PORT"))))'
_PORT = '(allow network-outbound (remote tcp "localhost:{0}"))'


class Seatbelt:
    name = "seatbelt"
    mounts = False
    nests = True

    def reach(self, ports: Sequence[int], *, granted: bool) -> Reach:
        return Reach("machine", ports, granted)

    def wrap(self, layout: Layout, argv: Sequence[str], cwd: Path, reach: Reach | None) -> list[str]:
        # Paths travel as parameters, so that none needs quoting.
        rules = list(_rules(layout))
        lines = [rule.replace("PATH", f'(param "P{index}")') for index, (rule, _) in enumerate(rules)]
        values = [word for index, (_, path) in enumerate(rules) for word in ("-D", f"P{index}={path}")]
        base, _, devices = PROFILE.read_text().partition("; The layout's rules go here.\n")
        network = [_PROXY, *map(_PORT.format, reach.ports)] if reach else []
        profile = "\n".join([base, *lines, devices, *network])
        return ["/usr/bin/sandbox-exec", "-D", PORT_ARGUMENT, *values, "-p", profile, "--", *argv]


def _rules(layout: Layout) -> Iterator[tuple[str, Path]]:
    mounts = layout.mounts()
    yield from ((_RULES[mode].format("(subpath PATH)"), path) for path, mode in mounts)
    yield from (("(deny file-write* (subpath PATH))", path) for path in layout.guarded)
    yield from (("(deny file-write-unlink (literal PATH))", path) for path, mode in mounts if mode == "write")
