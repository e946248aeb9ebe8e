"""For model adapters and stream hooks."""

from ..activities.model.failures import cut_short, error_in_reply, model_error
from ..activities.model.hooks import ASSISTANT_STREAM, LLM_STREAM, NextStream
from ..activities.model.request import Item, ModelRequest
from ..activities.model.transport import STREAM_DONE, post_stream
from ..core import local_model
from ..core.extension import adapter
from ..core.listing import server_root
from ..core.stream import (
    BlockEnd,
    BlockStart,
    Chunk,
    Finish,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    UsageReport,
)

__all__ = [
    "ASSISTANT_STREAM", "LLM_STREAM", "STREAM_DONE", "BlockEnd", "BlockStart", "Chunk", "Finish", "Item",
    "ModelRequest", "NextStream", "ReasoningDelta", "TextDelta", "ToolCallDelta", "UsageReport", "adapter",
    "cut_short", "error_in_reply", "local_model", "model_error", "post_stream", "server_root",
]  # fmt: skip
