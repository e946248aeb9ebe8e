"""The text of an event as search sees it."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pydantic_core import from_json

from ..core.events import Event, Replace, ToolAnswered
from ..core.messages import Block, Image, ToolCall, ToolResult

MAX_SEARCHED_CHARS = 1_000_000
"""How much of each message can be found."""
SNIPPET_CHARS = 160

_SEARCHED = ("user/message", "assistant/message", "tool/result")
# Accents, Hebrew points and Arabic vowel marks. The marks of other scripts tell words apart.
_OPTIONAL_MARKS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u064b-\u0655\u0670]")
_PLAIN_LETTERS = str.maketrans("ıłøđ’\0", "ilod' ")
_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f]+")

BlobReader = Callable[[str], bytes | None]


def fold(text: str) -> str:
    """Remove the differences of case, accents and character width."""
    if text.isascii():
        return text.lower().replace("\0", " ")
    bare = _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN_LETTERS)


def searchable(event: Event, read_blob: BlobReader) -> str:
    """What a person, the model or a tool said. A shortened copy would only repeat it.

    What Perdure adds, such as instructions, is alike in every session, and would make them all match.
    """
    if (
        event.type not in _SEARCHED
        or isinstance(event.surface_op, Replace)
        or event.message is None
        or (isinstance(event.body, ToolAnswered) and (event.body.meta or {}).get("searchable") is False)
        or event.message.source.kind in ("plugin", "loop")
    ):
        return ""
    parts: list[str] = []
    room = MAX_SEARCHED_CHARS
    for part in _texts(event.message.content, read_blob):
        parts.append(part[:room])
        if (room := room - len(part)) <= 0:
            break
    return "\n".join(parts)


def _texts(blocks: Iterable[Block], read_blob: BlobReader) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, ToolResult):
            yield from _texts(block.content, read_blob)
        elif not isinstance(block, Image):
            whole = (read_blob(block.blob.digest) or b"").decode(errors="replace") if block.blob else ""
            if isinstance(block, ToolCall):
                yield from _argument_texts(whole or block.arguments)
            else:
                yield whole or block.text


def _argument_texts(arguments: str) -> Iterator[str]:
    """The values, with JSON's escapes undone."""
    try:
        pending: list[Any] = [from_json(arguments)]
    except ValueError:
        pending = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, dict | list):
            pending.extend(reversed(value.values() if isinstance(value, dict) else value))
        else:
            yield str(value)


def snippet(text: str, terms: Sequence[str]) -> str:
    """One line of the text, around the phrase or else its first term. Empty unless it has every term."""
    folded = fold(text)
    if not all(term in folded for term in terms):
        return ""
    at = max(folded.find(" ".join(terms)), 0) or max(folded.find(terms[0]), 0)
    if not text.isascii():
        at = _unfolded_offset(text, at)
    start = max(at - SNIPPET_CHARS // 4, 0)
    stop = start + SNIPPET_CHARS
    line = _CONTROLS.sub(" ", text[start:stop]).strip()
    return ("…" if start else "") + line + ("…" if stop < len(text) else "")


def _unfolded_offset(text: str, offset: int) -> int:
    """Folding changes lengths. Pass over whole pieces, then bisect the one that has the offset."""
    start, piece = 0, 4096
    while start + piece < len(text) and (length := len(fold(text[start : start + piece]))) <= offset:
        start, offset = start + piece, offset - length
    return start + bisect_left(range(piece), offset, key=lambda n: len(fold(text[start : start + n])))
