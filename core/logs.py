"""Structured logging that is silent while a workflow replays."""

from typing import Any

import structlog
from temporalio import workflow


def note(message: str, **fields: Any) -> None:
    if not _replaying():
        structlog.get_logger("perdure").info(message, **fields)


def warn(message: str, **fields: Any) -> None:
    """Pass `exc_info=True` to add the exception at hand."""
    if not _replaying():
        structlog.get_logger("perdure").warning(message, **fields)


def _replaying() -> bool:
    return workflow.in_workflow() and workflow.unsafe.is_replaying()
