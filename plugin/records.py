"""What any part of a plugin may use: data, errors, decorators and text. None of it loads Temporal."""

from ..core import blobs
from ..core.activity_types import Aside, Effect, Nothing, Operation
from ..core.approval import APPROVED, REFUSED, ApprovalRequest, NeedsApproval
from ..core.ceilings import Ceiling
from ..core.composition import Composition, Entry
from ..core.description import Description
from ..core.drafts import Draft, on_compose
from ..core.errors import (
    PASSING_FAILURES,
    Failure,
    ModelError,
    PerdureError,
    SetupError,
    StoreUnavailable,
    TooLarge,
    ToolError,
)
from ..core.events import Answer, Body, EndReason, Event, Notice, Question, event_bodies
from ..core.excerpts import excerpt, fair_share, without_middle
from ..core.extension import hook, implements, performs, tool
from ..core.fold import Fold
from ..core.json_values import Json, as_object, map_text, properties_of, referred
from ..core.late_tools import LOAD_TOOLS
from ..core.messages import (
    IMAGE_TOKENS,
    Blob,
    Content,
    Image,
    Message,
    Reasoning,
    ReplayState,
    Source,
    Text,
    ToolCall,
    ToolResult,
    Usage,
    estimate_tokens,
    text_of,
)
from ..core.messages import Block as ContentBlock
from ..core.options import Adjustable, Options, Permission
from ..core.records import Record, Typed, digest_of, explain, one_line, shorten
from ..core.requests import CallConfig, FinishReason, Price, Reply, RetryPolicy, ToolSchema
from ..core.room import MIN_ROOM, history_tokens, room_within, tokens_of
from ..core.segments import Head
from ..core.state import Folded, SessionState
from ..core.stepping import (
    Advance,
    Advanced,
    InProgram,
    ProgramFunction,
    ProgramLimits,
    Programs,
    ProgramSource,
)
from ..core.surface import Node
from ..core.survey import SURVEY, Finding, Findings, Surveyed, briefing_bytes
from ..core.tools import (
    DENIED,
    FOLDER_MISSING,
    INVALID_ARGS,
    TOOL_OUTCOME_UNKNOWN,
    TOOL_TIMEOUT,
    UNKNOWN_TOOL,
    ToolFault,
    ToolOutput,
    ToolSpec,
    aborted,
    parse_arguments,
)
from ..core.wire import (
    MAX_PENDING_MESSAGES,
    WORKFLOW_TYPE,
    AgentInput,
    AgentResult,
    Cancel,
    CancelLike,
    CommandInfo,
    Fork,
    Parent,
    Prompt,
    Relocate,
    Status,
)

__all__ = [
    "APPROVED", "DENIED", "FOLDER_MISSING", "IMAGE_TOKENS", "INVALID_ARGS", "LOAD_TOOLS",
    "MAX_PENDING_MESSAGES", "MIN_ROOM", "PASSING_FAILURES", "REFUSED", "SURVEY", "TOOL_OUTCOME_UNKNOWN",
    "TOOL_TIMEOUT", "UNKNOWN_TOOL", "WORKFLOW_TYPE", "Adjustable", "Advance", "Advanced", "AgentInput",
    "AgentResult", "Answer", "ApprovalRequest", "Aside", "Blob", "Body", "CallConfig", "Cancel", "CancelLike",
    "Ceiling", "CommandInfo", "Composition", "Content", "ContentBlock", "Description", "Draft", "Effect",
    "EndReason", "Entry", "Event", "Failure", "Finding", "Findings", "FinishReason", "Fold", "Folded", "Fork",
    "Head", "Image", "InProgram", "Json", "Message", "ModelError", "NeedsApproval", "Node", "Nothing",
    "Notice", "Operation", "Options", "Parent", "PerdureError", "Permission", "Price", "ProgramFunction",
    "ProgramLimits", "ProgramSource", "Programs", "Prompt", "Question", "Reasoning", "Record", "Relocate",
    "ReplayState", "Reply", "RetryPolicy", "SessionState", "SetupError", "Source", "Status",
    "StoreUnavailable", "Surveyed", "Text", "TooLarge", "ToolCall", "ToolError", "ToolFault", "ToolOutput",
    "ToolResult", "ToolSchema", "ToolSpec", "Typed", "Usage", "aborted", "as_object", "blobs",
    "briefing_bytes", "digest_of", "estimate_tokens", "event_bodies", "excerpt", "explain", "fair_share",
    "history_tokens", "hook", "implements", "map_text", "on_compose", "one_line", "parse_arguments",
    "performs", "properties_of", "referred", "room_within", "shorten", "text_of", "tokens_of", "tool",
    "without_middle",
]  # fmt: skip
