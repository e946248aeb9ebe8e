"""The log store: sessions, their segments and blobs, and the live channel."""

import os

from .base import Store

__all__ = ["Store", "open_store"]


async def open_store(url: str | None = None, *, allow_plain: bool = False) -> Store:
    """Open the store at a file path, a `sqlite://` URL or a `postgresql://` URL, creating it if need be.

    The default is `PERDURE_STORE`, or else a file in Perdure's home. While an encryption key is
    set, an unencrypted store is refused unless `allow_plain` is given, as it is to copy from one.
    """
    from .opening import connect

    return await connect(url or os.environ.get("PERDURE_STORE", "").strip(), allow_plain=allow_plain)
