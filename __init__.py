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

_HOMES = {
    ".client.agents": ("AgentClient",),
    ".client.errors": ("AgentStuck", "NotAnswered", "Unreachable"),
    ".client.exchange": ("Outcome",),
    ".client.follow": ("CaughtUp", "Stalled", "Update"),
    ".core.errors": ("PerdureError", "SetupError", "TooLarge", "UnknownSession"),
    ".core.events": ("EndReason", "Event", "Question"),
    ".core.messages": ("Message", "Usage"),
    ".core.options": ("Adjustable", "Options"),
    ".core.segments": ("Head",),
    ".core.stream": ("Frame",),
    ".core.wire": ("AgentInput", "AgentResult", "Prompt", "Status"),
    ".store": ("open_store",),
    ".store.base": ("Hit", "Rewind", "StoredSession"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
