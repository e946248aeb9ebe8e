"""Runs a project's check for a session."""

from .checking import run_check as run_check
