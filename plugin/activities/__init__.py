"""For functions that run in activities: their context, the store, surveys and programs."""

from ...activities.context import Context, Services
from ...activities.starting import asking_temporal, signal_session, start_workflow
from ...activities.tools import run_as_call
from ...activities.views import Shown
from ...activities.workspace.context import TOOL_BODY, ToolContext, dynamic_tools, resumable, unmasks
from ...core import images
from ...core.activity_types import pack
from ...core.logs import note, warn
from ...core.stream import Frame
from ...store.base import Query, Store, StoredSession
from ...workflows.prompt import render
from .front_matter import front_matter
from .interpreter.step import advance_program
from .survey import LOOK, ProjectReader, look_around, may_hold_secrets, printable_path, repository_root

__all__ = [
    "LOOK", "TOOL_BODY", "Context", "Frame", "ProjectReader", "Query", "Services", "Shown", "Store",
    "StoredSession", "ToolContext", "advance_program", "asking_temporal", "dynamic_tools", "front_matter",
    "images", "look_around", "may_hold_secrets", "note", "pack", "printable_path", "render",
    "repository_root", "resumable", "run_as_call", "signal_session", "start_workflow", "unmasks", "warn",
]  # fmt: skip
