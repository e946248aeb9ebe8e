"""The part of a check's log that shows why it failed."""

import re
from collections.abc import AsyncIterator

KEPT_BYTES = 2 * 2**20
"""Of the end of a log. What follows a failure, such as cleaning up, is much shorter."""
_FAILURE = re.compile(r"##\[error\]|::error\b|❌ +Failure")
_NOISE = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[0-?]*[ -/]*[@-~]|^##\[endgroup\]$")


async def end_of(chunks: AsyncIterator[bytes]) -> str:
    """Whole lines only, so that no secret is cut before it is masked."""
    kept, cut = bytearray(), False
    async for chunk in chunks:
        kept += chunk
        if len(kept) > KEPT_BYTES:
            del kept[:-KEPT_BYTES]
            cut = True
    return (kept.partition(b"\n")[2] if cut else kept).decode("utf-8-sig", errors="replace")


def failing_part(log: str, limit: int) -> str:
    """The lines up to the last one that the runner marked as an error, in at most `limit` bytes."""
    lines = [_NOISE.sub("", line).rstrip() for line in log.splitlines()]
    end = max((number + 1 for number, line in enumerate(lines) if _FAILURE.search(line)), default=len(lines))
    kept: list[str] = []
    room = limit - 40
    for line in filter(None, reversed(lines[:end])):
        if len(data := line.encode()) > limit // 4:  # Cut between words, for the same reason.
            line = data[: limit // 4].decode(errors="ignore").rpartition(" ")[0] + " […]"
        if (room := room - len(line.encode()) - 1) < 0:
            kept.append("[earlier lines are left out]")
            break
        kept.append(line)
    return "\n".join(reversed(kept))
