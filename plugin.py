"""Everything that a plugin needs, in one import. `docs/plugins.md` is the guide."""

from .activities.context import Context, Services
from .activities.model.hooks import ASSISTANT_STREAM, LLM_STREAM, NextStream
from .activities.model.request import Item, ModelRequest
from .activities.workspace.base import Command, Exit, FileInfo, Process, Workspace, WrappedWorkspace
from .activities.workspace.context import (
    LOCATE,
    TOOL_BODY,
    WORKSPACE,
    ToolContext,
    dynamic_tools,
    provides_workspace,
    resumable,
)
from .core.activity_types import Effect, Locate, Located, Nothing
from .core.drafts import Draft, on_compose
from .core.errors import Failure, ModelError, SetupError, ToolError
from .core.events import Body, Event, Notice
from .core.extension import adapter, hook, implements, tool
from .core.messages import Image, Message, ReplayState, Text, Usage
from .core.records import Record, Typed
from .core.requests import CallConfig
from .core.state import Folded
from .core.stream import (
    BlockEnd,
    BlockStart,
    Chunk,
    Finish,
    ReasoningDelta,
    TextDelta,
    ToolCallDelta,
    UsageReport,
)
from .core.tools import ToolOutput, ToolSpec
from .plugins.local.activities import LocalWorkspace
from .plugins.subagents.workflow import Subagents
from .workflows import hooks
from .workflows.agent import Agent
from .workflows.call import Call
from .workflows.hooks import Accept, Allow, Ask, Block, Deny, Enter, Next, PreStep, Reject
from .workflows.plugin import Plugin, command, fact, section, signal
from .workflows.prompt import Verbatim
from .workflows.toolbox import Offered

__all__ = [
    "ASSISTANT_STREAM", "LLM_STREAM", "LOCATE", "TOOL_BODY", "WORKSPACE", "Accept", "Agent", "Allow", "Ask",
    "Block", "BlockEnd", "BlockStart", "Body", "Call", "CallConfig", "Chunk", "Command", "Context", "Deny",
    "Draft", "Effect", "Enter", "Event", "Exit", "Failure", "FileInfo", "Finish", "Folded", "Image", "Item",
    "LocalWorkspace", "Locate", "Located", "Message", "ModelError", "ModelRequest", "Next", "NextStream",
    "Nothing", "Notice", "Offered", "Plugin", "PreStep", "Process", "ReasoningDelta", "Record", "Reject",
    "ReplayState", "Services", "SetupError", "Subagents", "Text", "TextDelta", "ToolCallDelta", "ToolContext",
    "ToolError", "ToolOutput", "ToolSpec", "Typed", "Usage", "UsageReport", "Verbatim", "Workspace",
    "WrappedWorkspace", "adapter", "command", "dynamic_tools", "fact", "hook", "hooks", "implements",
    "on_compose", "provides_workspace", "resumable", "section", "signal", "tool",
]  # fmt: skip
