"""Everything that a plugin needs, in one import. The built-in plugins use nothing else.

The names are listed by topic in this package's modules. Those load on first use, in the order of
`TOPICS`, so a client that imports a plugin's records does not load Temporal or the activities.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from . import events as events

if TYPE_CHECKING:
    from ..plugins.approvals.activities.inspection import inspect_script as inspect_script
    from ..plugins.chat_completions.activities import stream_chat_completions as stream_chat_completions
    from ..plugins.checkpoints.activities.branching import copy_checkpoint as copy_checkpoint
    from ..plugins.sandbox.activities.git import repository_of as repository_of
    from ..plugins.subagents.workflow import Subagents as Subagents
    from ..plugins.worktree.activities.replicas import Replica as Replica
    from .activities import *  # noqa: F403
    from .adapters import *  # noqa: F403
    from .machine import *  # noqa: F403
    from .records import *  # noqa: F403
    from .workflow import *  # noqa: F403
    from .workspace import *  # noqa: F403

TOPICS = ("records", "workflow", "activities", "workspace", "adapters", "machine")
OFFERED = {
    "Replica": "worktree.activities.replicas",
    "Subagents": "subagents.workflow",
    "copy_checkpoint": "checkpoints.activities.branching",
    "inspect_script": "approvals.activities.inspection",
    "repository_of": "sandbox.activities.git",
    "stream_chat_completions": "chat_completions.activities",
}
"""What built-in plugins offer to other plugins, and where it is."""


def __getattr__(name: str) -> Any:
    if name in OFFERED:
        return getattr(import_module(f"..plugins.{OFFERED[name]}", __name__), name)
    topics = (import_module(f".{topic}", __name__) for topic in TOPICS)
    if name == "__all__":
        return sorted({"events", *OFFERED, *(each for topic in topics for each in topic.__all__)})
    if name in TOPICS:
        return import_module(f".{name}", __name__)
    for topic in () if name.startswith("_") else topics:
        if name in topic.__all__:
            return getattr(topic, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
