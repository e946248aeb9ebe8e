"""Where Perdure's own state and the user's credentials lie."""

import os
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ...core import paths
from ...core.config import config_files, config_folder
from ...core.plugins.sandbox import WorkerConfig

CREDENTIALS = (
    *(".ssh", ".gnupg", ".netrc", ".git-credentials", ".config/git/credentials", ".password-store"),
    *(".aws", ".azure", ".config/gcloud", ".kube", ".docker", ".config/gh", ".config/glab-cli"),
    *(".pgpass", ".pypirc", ".cargo/credentials.toml", ".gem/credentials", ".vault-token"),
    *(".terraform.d/credentials.tfrc.json", ".cache/huggingface/token", ".Xauthority"),
    *(".local/share/keyrings", "Library/Keychains", ".mozilla", ".config/google-chrome", ".config/chromium"),
    *(".config/temporalio", "Library/Application Support/temporalio"),
    # Keys are usually exported in these, or were once typed at a prompt.
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile", ".config/fish"),
    *(".bash_history", ".zsh_history", ".local/share/fish"),
)
"""Relative to the user's home."""
_NAME_A_FILE = ("TEMPORAL_CONFIG_FILE", "TEMPORAL_TLS_CLIENT_KEY_PATH", "PGPASSFILE", "PGSSLKEY")


def config_paths() -> list[Path]:
    return [*config_files(), *(config_folder() / name for name in ("mcp.json", "presets", "bundles"))]


def hidden_paths(config: WorkerConfig) -> list[Path]:
    """Those that exist, as real paths."""
    home, revealed = str(Path.home()), {os.path.expanduser(path).rstrip("/") for path in config.reveal}  # noqa: PTH111
    credentials = {f"{home}/{name}" for name in CREDENTIALS} - revealed
    named = [*map(os.path.expanduser, config.hide), *credentials, *_of_perdure()]
    return [Path(os.path.realpath(path)) for path in named if os.access(path, os.F_OK)]


def _of_perdure() -> Iterator[str | Path]:
    # An ephemeral run has a home of its own, and must not open the lasting one.
    yield from (paths.home(), platformdirs.user_data_path("perdure"), *config_paths())
    yield from (os.environ[name] for name in _NAME_A_FILE if os.environ.get(name))
    if (store := os.environ.get("PERDURE_STORE", "").removeprefix("sqlite://")) and "://" not in store:
        yield from (Path(store + suffix).expanduser() for suffix in ("", "-wal", "-shm"))
