"""Where Perdure's own state and the user's credentials lie."""

import os
from collections.abc import Iterator
from functools import lru_cache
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
    return all_in_home((name,))[0]


def all_in_home(names: tuple[str, ...]) -> tuple[Path, ...]:
    moved = tuple(os.environ.get(variable, "") for variable in XDG_FOLDERS.values())
    return _located(names, os.path.expanduser("~"), moved)  # noqa: PTH111 - `Path.home` is slower


@lru_cache(maxsize=256)
def _located(names: tuple[str, ...], home: str, moved: tuple[str, ...]) -> tuple[Path, ...]:
    """Each command needs some two hundred of them."""

    def locate(name: str) -> Path:
        for folder, place in zip(XDG_FOLDERS, moved, strict=True):
            if f"{name}/".startswith(f"{folder}/") and place.startswith("/"):
                return Path(place + name.removeprefix(folder))
        return Path(home, name)

    return tuple(map(locate, names))


def secret_places(config: WorkerConfig) -> list[Path]:
    """Whether or not they exist."""
    home, revealed = Path.home(), set(revealed_paths(config))
    credentials = {*_located(CREDENTIALS, str(home), ("",) * len(XDG_FOLDERS)), *all_in_home(CREDENTIALS)}
    sockets = (os.environ[name] for name in _NAME_SOCKETS if os.environ.get(name, "").count("/") > 1)
    named = [*map(os.path.expanduser, config.hide), *(credentials - revealed), *sockets, *_of_perdure()]
    return [path if isinstance(path, Path) else Path(path) for path in named]


def revealed_paths(config: WorkerConfig) -> list[Path]:
    return [Path(os.path.expanduser(path)) for path in config.reveal]  # noqa: PTH111 - never raises


def _of_perdure() -> Iterator[str | Path]:
    # An ephemeral run has a home of its own, and must not open the lasting one.
    yield from (paths.home(), platformdirs.user_data_path("perdure"), keys.path(), *config_paths())
    yield from (os.environ[name] for name in _NAME_A_FILE if os.environ.get(name))
    if (store := os.environ.get("PERDURE_STORE", "").removeprefix("sqlite://")) and "://" not in store:
        yield from (Path(store + suffix).expanduser() for suffix in ("", "-wal", "-shm"))
