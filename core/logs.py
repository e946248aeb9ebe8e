"""Structured logging that is silent while a workflow replays."""

import logging
import traceback
from typing import Any


def note(message: str, **fields: Any) -> None:
    """Write a line to the worker's log. In a workflow, a replay writes none."""
    _write("info", message, fields)


def warn(message: str, *, exc_info: bool = False, **fields: Any) -> None:
    """With `exc_info`, add the traceback of the exception at hand."""
    # As text, since a renderer that draws tracebacks is too slow for a workflow task.
    _write("warning", message, fields | ({"exception": traceback.format_exc()} if exc_info else {}))


def _write(level: str, message: str, fields: dict[str, Any]) -> None:
    # On use, since the records of plugins import this module.
    import structlog
    from temporalio import workflow

    if not (workflow.in_workflow() and workflow.unsafe.is_replaying()):
        if structlog.is_configured():
            getattr(structlog.get_logger("perdure"), level)(message, **fields)
        else:  # In somebody else's process, whose own logging decides what is shown.
            fields = structlog.contextvars.get_contextvars() | fields
            getattr(logging.getLogger("perdure"), level)("%s %s", message, fields)
