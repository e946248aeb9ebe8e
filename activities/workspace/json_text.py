"""Where the values of valid JSON lie in its text, so that one can change while all else keeps its bytes."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, repeat

from .text import Span

_BETWEEN = re.compile(r"[\s,:]*")
_INDENT = re.compile(r"[ \t]*")


class JsonText:
    def __init__(self, text: str) -> None:
        self._text = text
        self.root: Span = text.index("{"), len(text.rstrip())
        first = re.match(r"\{(\r?\n)([ \t]*)", text[self.root[0] :][:200])
        self._line_end, self._step = (first[1], first[2]) if first else ("", None)
        self._escapes = text.isascii() and bool(re.search(r"\\u(?!00[0-7])", text))

    def at(self, span: Span) -> str:
        return self._text[span[0] : span[1]]

    def replaced(self, span: Span, value: str) -> str:
        return self._text[: span[0]] + value + self._text[span[1] :]

    def items(self, array: Span) -> list[Span]:
        return [*self._inside(array)]

    def members(self, container: Span) -> dict[str, Span]:
        spans = self.items(container)
        return {json.loads(self.at(key)): value for key, value in zip(spans[::2], spans[1::2], strict=True)}

    def item_for(self, array: Span, value: object) -> str:
        """A new item, written as the file's others are."""
        text = json.dumps(value, indent=self._step, ensure_ascii=self._escapes, sort_keys=True)
        return text.replace("\n", self._margin(array) + (self._step or "")) if "\n" in text else text

    def array(self, array: Span, items: Sequence[str]) -> str:
        """The array with other items, and its own whitespace between them."""
        if not (old := self.items(array)) and not items:
            return self.at(array)
        if not items:
            return "[]"
        if old:
            opening, closing = self.at((array[0], old[0][0])), self.at((old[-1][1], array[1]))
        else:
            opening, closing = f"[{self._margin(array)}{self._step or ''}", f"{self._margin(array)}]"
        own = [self.at((a[1], b[0])) for a, b in pairwise(old)]
        gaps = chain([opening], own, repeat(own[-1] if own else f",{opening[1:]}"))
        return "".join(gap + item for gap, item in zip(gaps, items, strict=False)) + closing

    def _margin(self, span: Span) -> str:
        """A line end, and the indentation of the line in which the value starts."""
        found = _INDENT.match(self._text, self._text.rfind("\n", 0, span[0]) + 1)
        return self._line_end + found[0] if found and self._line_end else ""

    def _inside(self, container: Span) -> Iterator[Span]:
        decoder, end = json.JSONDecoder(), container[0] + 1
        while (gap := _BETWEEN.match(self._text, end)) and gap.end() < container[1] - 1:
            end = decoder.raw_decode(self._text, gap.end())[1]
            yield gap.end(), end
