"""A view as the store keeps it, so that a worker new to a long session need not fold its log from the start.

It is only a cache. One that other code folded is passed over.
"""

import inspect
from functools import cache
from pathlib import Path

from ..core.events import Event
from ..core.fold import Fold, Snapshot
from ..core.messages import Message
from ..core.records import Record, digest_of
from ..core.requests import Header


class StoredView(Record):
    code: str
    fold: Snapshot
    header: Header | None = None
    late_since: dict[str, int]
    surface: tuple[Event, ...]
    introductions: dict[int, Message]
    """By seq, the messages that describe late tools."""
    request_seq: int


def code_of(fold: Fold) -> str:
    """A digest of the code that folds every log, and of the modules that define this one's plugin states."""
    plugins = [source_digest(type(state)) for state in fold.plugins.values()]
    return digest_of(repr([shared_digest(), *plugins]).encode())


@cache
def shared_digest() -> str:
    core = Path(inspect.getfile(Fold)).parent
    files = [*sorted(core.rglob("*.py")), Path(__file__).with_name("views.py")]
    return digest_of(b"".join(file.read_bytes() for file in files if file.is_file()))


@cache
def source_digest(kind: type) -> str:
    try:
        return digest_of(Path(inspect.getfile(kind)).read_bytes())
    except (OSError, TypeError):
        return kind.__qualname__
