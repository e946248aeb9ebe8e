"""Everything that the commands print goes through here, so that no text can steer a terminal."""

import json
import os
import re
import sys
from typing import NoReturn, TextIO

import typer

from .exits import ExitCode

_COLOURS = re.compile(r"\x1b\[[0-9;:]*m|\r(?=\n)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_UNUSUAL = re.compile(r"[^\t\n -~]")


def printable(text: str, *, exact: bool = False) -> str:
    """Text with its control characters spelled out, as `\\x1b`. Line ends and tabs stay.

    Colour codes and the CR of a CRLF are dropped. If the reader must see all of it to decide, `exact`
    spells those out too, and every other character that cannot be told from a space or from nothing.
    """
    if exact:
        return _UNUSUAL.sub(lambda found: found[0] if found[0].isprintable() else _spelled(found), text)
    return _CONTROLS.sub(_spelled, _COLOURS.sub("", text))


def _spelled(found: re.Match[str]) -> str:
    return found[0].encode("unicode_escape").decode()


def say(text: str, *, end: str = "\n", color: str | None = None) -> None:
    """A command's result, on stdout."""
    _write(sys.stdout, text, end, color)


def note(text: str, *, end: str = "\n", color: str | None = None) -> None:
    """Progress, a question or an error, on stderr."""
    _write(sys.stderr, text, end, color)


def say_json(encoded: bytes) -> None:
    from ..export import json_line

    line = json_line(encoded)
    if (sys.stdout.encoding or "").lower() != "utf-8":
        line = json.dumps(json.loads(line), separators=(",", ":")) + "\n"
    say(line, end="")


def say_exactly(data: bytes) -> None:
    """Bytes that a program must get unchanged, such as a patch. Never for a terminal."""
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        _give_up(sys.stdout)


def is_interactive() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stderr.isatty())


def _write(stream: TextIO, text: str, end: str, color: str | None) -> None:
    text = printable(text)
    if color and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = typer.style(text, dim=True) if color == "dim" else typer.style(text, fg=color)
    try:
        stream.write(text + end)
        stream.flush()
    except BrokenPipeError:
        _give_up(stream)


def _give_up(stream: TextIO) -> NoReturn:
    # Python flushes the stream once more as it exits.
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    raise typer.Exit(ExitCode.CLOSED_PIPE) from None
