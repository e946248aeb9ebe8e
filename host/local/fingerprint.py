"""What a worker reads only when it starts, so that a command can tell when it needs a new one."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from pydantic_core import from_json

from ...core.config import config_files, config_folder, load_settings
from ...core.encryption import KEY_VARIABLE
from ...core.keys import FORGE_TOKENS
from ...core.providers import key_variables
from ...core.records import Record, digest_of

PINNED = ("PERDURE_STORE", "PERDURE_TASK_QUEUE", KEY_VARIABLE)
"""Running agents would be stranded by a change to these, so they hold until the stack is stopped."""
_NETWORK = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")
_NAMED = re.compile(r"""(?:\$\{(?:env:)?|key_env\s*=\s*["'])(\w+)""")
_PROVIDER = re.compile(r"""\bprovider["']?\s*=\s*["']+(\w+)""")
"""A plugin's provider takes its key from NAME_API_KEY, unless `key_env` names another variable."""
_OF_THE_CLIENT = ("PERDURE_HOME", "PERDURE_DEBUG", "PERDURE_PORT", "PERDURE_UI_PORT", "PERDURE_STACK_WORKER")
_NOT_SOURCE = frozenset({"tests", "docs", "build", "venv", "node_modules"})
_MAX_FOLDERS = 200


class Fingerprint(Record):
    """Digests only: no key is ever written down."""

    python: str
    setup: str
    """Of the config files, the PERDURE_ variables and the installed code."""
    keys: dict[str, str]
    """Of the variables that stay with the worker when a shell lacks them."""
    pinned: dict[str, str]

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> Self:
        """Raises `SetupError` for a config that no worker could start with."""
        configs = [_content(path) for path in config_files()]
        text = b"\n".join([*configs, _content(config_folder() / "mcp.json")]).decode(errors="replace")
        named = [*_NAMED.findall(text), *(f"{name.upper()}_API_KEY" for name in _PROVIDER.findall(text))]
        keys = [*key_variables(load_settings().providers), *named, *_NETWORK, *map(str.lower, _NETWORK)]
        keys += [*FORGE_TOKENS, *FORGE_TOKENS.values()]
        keys += [name for name in environ if name.startswith("OTEL_")]
        settings = [name for name in environ if name.startswith("PERDURE_") and name not in _OF_THE_CLIENT]
        setup = (sys.prefix, configs, _digests(environ, settings), sorted(_installed_code()))
        return cls(
            python=sys.executable,
            setup=digest_of(repr(setup).encode()),
            keys=_digests(environ, keys),
            pinned=_digests(environ, list(PINNED)),
        )

    def satisfies(self, wanted: Self) -> bool:
        return self.setup == wanted.setup and wanted.keys.items() <= self.keys.items()

    def conflicts(self, wanted: Self) -> list[str]:
        return [name for name in PINNED if self.pinned.get(name) != wanted.pinned.get(name)]


def _digests(environ: Mapping[str, str], names: list[str]) -> dict[str, str]:
    return {n: digest_of(os.fsencode(f"{n}={environ[n]}")) for n in sorted(names) if environ.get(n)}


def _content(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes()
    return b""


def _installed_code() -> set[tuple[str, int]]:
    """When each distribution was installed, and each source file of Perdure and editable plugins saved."""
    found: set[tuple[str, int]] = set()
    sources = {Path(__file__).resolve().parents[2]}
    # The first entry depends on how the command was run, and the worker does not have it.
    for folder in sys.path if sys.flags.safe_path else sys.path[1:]:
        with suppress(OSError):
            for entry in list(os.scandir(folder)):
                if entry.name.endswith(".dist-info"):
                    found.add((entry.name, entry.stat().st_mtime_ns))
                    sources.update(_editable_plugin(entry.path))
    for source in sources:
        found.update(_source_times(source))
    return found


def _editable_plugin(distribution: str) -> Iterator[Path]:
    origin = _content(Path(distribution, "direct_url.json"))
    if b'"editable"' in origin and b"[perdure.plugins]" in _content(Path(distribution, "entry_points.txt")):
        yield Path(url2pathname(urlsplit(from_json(origin)["url"]).path)).resolve()


def _source_times(root: Path) -> Iterator[tuple[str, int]]:
    for _, (folder, inside, names) in zip(range(_MAX_FOLDERS), os.walk(root), strict=False):
        inside[:] = sorted(n for n in inside if n.isidentifier() and n[0] != "_" and n not in _NOT_SOURCE)
        for path in (f"{folder}/{name}" for name in names if name.endswith(".py")):
            with suppress(OSError):
                yield path, os.stat(path).st_mtime_ns  # noqa: PTH116 - Path would double the cost
