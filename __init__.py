"""Perdure: a coding agent that cannot lose its work, built on Temporal.

The names here are imported on first use, so that the command line and the workflow sandbox load
only what they need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .client.agents import AgentClient
    from .client.errors import AgentStuck, NotAnswered, Unreachable
    from .client.exchange import Outcome
    from .client.follow import CaughtUp, Stalled, Update
    from .core.errors import PerdureError, SetupError, TooLarge, UnknownSession
    from .core.events import EndReason, Event, Question
    from .core.messages import Message, Usage
    from .core.options import Adjustable, Options
    from .core.segments import Head
    from .core.stream import Frame
    from .core.wire import AgentInput, AgentResult, Prompt, Status
    from .store import open_store
    from .store.base import Hit, Rewind, StoredSession

__all__ = [
    "Adjustable", "AgentClient", "AgentInput", "AgentResult", "AgentStuck", "CaughtUp", "EndReason", "Event",
    "Frame", "Head", "Hit", "Message", "NotAnswered", "Options", "Outcome", "PerdureError", "Prompt",
    "Question", "Rewind", "SetupError", "Stalled", "Status", "StoredSession", "TooLarge", "UnknownSession",
    "Unreachable", "Update", "Usage", "open_store",
]  # fmt: skip

_HOMES = (
    *(".core.errors", ".core.messages", ".core.options", ".core.events", ".core.segments", ".core.stream"),
    *(".core.wire", ".store", ".store.base"),
    *(".client.errors", ".client.exchange", ".client.follow", ".client.agents"),
)


def __getattr__(name: str) -> Any:
    """Lighter modules come first, since each is loaded until one has the name."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := import_module(home, __name__), name):
            return getattr(module, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
