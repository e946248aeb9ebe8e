"""A stack that lives no longer than the process which asked for it."""

import asyncio
import os
import subprocess
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from pathlib import Path

from ...core import keys, paths
from ...core.config import config_path
from ...core.encryption import KEY_VARIABLE

_homes: set[Path] = set()


def is_private() -> bool:
    return paths.home() in _homes


@asynccontextmanager
async def ephemeral() -> AsyncGenerator[Path]:
    """Within the block, this process's home is a new one, and `connect` gives a stack of its own.

    The user's config still applies. Afterwards the stack, the agents' commands and the home are gone.
    A watchdog sees to that when its pipe closes, so it holds even if this process is killed.
    """
    config = config_path()
    home = Path(tempfile.mkdtemp(prefix="perdure-"))
    changes = {"PERDURE_HOME": str(home), "PERDURE_CONFIG": str(config), keys.PATH_VARIABLE: str(keys.path())}
    changes |= {"PERDURE_PORT": "0", "PERDURE_UI_PORT": "0", "PERDURE_STORE": None, KEY_VARIABLE: None}
    before = _change_environment(changes)
    _homes.add(home)
    watchdog = subprocess.Popen(
        [sys.executable, "-P", "-m", "perdure.host.watchdog", str(home)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        cwd="/",
        start_new_session=True,
    )
    try:
        yield home
    finally:
        _homes.discard(home)
        _change_environment(before)
        await asyncio.to_thread(watchdog.communicate)


def _change_environment(changes: dict[str, str | None]) -> dict[str, str | None]:
    before: dict[str, str | None] = {name: os.environ.pop(name, None) for name in changes}
    os.environ.update({name: value for name, value in changes.items() if value is not None})
    return before
