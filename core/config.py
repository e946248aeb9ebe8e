"""The worker's own configuration, which no session's input can change."""

import os
import re
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, Field, field_validator

from .documents import parse_toml, read_text, validate
from .errors import SetupError
from .layers import Layer, Name, Profile
from .paths import home
from .private_files import replace_file
from .providers import ProviderConfig
from .records import digest_of

M = TypeVar("M", bound=BaseModel)


class Settings(Layer):
    """The worker's `config.toml`."""

    model: str | None = None
    """The model of a session that names none."""
    preset: Name = "standard"
    profile: Name | None = None
    providers: dict[str, ProviderConfig] = Field(default={}, repr=False)
    workspace_roots: tuple[Path, ...] = ()
    """Sessions may work only inside these folders. With none, they may work anywhere."""
    max_parallel_tool_calls: int = Field(default=10, ge=1, le=100)
    profiles: dict[Name, Profile] = {}
    worker: dict[str, dict[str, Any]] = Field(default={}, repr=False)
    """Each plugin's ceilings and secrets. Read one with `section`. They are never logged."""

    @field_validator("workspace_roots")
    @classmethod
    def _resolved(cls, roots: tuple[Path, ...]) -> tuple[Path, ...]:
        expanded = [Path(os.path.expanduser(root)) for root in roots]  # noqa: PTH111 - never raises
        if not all(root.is_absolute() for root in expanded):
            raise ValueError("each root must be an absolute path, or start with ~")
        return tuple(root.resolve() for root in expanded)

    def section(self, plugin: str, kind: type[M]) -> M:
        """`[worker.<plugin>]`, which may be absent, as the plugin's `WorkerConfig`."""
        return validate(kind, self.worker.get(plugin, {}), str(config_path()), ("worker", plugin))


def config_path() -> Path:
    """Where the worker's `config.toml` is."""
    chosen = os.environ.get("PERDURE_CONFIG")
    return Path(chosen).expanduser().absolute() if chosen else home() / "config.toml"


def config_folder() -> Path:
    """Where the user's presets, bundles and `mcp.json` are."""
    return config_path().parent


def config_files() -> list[Path]:
    """The files that a worker reads only once, whether or not they exist.

    Presets, bundles and `mcp.json` are not among them, since they are read each time they are needed.
    """
    return [config_path()]


def load_settings() -> Settings:
    """Read the worker's config. Raises `SetupError`."""
    path = config_path()
    data = parse_toml(read_text(path), str(path)) if path.exists() else {}
    if model := os.environ.get("PERDURE_MODEL"):
        data["model"] = model
    return validate(Settings, data, str(path))


def read_patch(path: Path) -> Layer:
    return validate(Layer, parse_toml(read_text(path), str(path)), str(path))


def save_patch(path: Path) -> str:
    """Copy a patch file into the home, and return the digest by which a session names it.

    A patch can disable any plugin, so only someone who can write to the worker's home may supply one.
    """
    text = read_text(path)
    validate(Layer, parse_toml(text, str(path)), str(path))
    data = f"# {str(path.absolute())!r}\n{text}".encode()
    replace_file(_copy_of(digest := digest_of(data)), data)
    return digest


def saved_patch(digest: str) -> tuple[str, Layer]:
    """The name of the file that was saved, and its content."""
    if not re.fullmatch(r"[0-9a-f]{32}", digest):
        raise SetupError("`patches` takes the digests that `--patch FILE` makes, not paths or text")
    if not _copy_of(digest).exists():
        raise SetupError(
            f"this worker's home has no patch {digest}. `--patch` works only with a worker that shares "
            "your PERDURE_HOME. For other workers, put the patch in a profile of their config and use "
            "`--profile`."
        )
    heading, _, text = read_text(_copy_of(digest)).partition("\n")
    source = heading.removeprefix("# ")[1:-1]
    return source, validate(Layer, parse_toml(text, source), source)


def _copy_of(digest: str) -> Path:
    return home() / "patches" / f"{digest}.toml"
