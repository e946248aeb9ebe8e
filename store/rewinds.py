"""What a rewind has dropped from a conversation. The log keeps it."""

from collections.abc import Iterable

from ..core.events import Event


def dropped_by(event: Event) -> range | None:
    """The seqs that this event takes out of the conversation, if it is a rewind."""
    to = event.data.get("to") if event.type == "rewind/done" else None
    return range(to, event.seq) if isinstance(to, int) else None


def is_dropped(seq: int, rewinds: Iterable[range]) -> bool:
    return any(seq in dropped for dropped in rewinds)
