"""Guarding a change to what the loop logs, so that runs begun by earlier code still replay."""

from temporalio import workflow

from ..core.state import SessionState


def changed(name: str, state: SessionState) -> bool:
    """As `workflow.patched`, for the turn at hand: a run that met the old way once is not held to it."""
    return workflow.patched(f"{name}-{state.turn}")
