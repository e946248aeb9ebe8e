"""The lines of a file that are most like some text that is not in it."""

from ...core.records import shorten
from .text import PLAIN_MARKS

MAX_LINES = 50_000
MAX_SHOWN_LINES = 20
MAX_SHOWN_CHARS = 3000
_LEAST_SCORE = 60


def closest_lines(text: str, old: str) -> str:
    """Numbered as `read` shows them, or empty if none is close. Both texts must be masked already."""
    from rapidfuzz import fuzz, process

    lines = text.removeprefix("\ufeff").replace("\r\n", "\n").split("\n", MAX_LINES)[:MAX_LINES]
    plain, wanted = [*map(_plain, lines)], [*map(_plain, old.strip().split("\n")[:200])]
    scores: dict[int, float] = {}
    for at in sorted(range(len(wanted)), key=lambda at: -len(wanted[at]))[:3]:
        needle = wanted[at][:64]
        # Padded, or a line of one bracket would be a perfect part of the needle.
        padded = [line.ljust(len(needle), "\0") for line in plain]
        best = process.extract(needle, padded, scorer=fuzz.partial_ratio, limit=10, score_cutoff=_LEAST_SCORE)
        for _, score, row in best:
            first = max(row - at, 0)
            scores[first] = score + fuzz.ratio("\n".join(wanted), "\n".join(plain[first:][: len(wanted)]))
    if not scores:
        return ""
    first = max(scores, key=lambda row: scores[row])
    end = min(first + len(wanted) + 1, len(lines) - (not lines[-1]))
    if len(wanted) >= MAX_SHOWN_LINES:
        pairs = enumerate(zip(wanted, plain[first:], strict=False))
        first += max(next((at for at, (a, b) in pairs if a != b), 0) - 2, 0)
    rows = range(max(first - 1, 0), end)[:MAX_SHOWN_LINES]
    return shorten("\n".join(f"{row + 1}\t{shorten(lines[row], 1000)}" for row in rows), MAX_SHOWN_CHARS)


def _plain(line: str) -> str:
    return " ".join(line[:1000].translate(PLAIN_MARKS).split())
