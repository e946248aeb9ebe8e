"""The log store: sessions, their segments and blobs, and the live channel."""

import os
import re
from pathlib import Path

from ..core import paths
from ..core.encryption import cipher_from_environment
from ..core.errors import SetupError
from . import schema
from .base import Store
from .database import Backend
from .live import Listeners

__all__ = ["Store", "open_store"]


async def open_store(url: str | None = None, *, allow_plain: bool = False) -> Store:
    """Open the store at a file path, a `sqlite://` URL or a `postgresql://` URL, creating it if need be.

    The default is `PERDURE_STORE`, or else a file in Perdure's home. While an encryption key is
    set, an unencrypted store is refused unless `allow_plain` is given, as it is to copy from one.
    """
    cipher = cipher_from_environment()
    listeners = Listeners()
    backend = _backend(url or os.environ.get("PERDURE_STORE", "").strip(), listeners)
    try:
        seal = await schema.prepare(backend, cipher, allow_plain=allow_plain)
    except BaseException:
        await backend.close()
        raise
    return Store(backend, listeners, seal)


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
