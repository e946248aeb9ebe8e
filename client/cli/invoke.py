"""What commands share: an event loop, a client, and their common arguments."""

import fcntl
import functools
import inspect
import os
import sys
import termios
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ParamSpec

import typer

from .terminal import note

if TYPE_CHECKING:
    from ..agents import AgentClient

P = ParamSpec("P")

SessionId = Annotated[str, typer.Argument(metavar="ID", help="The session.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Images = Annotated[
    list[Path] | None, typer.Option("--image", metavar="FILE", help="Attach an image. Repeatable.")
]


def asynchronous(command: Callable[P, Coroutine[Any, Any, None]]) -> Callable[P, None]:
    @functools.wraps(command)
    def run(*args: P.args, **kwargs: P.kwargs) -> None:
        import asyncio

        asyncio.run(command(*args, **kwargs))

    return run


class Commands(typer.Typer):
    """A command that is `async` gets an event loop."""

    def command(self, *args: Any, **kwargs: Any) -> Callable[[Any], Any]:
        add = super().command(*args, **kwargs)
        return lambda run: add(asynchronous(run) if inspect.iscoroutinefunction(inspect.unwrap(run)) else run)


@asynccontextmanager
async def connected() -> AsyncGenerator["AgentClient"]:
    from ..agents import AgentClient

    async with await AgentClient.connect() as client:
        yield client


def text_or_stdin(text: str | None) -> str:
    """The argument, or standard input if it is `-` or missing."""
    from ...core.blobs import MAX_CONTENT_BYTES
    from ...core.errors import SetupError, TooLarge

    if text is not None and text != "-":
        if _has_piped_input():
            note("Standard input is not read, since the text is an argument. `-` reads it.", color="yellow")
        return text
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        note("Type the message, and end it with Ctrl-D.", color="dim")
    data = sys.stdin.buffer.read(MAX_CONTENT_BYTES + 1)
    if len(data) > MAX_CONTENT_BYTES:
        raise TooLarge(f"the message is over the limit of {MAX_CONTENT_BYTES // 2**20} MiB")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SetupError(f"standard input is not UTF-8 text (at byte {error.start})") from None


def _has_piped_input() -> bool:
    """It neither waits nor takes anything."""
    try:
        return not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4)))
    except OSError:
        return False
