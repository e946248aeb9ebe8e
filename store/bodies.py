"""Putting a request's body together from the deltas that the store has."""

import asyncio
import hashlib
import zlib

from ..core.deltas import Delta
from ..core.errors import PerdureError
from .base import Store


async def read_delta(store: Store, digest: str) -> Delta:
    try:
        return Delta.unpack(await store.get_blob(digest))
    except (ValueError, zlib.error):
        raise _damaged() from None


async def read_body(store: Store, digest: str) -> tuple[Delta, list[bytes]]:
    """The delta in this blob, and the pieces of its body. Raises `PerdureError` unless they are exact."""
    chain = [await read_delta(store, digest)]
    while base := chain[-1].base:
        chain.append(await read_delta(store, base))
    if (pieces := await asyncio.to_thread(_verified, chain)) is None:
        raise _damaged()
    return chain[0], pieces


def _damaged() -> PerdureError:
    return PerdureError("its record is damaged", code="DAMAGED_RECORD")


def _verified(chain: list[Delta]) -> list[bytes] | None:
    pieces: list[bytes] = []
    for delta in reversed(chain):
        pieces = delta.apply(pieces)
    return pieces if hashlib.sha256(b"".join(pieces)).hexdigest() == chain[0].sha256 else None
