"""Where the values of valid JSON lie in its text, so that one can change while all else keeps its bytes."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, pairwise, repeat

Span = tuple[int, int]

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

    def with_member(self, container: Span, name: str, value: object) -> str:
        """The whole text, with this member of an object replaced, added or, for None, removed."""
        spans = self.items(container)
        names = [json.loads(self.at(key)) for key in spans[::2]]
        if name not in names:
            return self._text if value is None else self._with_last(container, spans, name, value)
        at = names.index(name) * 2
        if value is not None:
            return self.replaced(spans[at + 1], self._written(value, self._margin(spans[at]), spans[at + 1]))
        if len(names) == 1:
            return self.replaced(container, "{}")
        return self.replaced((spans[at - 1][1], spans[at + 1][1]) if at else (spans[0][0], spans[2][0]), "")

    def _with_last(self, container: Span, spans: list[Span], name: str, value: object) -> str:
        margin = self._margin(container) + (self._step or "")
        if spans:
            margin = self._margin(spans[-2]) if "\n" in self.at((container[0], spans[-2][0])) else ""
        member = f"{json.dumps(name, ensure_ascii=self._escapes)}: {self._written(value, margin)}"
        if spans:
            return self.replaced((spans[-1][1], spans[-1][1]), f",{margin or ' '}{member}")
        return self.replaced(container, f"{{{margin}{member}{self._margin(container)}}}")

    def _written(self, value: object, margin: str, old: Span | None = None) -> str:
        """On one line, if what it replaces was."""
        spread = margin and (old is None or "\n" in self.at(old))
        text = json.dumps(value, indent=self._step if spread else None, ensure_ascii=self._escapes)
        return text.replace("\n", margin)

    def _margin(self, span: Span) -> str:
        """A line end, and the indentation of the line in which the value starts."""
        found = _INDENT.match(self._text, self._text.rfind("\n", 0, span[0]) + 1)
        return self._line_end + found[0] if found and self._line_end else ""

    def _inside(self, container: Span) -> Iterator[Span]:
        decoder, end = json.JSONDecoder(), container[0] + 1
        while (gap := _BETWEEN.match(self._text, end)) and gap.end() < container[1] - 1:
            end = decoder.raw_decode(self._text, gap.end())[1]
            yield gap.end(), end
