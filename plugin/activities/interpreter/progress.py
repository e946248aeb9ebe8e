"""All that a paused program is: the interpreter's snapshot, what it printed and the calls it waits for."""

import zlib
from typing import Self

from pydantic import BaseModel

from ....core.messages import Image
from ....core.stepping import ProgramFunction


class Halted(Exception):
    """Ends a program from outside, where it cannot catch it. The text follows the word "because"."""


class Printed(BaseModel):
    """The two ends of a text that may be far too long to keep."""

    keep: int
    """Bytes, for each end."""
    head: str = ""
    tail: str = ""
    size: int = 0

    def add(self, text: str) -> None:
        data = text.encode(errors="replace")
        if self.size < self.keep:
            start = data[: self.keep - self.size].decode(errors="ignore")
            self.head += start
            rest = data[len(start.encode()) :]
        else:
            rest = data
        self.tail = (self.tail.encode() + rest)[-self.keep :].decode(errors="ignore")
        self.size += len(data)

    def __str__(self) -> str:
        omitted = self.size - len(self.head.encode()) - len(self.tail.encode())
        gap = f"\n[{omitted:,} bytes left out. Print less, or write it to a file.]\n" if omitted else ""
        return self.head + gap + self.tail


class Waiting(BaseModel):
    future: int
    """The interpreter's id for the result."""
    target: str
    arguments: str
    dispatched: bool = False


class Progress(BaseModel):
    code: str
    functions: dict[str, ProgramFunction]
    printed: Printed
    through: int
    """The last event of the log that was looked through for results."""
    waiting: dict[str, Waiting] = {}
    """By key, oldest first."""
    calls: int = 0
    images: list[Image] = []
    stored_bytes: int = 0
    """The size of all its earlier states."""

    def pack(self, snapshot: bytes) -> bytes:
        return zlib.compress(self.model_dump_json().encode() + b"\n" + snapshot, 1)

    @classmethod
    def unpack(cls, data: bytes) -> tuple[Self, bytes]:
        progress, _, snapshot = zlib.decompress(data).partition(b"\n")
        return cls.model_validate_json(progress), snapshot
