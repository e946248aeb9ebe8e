"""For a `Plugin` class, which runs in the workflow: the agent, its hooks, and tool calls."""

from ...core.activity_types import pack, read_argument, unpack
from ...core.logs import note, warn
from ...workflows import hooks
from ...workflows.activities import ActivityFailed
from ...workflows.agent import Agent
from ...workflows.call import Call, Offered
from ...workflows.hooks import Accept, Allow, Ask, Block, Deny, Enter, Next, PreStep, Reject
from ...workflows.log import new_id, now_ms
from ...workflows.plugin import GUIDANCE_ORDER, Plugin, command, fact, section, signal
from ...workflows.prompt import Verbatim
from ...workflows.scheduler import Scheduler
from ...workflows.scope import Cancelled, Scope
from ...workflows.status import is_working
from .operations import perform, read_input, run_effect
from .program import Program
from .surveyor import Surveyor
from .unlisted import call_unlisted

__all__ = [
    "GUIDANCE_ORDER", "Accept", "ActivityFailed", "Agent", "Allow", "Ask", "Block", "Call", "Cancelled",
    "Deny", "Enter", "Next", "Offered", "Plugin", "PreStep", "Program", "Reject", "Scheduler", "Scope",
    "Surveyor", "Verbatim", "call_unlisted", "command", "fact", "hooks", "is_working", "new_id", "note",
    "now_ms", "pack", "perform", "read_argument", "read_input", "run_effect", "section", "signal", "unpack",
    "warn",
]  # fmt: skip
