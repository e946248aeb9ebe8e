"""Where Perdure keeps things on a machine."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Config and state. Sandboxed commands cannot read it."""
    chosen = os.environ.get("PERDURE_HOME")
    return Path(chosen).expanduser().absolute() if chosen else platformdirs.user_data_path("perdure")


def cache() -> Path:
    """Downloads, which are shared by all of a user's homes."""
    return platformdirs.user_cache_path("perdure")
