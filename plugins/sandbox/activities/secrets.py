"""Where Perdure's own state and the user's credentials lie."""

import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ....plugin import config_files, config_folder, keys, paths
from ..records import WorkerConfig

CREDENTIALS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".password-store"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".config/gh", ".config/glab-cli"),
    *(".pgpass", ".pypirc", ".cargo/credentials.toml", ".gem/credentials", ".vault-token"),
    *(".terraform.d/credentials.tfrc.json", ".cache/huggingface/token", ".Xauthority"),
    *(".local/share/keyrings", "Library/Keychains", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(
        ".local/share/python_keyring",
        ".local/share/kwalletd",
        ".local/share/uv/credentials",
        ".cargo/credentials",
    ),
    *(".config/temporalio", "Library/Application Support/temporalio"),
    # Keys are usually exported in these, or were once typed at a prompt.
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish"),
    *(".bash_history", ".zsh_history", ".local/share/fish"),
)
"""Relative to the user's home. Unlike the rest of it, these stay hidden in a folder that is shown."""
XDG_FOLDERS = {
    ".config": "XDG_CONFIG_HOME",
    ".cache": "XDG_CACHE_HOME",
    ".local/share": "XDG_DATA_HOME",
    ".local/state": "XDG_STATE_HOME",
}
_NAME_A_FILE = ("TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_KEY_PATH", "PGPASSFILE", "PGSSLKEY")
_NAME_SOCKETS = ("XDG_RUNTIME_DIR", "GNOME_KEYRING_CONTROL")


def config_paths() -> list[Path]:
    return [*config_files(), *(config_folder() / name for name in ("mcp.json", "presets", "bundles"))]


def in_home(name: str) -> Path:
    """Where a usual path of the home is, given that the user may have moved its XDG folder."""
    for folder, variable in XDG_FOLDERS.items():
        if f"{name}/".startswith(f"{folder}/") and (moved := os.environ.get(variable, "")).startswith("/"):
            return Path(moved + name.removeprefix(folder))
    return Path.home() / name


def secret_places(config: WorkerConfig) -> list[Path]:
    """Whether or not they exist."""
    home, revealed = Path.home(), set(revealed_paths(config))
    credentials = {path for name in CREDENTIALS for path in (home / name, in_home(name))} - revealed
    sockets = (os.environ[name] for name in _NAME_SOCKETS if os.environ.get(name, "").count("/") > 1)
    named = [*map(os.path.expanduser, config.hide), *credentials, *sockets, *_of_perdure()]
    return [Path(path) for path in named]


def revealed_paths(config: WorkerConfig) -> list[Path]:
    return [Path(os.path.expanduser(path)) for path in config.reveal]  # noqa: PTH111 - never raises


def _of_perdure() -> Iterator[str | Path]:
    # An ephemeral run has a home of its own, and must not open the lasting one.
    yield from (paths.home(), platformdirs.user_data_path("perdure"), keys.path(), *config_paths())
    yield from (os.environ[name] for name in _NAME_A_FILE if os.environ.get(name))
    if (store := os.environ.get("PERDURE_STORE", "").removeprefix("sqlite://")) and "://" not in store:
        yield from (Path(store + suffix).expanduser() for suffix in ("", "-wal", "-shm"))
