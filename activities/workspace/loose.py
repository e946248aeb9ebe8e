"""Applying an edit whose old text differs from the file only in whitespace, quotes or dashes.

Texts are compared as words and marks, with gaps of whitespace between them. Only what differs between
the old and the new text is carried over, so the rest keeps the file's own bytes.
"""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate, islice, pairwise
from typing import NamedTuple, Self

from ...core.errors import ToolError
from .text import PLAIN_MARKS, Span, ambiguous, line_end_at, whole_only

MAX_LOOSE_BYTES = 4 * 1024 * 1024
"""In a larger file, only exact text is found."""
MAX_TOKENS = 20_000
MAX_CANDIDATES = 200
_TOKEN = re.compile(r"(\w+|\S)")
_WORD = re.compile(r"\w")
_STARTS_NO_COMMENT = re.compile(r"\w+|[,.:=+()\[\]{}]")
_TAB = 4


class Unclear(Exception):
    """The text is there, but laying out the new text would take a guess."""


class Tokens(NamedTuple):
    words: list[str]
    gaps: list[str]
    """One before each word, and one after the last."""

    @classmethod
    def of(cls, text: str) -> Self:
        parts = _TOKEN.split(text)
        return cls(parts[1::2], parts[::2])


def replace_loosely(
    data: bytes, old: str, new: str, *, name: str, whole: list[Span]
) -> tuple[bytes, int] | None:
    """The new content and the line of the match, or None if there is no match that can be applied."""
    wanted, given = (Tokens.of(text.replace("\r\n", "\n")) for text in (old, new))
    too_long = len(data) > MAX_LOOSE_BYTES or max(len(wanted.words), len(given.words)) > MAX_TOKENS
    if too_long or not wanted.words:
        return None
    text = data.decode(errors="surrogateescape")
    try:
        matches = ((_in_bytes(text, span), span) for span in _matches(text, wanted))
        places = dict(islice((match for match in matches if whole_only([match[0]], whole)), 10))
        if not (found := list(places)):
            return None
        if len(found) > 1:
            raise ambiguous(data, found, name, "apart from whitespace, quotes and dashes, ")
        line_end = line_end_at(data, found[0][0]).decode()
        changed = _changed(text, places[found[0]], wanted, given, line_end)
    except Unclear:
        return None
    line = data.count(b"\n", 0, found[0][0]) + 1
    if changed == text:
        raise ToolError(f"{name} already has the new text, at line {line}.", code="FS_EDIT_NO_CHANGE")
    return changed.encode(errors="surrogateescape"), line


def _in_bytes(text: str, span: Span) -> Span:
    start, end = (len(text[:at].encode(errors="surrogateescape")) for at in span)
    return start, end


def _matches(text: str, wanted: Tokens) -> Iterator[Span]:
    """From the first word to the last. The search is linear, which a pattern's would not be."""
    plain, words = text.translate(PLAIN_MARKS), [word.translate(PLAIN_MARKS) for word in wanted.words]
    runs = plain.split()
    haystack, needle, at = "".join(runs), "".join(words), -1
    if needle not in haystack:
        return
    starts = [run.start() for run in re.finditer(r"\S+", plain)]
    squeezed_starts = [0, *accumulate(map(len, runs))]

    def unsqueezed(at: int) -> int:
        run = bisect_right(squeezed_starts, at) - 1
        return starts[run] + at - squeezed_starts[run]

    for _ in range(MAX_CANDIDATES):
        if (at := haystack.find(needle, at + 1)) < 0:
            return
        start, end = unsqueezed(at), unsqueezed(at + len(needle) - 1) + 1
        edges = (plain[max(edge - 1, 0) : edge + 1] for edge in (start, end))
        in_a_word = any(re.fullmatch(r"\w\w", edge) for edge in edges)
        if in_a_word or _TOKEN.findall(plain, start, end) != words:
            continue
        before, after = _around(text, start, end)
        # Whitespace at an edge of the old text tells `count = 0` from `self.count = 0`, and `1` from `1.5`.
        lead, trail = wanted.gaps[0], wanted.gaps[-1]
        starts_well = not lead or _starts_a_line(text, start) or (lead == " " and before)
        ends_well = (
            not trail or "\n" in after or end + len(after) == len(text) or (after and "\n" not in trail)
        )
        if starts_well and ends_well:
            if re.search(r"\r(?!\n)", before + text[start:end] + after):
                raise Unclear
            yield start, end
    raise Unclear


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    before, after = text[:start], text[end:]
    return before[len(before.rstrip()) :], after[: len(after) - len(after.lstrip())]


def _starts_a_line(text: str, at: int) -> bool:
    return not text[text.rfind("\n", 0, at) + 1 : at].lstrip("\ufeff").strip()


def _changed(text: str, span: Span, old: Tokens, new: Tokens, line_end: str) -> str:
    start, end = span
    own, (before, after) = Tokens.of(text[start:end]), _around(text, start, end)
    inner = [(a, b) for a, b in zip(old.gaps, own.gaps, strict=True) if "\n" in a and "\n" in b]
    indents = [(_indent(a), _indent(b)) for a, b in inner]
    # Like an exact match, the old text may begin after its line's indentation.
    shifted = any(_width(a) != _width(b) for a, b in indents)
    from_margin = _starts_a_line(text, start) and bool(old.gaps[0] or shifted or not _indent(before))
    own.gaps[0] = _leading(before, old.gaps[0]) if old.gaps[0] or from_margin else ""
    own.gaps[-1] = _trailing(after, old.gaps[-1])
    indents += [(_indent(old.gaps[0]), _indent(before))] if from_margin else []
    layout = _Layout(indents, text, (old, new), from_margin, line_end)
    middle = "".join(_merged(own, old, new, layout)) if new.words else new.gaps[0].replace("\n", line_end)
    return text[: start - len(own.gaps[0])] + middle + text[end + len(own.gaps[-1]) :]


def _leading(run: str, gap: str) -> str:
    """The end of a run of whitespace, with as many line ends as `gap` has."""
    parts = re.split(r"(\r?\n)", run)
    return "".join(parts[-(2 * gap.count("\n") or 1) :])


def _trailing(run: str, gap: str) -> str:
    parts = re.split(r"(\r?\n)", run)
    return "".join(parts[: 2 * gap.count("\n") + bool(_indent(gap))])


def _merged(own: Tokens, old: Tokens, new: Tokens, layout: "_Layout") -> Iterator[str]:
    """The new text, with the file's own words and gaps wherever it is the same as the old."""
    from rapidfuzz.distance import Levenshtein

    source, touched = {-1: -1, len(new.words): len(old.words)}, list[str]()
    for step in Levenshtein.opcodes(old.words, new.words):
        i1, i2, j1, j2 = step.src_start, step.src_end, step.dest_start, step.dest_end
        source |= dict(zip(range(j1, j2), range(i1, i2), strict=False))
        touched += [] if step.tag == "equal" else old.words[i1:i2] + new.words[j1:j2]
    # Where the lines break elsewhere, a new comment or line could swallow code that the model put apart.
    if any(("\n" in a) != ("\n" in b) for a, b in zip(old.gaps[1:-1], own.gaps[1:-1], strict=True)):
        breaks = [[gap for gap in one.gaps if "\n" in gap] for one in (old, new)]
        if breaks[0] != breaks[1] or not all(map(_STARTS_NO_COMMENT.fullmatch, touched)):
            raise Unclear
    plain = {a: b for a, b in zip(old.words, own.words, strict=True) if b.isascii()}
    unused, last = set(range(len(old.gaps))), len(new.words)

    def keeps_its_kind(j: int) -> bool:
        pair = (old.words[source[j]], new.words[j]) if 0 <= j < last else ("", "")
        return pair[0] == pair[1] or all(map(_WORD.match, pair))

    for j, gap in enumerate(new.gaps):
        left, right = source.get(j - 1, -2) + 1, source.get(j, -1)
        edge = [0] if j == 0 else [len(old.words)] if j == last else None
        near = edge or [i for i in (left, right) if i in unused and 0 < i < len(old.words)]
        i = next((i for i in near if _breaks(old.gaps[i]) == _breaks(gap)), None)
        unused.discard(-1 if i is None else i)
        mine = gap if i is None else own.gaps[i]
        same = i is not None and old.gaps[i] == gap and (left == right or j == last or "\n" not in gap)
        # Beside a new word or mark, the file's gap could join two words or split an operator.
        fits = bool(mine) == bool(gap) or (left == right and keeps_its_kind(j - 1) and keeps_its_kind(j))
        if same and (fits or (j == 0 and layout.from_margin) or (j == last and "\n" in gap)):
            yield mine
        elif "\n" in gap or (j == 0 and layout.from_margin):
            yield (i is not None and _breaks(mine)) or _breaks(gap).replace("\n", layout.line_end)
            ends_at_margin = j == last and not _indent(old.gaps[-1])
            yield _indent(gap) if ends_at_margin else layout.indent(_indent(gap))
        else:
            yield gap
        if j < last:
            word = new.words[j]
            yield own.words[right] if right >= 0 and old.words[right] == word else plain.get(word, word)


@dataclass
class _Layout:
    """How the model's indentation translates into the file's."""

    pairs: list[tuple[str, str]]
    text: str
    typed: tuple[Tokens, Tokens]
    from_margin: bool
    line_end: str

    def indent(self, given: str) -> str:
        known = dict(self.pairs)
        if all(a == b for a, b in self.pairs):
            return given
        if given not in known:
            known[given] = self._unknown(given, known)
            self.pairs.append((given, known[given]))
        # Otherwise the model sees another nesting than the file has.
        widths = sorted({(_width(a), _width(b)) for a, b in self.pairs})
        if not all(a < c and b < d for (a, b), (c, d) in pairwise(widths)):
            raise Unclear
        return known[given]

    def _unknown(self, given: str, known: dict[str, str]) -> str:
        own = re.findall(r"(?m)^[ \t]*(?=\S)", self.text)
        typed = [
            [_indent(gap) for at, gap in enumerate(one.gaps[:-1]) if "\n" in gap or (self.from_margin > at)]
            for one in self.typed
        ]
        own_step = _step([own], _TAB)
        anchor = min(known, key=lambda one: (_width(one) > _width(given), abs(_width(one) - _width(given))))
        levels, rest = divmod(_width(given) - _width(anchor), _step(typed, own_step))
        width = _width(known[anchor]) + levels * own_step + rest
        if width < 0 or (rest and _width(given) < max(map(_width, known))):
            raise Unclear
        nearby = [one for one in known.values() if one] or [one for one in own if one]
        tabs = sum(one[0] == "\t" for one in nearby) * 2 > len(nearby)
        return "\t" * (width // _TAB) + " " * (width % _TAB) if tabs else " " * width


def _step(texts: list[list[str]], default: int) -> int:
    """The usual width of one level, from the indentation of successive lines."""
    steps = Counter(_width(b) - _width(a) for indents in texts for a, b in pairwise(indents))
    return next((abs(step) for step, _ in steps.most_common() if abs(step) in (2, 3, 4, 8)), default)


def _indent(gap: str) -> str:
    return gap.rpartition("\n")[2]


def _breaks(gap: str) -> str:
    return gap[: gap.rfind("\n") + 1]


def _width(indent: str) -> int:
    return len(indent.expandtabs(_TAB))
