"""A request's body as its difference from an earlier one, so that a step stores only what is new."""

import re
import zlib
from collections.abc import Sequence
from typing import Self

from .records import Record

_PIECE = re.compile(rb".{1,64}[^}]{0,4096}", re.DOTALL)
"""A piece ends where a JSON object does, so a change in one place leaves later pieces as they were."""

Run = tuple[int, int]
"""The start and the end of some of the base's pieces."""


class Delta(Record):
    url: str
    sha256: str
    """Of the whole body."""
    size: int
    redacted: bool | None = None
    """The body held a secret, and this is the body without it."""
    base: str | None = None
    """The digest of the blob with the earlier delta."""
    weight: int
    """About how many bytes this and its bases hold."""
    parts: tuple[Run | str, ...]
    """A string is a new piece, with one character for each byte."""

    def pack(self) -> bytes:
        return zlib.compress(self.to_json(), 1)

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        return cls.model_validate_json(zlib.decompress(data))

    def apply(self, base: Sequence[bytes]) -> list[bytes]:
        pieces: list[bytes] = []
        for part in self.parts:
            pieces += [part.encode("latin-1")] if isinstance(part, str) else base[part[0] : part[1]]
        return pieces

    def marks(self, base: Sequence[int]) -> list[int]:
        """`marks_of` its pieces, given those of its base."""
        marks: list[int] = []
        for part in self.parts:
            marks += [hash(part.encode("latin-1"))] if isinstance(part, str) else base[part[0] : part[1]]
        return marks


def split(body: bytes) -> list[bytes]:
    return _PIECE.findall(body)


def marks_of(pieces: Sequence[bytes]) -> list[int]:
    """All that `difference` needs of a base. They hold only within this process."""
    return list(map(hash, pieces))


def difference(pieces: Sequence[bytes], base: Sequence[int]) -> tuple[Run | str, ...]:
    first = dict(zip(reversed(base), range(len(base) - 1, -1, -1), strict=True))
    parts: list[Run | str] = []
    marks, place = marks_of(pieces), 0
    while place < len(marks):
        if (start := first.get(marks[place])) is None:
            parts.append(pieces[place].decode("latin-1"))
            place += 1
            continue
        length, most = 1, min(len(marks) - place, len(base) - start)
        while length < most and marks[place + length] == base[start + length]:
            length += 1
        parts.append((start, start + length))
        place += length
    return tuple(parts)
