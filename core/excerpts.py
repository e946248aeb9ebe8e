"""Fitting text into a budget."""

from collections.abc import Sequence


def without_middle(data: bytes, head: int, tail: int, gap: str) -> str:
    """The first `head` and the last `tail` bytes, around `gap`. A character that is cut in two goes."""
    return (
        data[:head].decode(errors="ignore") + gap + data[max(len(data) - tail, 0) :].decode(errors="ignore")
    )


def excerpt(text: str, limit: int, hint: str = "") -> str:
    """About `limit` bytes of a longer text: four fifths from its start, and the rest from its end."""
    data = text.encode()
    gap = f"\n[… {len(data) - limit:,} bytes are left out to fit the context window.{hint} …]\n"
    fits = len(data) <= limit + len(gap.encode())
    return text if fits else without_middle(data, limit - limit // 5, limit // 5, gap)


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest cap on each size that keeps their sum within `total`. Small ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - index)):
            return max(share, 0)
        total -= size
    return max(sizes, default=0)
