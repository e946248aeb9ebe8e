"""The models that Perdure serves itself, and getting one onto the machine."""

import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock

from . import binaries, paths
from .errors import SetupError

REQUIREMENTS = {"gguf": "gguf", "huggingface_hub": "huggingface-hub"}
"""The packages of the extra `local-model`, by the module that each brings."""
REFUSED = 3
"""The exit code of a download that the hub answered with a no."""

Note = Callable[[str], None]


@dataclass(frozen=True)
class LocalModel:
    repository: str
    """On Hugging Face."""
    file: str | None
    """Its GGUF file there. Without one, the repository's safetensors are converted."""
    revision: str
    size: str
    """Of the download."""
    context_window: int
    flags: tuple[str, ...]
    """For llama.cpp."""


DEFAULT = "qwen3.5-4b"
FALLBACK = "granite-4.0-350m"
MODELS = {
    DEFAULT: LocalModel(
        repository="unsloth/Qwen3.5-4B-GGUF",
        file="Qwen3.5-4B-Q4_K_M.gguf",
        revision="e87f176479d0855a907a41277aca2f8ee7a09523",
        size="2.7 GB",
        context_window=16_384,
        # On a CPU, thinking would add minutes to each step.
        flags=("--reasoning", "off", "--temp", "0.7", "--top-p", "0.8", "--top-k", "20", "--min-p", "0"),
    ),
    FALLBACK: LocalModel(
        repository="ibm-granite/granite-4.0-350m",
        file=None,
        revision="main",
        size="715 MB",
        context_window=8192,
        flags=("--temp", "0"),
    ),
}
"""The best comes first."""


class _Refused(SetupError):
    pass


def weights(name: str) -> Path:
    """Where a model's file is, once it is whole."""
    if name not in MODELS:
        raise SetupError(f"There is no local model {name!r}. Use {' or '.join(MODELS)}.", code="NO_MODEL")
    return paths.cache() / "models" / f"{name}.gguf"


def current() -> str:
    """The model that a bare `local` means: the best one on this machine, or else the one to download."""
    return next((name for name in MODELS if weights(name).exists()), DEFAULT)


def missing_packages() -> list[str]:
    """What pip must install before a model can be downloaded."""
    return [package for module, package in REQUIREMENTS.items() if find_spec(module) is None]


def prepare(name: str | None, note: Note) -> str:
    """Download what a model needs, and return the model's name. It blocks, and raises `SetupError`.

    With no name it is the `current` model, or the fallback if the hub refuses that one.
    """
    chosen = name or current()
    try:
        _download(chosen, note)
    except _Refused as refusal:
        if name:
            raise SetupError(str(refusal), code="NO_MODEL") from None
        note(str(refusal))
        _download(chosen := FALLBACK, note)
    if not name and chosen != DEFAULT:
        note(
            f"The local model is {chosen}, which is tiny and manages only simple tasks. "
            f"`--model local/{DEFAULT}` downloads a much better one ({MODELS[DEFAULT].size})."
        )
    if not binaries.installed("llama-server"):
        note("Downloading llama.cpp (about 200 MB, once)")
        binaries.require("llama-server")
    return chosen


def _download(name: str, note: Note) -> None:
    target, model = weights(name), MODELS[name]
    if target.exists():
        return
    if missing := missing_packages():
        raise SetupError(
            "The local model needs Perdure's extra `local-model`. "
            f"Install it with: {sys.executable} -m pip install {' '.join(missing)}",
            code="NO_MODEL",
        )
    note(f"Downloading {model.repository} ({model.size}, once) into {target.parent}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{target}.lock"):
            if target.exists():
                return
            # In a process of its own, which takes its memory with it. Its progress goes to our stderr.
            command = [sys.executable, "-P", "-m", f"{__package__}.local_weights", name]
            done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, errors="replace")
    except OSError as error:
        raise SetupError(f"Could not download {name}: {error}", code="NO_MODEL") from None
    cause = done.stdout.strip() or f"the download exited with {done.returncode}"
    if done.returncode == REFUSED:
        raise _Refused(f"The model hub refused {model.repository} ({cause}).")
    if done.returncode:
        raise SetupError(f"Could not download {model.repository}: {cause}", code="NO_MODEL")
