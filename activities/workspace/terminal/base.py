"""What a workspace offers of a terminal. The agent has it, except while a person holds it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from ....core.masks import Mask

Span = tuple[str, str]
"""Text and its style: words such as `bold`, `reverse`, `fg:red` and `bg:00ff87`."""


@dataclass(frozen=True)
class Screen:
    """A terminal as the model may see it. A line that the terminal wrapped is one line here."""

    version: int
    above: Sequence[str]
    """Lines that have scrolled off the top."""
    lines: Sequence[str]
    news: str
    """What was drawn since the last input, without that input's echo."""
    new_above: int
    """How many of `above` are that recent."""
    cursor: tuple[int, int] | None
    """Its row and column from 1, while a full-screen program runs."""
    prompting: bool
    """It looks as if the program waits for input: it fills the screen, or has left a line unfinished."""
    quiet: float
    """Seconds since the last input or output."""
    exit_code: int | None


@dataclass(frozen=True)
class Picture:
    """A terminal as the person who holds it sees it."""

    version: int
    rows: Sequence[Sequence[Span]]
    cursor: tuple[int, int]
    """Its row and column from 0."""
    pressed: int
    """How many of the person's characters have been typed."""
    exit_code: int | None


class Terminal(Protocol):
    """The terminal of a command that was started through `in_terminal`, known by that command's key.

    It keeps its screen after the program has ended, until the command's process is stopped. Methods
    raise `ToolError`: with the code `TERMINAL_HELD` if it is not the caller's turn, or `TERMINAL_GONE`.
    """

    async def type(self, key: str, parts: Sequence[str]) -> None:
        """Type each part after a short pause, once for each key."""
        ...

    async def screen(
        self, mask: Callable[[], Awaitable[Mask]], *, after: Screen | None = None, patience: float = 0
    ) -> Screen:
        """First wait, for up to `patience` seconds, until it differs from `after`.

        The mask is asked for last, since the program may just have written the secret that it shows.
        """
        ...

    async def hold(self, holder: str) -> bytes:
        """Give it to a person, unless they have had it. Returns 32 random bytes, the same for one holder."""
        ...

    async def picture(self, holder: str, *, after: int = -1, patience: float = 0) -> Picture: ...

    async def press(self, holder: str, offset: int, keys: str) -> None:
        """Type the holder's characters from `offset` on, except those that were typed before."""
        ...

    async def release(self, holder: str) -> bool:
        """Give it back to the agent. True if a person has typed, or the agent was turned away meanwhile."""
        ...
