"""From a URL to an open store."""

import re
from pathlib import Path

from ..core import paths
from ..core.encryption import cipher_from_environment
from ..core.errors import SetupError
from . import schema
from .database import Backend
from .live import Listeners
from .sql import SqlStore


async def connect(url: str, *, allow_plain: bool) -> SqlStore:
    cipher = cipher_from_environment()
    listeners = Listeners()
    backend = _backend(url, listeners)
    try:
        seal = await schema.prepare(backend, cipher, allow_plain=allow_plain)
    except BaseException:
        await backend.close()
        raise
    return SqlStore(backend, listeners, seal)


def _backend(url: str, listeners: Listeners) -> Backend:
    scheme, location = match.groups() if (match := re.fullmatch(r"([\w+]+)://(.*)", url)) else ("sqlite", url)
    match scheme.lower():
        case "sqlite":
            from .sqlite import Sqlite

            return Sqlite(Path(location).expanduser() if location else paths.home() / "store.db", listeners)
        case "postgresql" | "postgres":
            try:
                from .postgres import Postgres
            except ImportError as error:
                raise SetupError(
                    "a PostgreSQL store needs its driver: install 'perdure[postgres]'"
                ) from error
            return Postgres(f"postgresql://{location}", listeners)
        case _:
            raise SetupError(f"a store is a file path, sqlite://PATH or postgresql://..., not {scheme}://")
