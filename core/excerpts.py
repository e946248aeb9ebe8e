"""Fitting text into a budget."""

from collections.abc import Sequence


def excerpt(text: str, limit: int, hint: str = "") -> str:
    """About `limit` bytes of a longer text: four fifths from its start, and the rest from its end."""
    data = text.encode()
    head, tail = limit - limit // 5, limit // 5
    marker = f"\n[… {len(data) - limit:,} bytes are left out to fit the context window.{hint} …]\n"
    if len(data) <= limit + len(marker.encode()):
        return text
    return data[:head].decode(errors="ignore") + marker + data[len(data) - tail :].decode(errors="ignore")


def fair_share(sizes: Sequence[int], total: int) -> int:
    """The highest cap on each size that keeps their sum within `total`. Small ones stay whole."""
    for index, size in enumerate(sorted(sizes)):
        if size > (share := total // (len(sizes) - index)):
            return max(share, 0)
        total -= size
    return max(sizes, default=0)
