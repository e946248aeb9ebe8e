"""The hooks that run in the model's activity. Their listeners are functions at the top of a module."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import replace
from typing import Any, Protocol

from ...core.composition import Entry
from ...core.extension import Hook
from ...core.fold import Fold
from ...core.segments import Head
from ...core.stream import Chunk
from ..context import Context, Services
from .request import ModelRequest

LLM_STREAM = Hook("llm/stream", "waterfall", side="activity")
"""`async def f(ctx, request, next)` yields chunks and wraps the adapter. If it raises, the turn fails."""

ASSISTANT_STREAM = Hook("agent/assistant-stream", "emit", side="activity")
"""`f(ctx, frame)`, plain or async, sees each frame of a reply. If it raises, that is only logged."""

Listeners = list[tuple[Context, Callable[..., Any]]]


class NextStream(Protocol):
    """The rest of the `LLM_STREAM` chain, which may be given a changed request."""

    def __call__(self, request: ModelRequest | None = None, /) -> AsyncGenerator[Chunk]:
        """The chunks of the rest of the chain, for the same request or for another."""
        ...


def listeners_at(point: Hook, services: Services, head: Head, fold: Fold) -> Listeners:
    context = Context(services, head, fold, Entry(id="", plugin=""))
    return [(replace(context, entry=entry), function) for entry, function in context.listeners(point)]
