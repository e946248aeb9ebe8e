"""Where Perdure keeps things on a machine."""

import os
from pathlib import Path

import platformdirs

STACK_WORKER = "PERDURE_STACK_WORKER"
"""Set for the worker that a home's local stack runs."""


def home() -> Path:
    """Config and state. Sandboxed commands cannot read it."""
    chosen = os.environ.get("PERDURE_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("perdure")


def service_file() -> Path:
    """Exists while a service starts this home's stack after a reboot."""
    return home() / "service.json"


def claude_folder() -> Path:
    """The user's own files for Claude Code."""
    return Path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude").expanduser().absolute()


def cache() -> Path:
    """Downloads, which are shared by all of a user's homes."""
    return platformdirs.user_cache_path("perdure")
