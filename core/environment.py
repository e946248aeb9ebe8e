"""The environment that commands get: the harmless part of the shell's, and what the user names.

It stays out of history. The client saves it under the home, and the session carries its digest.
"""

import json
import os
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from pydantic import Field

from . import paths
from .config import Settings, load_settings
from .credentials import without_credentials
from .harmless import is_harmless
from .keys import FORGE_TOKENS
from .private_files import replace_file
from .providers import key_variables, routes
from .records import Typed, digest_of

WITHHELD = "PERDURE_WITHHELD"
"""The names of the shell's variables that were left out, by which a failure can be explained."""
_OURS = ("TEMPORAL_", "PERDURE_")
"""With these, a command could drive agents or read their logs."""
_OF_ONE_SHELL = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})
_without_credentials = lru_cache(maxsize=1024)(without_credentials)
"""Each tool call scrubs the same values."""


class Passing(Typed):
    """The part of a worker's config that lets more variables through to commands."""

    pass_env: tuple[Annotated[str, Field(pattern=r"^[\w.*-]+$")], ...] = ()
    """More variables that commands get, as they are. `*` stands for any text."""


def scrub(environ: Mapping[str, str], named: Sequence[str] = ()) -> dict[str, str]:
    """The variables that a child process may see."""
    kept: dict[str, str] = {}
    for name, value in environ.items():
        if name in named:
            kept[name] = value
        elif name.startswith(_OURS) or name in _OF_ONE_SHELL:
            continue
        elif any(fnmatchcase(name, pattern) for pattern in named):
            kept[name] = value
        elif is_harmless(name, value):
            kept[name] = _without_credentials(value)
    return kept


def for_commands(environ: Mapping[str, str], settings: Settings) -> dict[str, str]:
    """The variables of routes' keys, which may have any name, and of forges pass only if named exactly."""
    named = settings.section("local", Passing).pass_env
    addresses = {route.base_url_env for route in routes(settings.providers, {}).values()}
    keys = {*key_variables(settings.providers), *FORGE_TOKENS} - addresses - set(named)
    kept = {name: value for name, value in scrub(environ, named).items() if name not in keys}
    left_out = {*environ, *environ.get(WITHHELD, "").split()} - kept.keys() - _OF_ONE_SHELL
    return kept | {WITHHELD: " ".join(sorted(name for name in left_out if not name.startswith(_OURS)))}


def save_environment(environ: Mapping[str, str]) -> str:
    """Keep a scrubbed copy that only this user can read, and return its digest."""
    data = json.dumps(for_commands(environ, load_settings()), sort_keys=True).encode()
    digest = digest_of(data)
    if not (path := _path(digest)).exists():
        replace_file(path, data)
    return digest


def load_environment(digest: str | None, settings: Settings) -> dict[str, str]:
    """The saved environment, or this process's where this machine has none by that digest.

    It is scrubbed again, since the rule may have been wider when it was saved.
    """
    if digest is not None and (path := _path(digest)).exists():
        return for_commands(json.loads(path.read_bytes()), settings)
    return for_commands(os.environ, settings)


def _path(digest: str) -> Path:
    return paths.home() / "environments" / f"{digest}.json"
