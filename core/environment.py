"""The environment that commands get: that of the shell which started the session, without its secrets.

It stays out of history. The client saves it under the home, and the session carries its digest.
"""

import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from . import paths
from .records import digest_of

_SECRET = re.compile("KEY|SECRET|TOKEN|PASSWORD|PASSWD|PASSPHRASE|^OTEL_.*HEADERS$", re.IGNORECASE)
_OURS = ("TEMPORAL_", "PERDURE_STORE")
"""With these, a command could drive agents or read their logs."""
_GIT_SETTINGS = ("GIT_CONFIG_COUNT", "GIT_CONFIG_VALUE_")
"""Git refuses to run when these are there and the GIT_CONFIG_KEY_ variables are not."""
_OF_ONE_SHELL = frozenset({"_", "PWD", "OLDPWD", "SHLVL"})


def scrub(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that a child process may see."""
    return {
        name: value
        for name, value in environ.items()
        if not (_SECRET.search(name) or name.startswith(_OURS + _GIT_SETTINGS) or name in _OF_ONE_SHELL)
    }


def save_environment(environ: Mapping[str, str]) -> str:
    """Keep a scrubbed copy that only this user can read, and return its digest."""
    data = json.dumps(scrub(environ), sort_keys=True).encode()
    digest = digest_of(data)
    path = _path(digest)
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        Path(file.name).replace(path)
    return digest


def load_environment(digest: str | None) -> dict[str, str]:
    """The saved environment. Where this machine has none by that digest, this process's own, scrubbed."""
    if digest is not None and (path := _path(digest)).exists():
        return json.loads(path.read_bytes())
    return scrub(os.environ)


def _path(digest: str) -> Path:
    return paths.home() / "environments" / f"{digest}.json"
