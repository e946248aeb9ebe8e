"""For code that needs the worker's own machine: its config, folders, programs and plugins."""

from ..activities.composition import compose
from ..core import binaries, documents, http, keys, paths
from ..core.config import (
    Settings,
    config_files,
    config_folder,
    config_path,
    load_settings,
    save_patch,
    saved_patch,
)
from ..core.credentials import is_secret_name, without_credentials
from ..core.drafts import resolve as resolve_preset
from ..core.environment import WITHHELD, Passing, for_commands, load_environment
from ..core.extension import Adapts, Listens, Tool
from ..core.layers import Preset
from ..core.private_files import overwrite, replace_file, write_once
from ..core.providers import key_variables, routes
from ..core.registry import PLUGINS_LOADED, SERVER_LACKS, PluginDefinition, Registry
from ..core.stacking import Sourced, files_of

__all__ = [
    "PLUGINS_LOADED", "SERVER_LACKS", "WITHHELD", "Adapts", "Listens", "Passing", "PluginDefinition",
    "Preset", "Registry", "Settings", "Sourced", "Tool", "binaries", "compose", "config_files",
    "config_folder", "config_path", "documents", "files_of", "for_commands", "http", "is_secret_name",
    "key_variables", "keys", "load_environment", "load_settings", "overwrite", "paths", "replace_file",
    "resolve_preset", "routes", "save_patch", "saved_patch", "without_credentials",
    "write_once",
]  # fmt: skip
