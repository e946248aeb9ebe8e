"""A program that downloads one local model. It needs the extra `local-model`."""

import shutil
import sys
from pathlib import Path

from huggingface_hub import hf_hub_download

from .granite_gguf import SOURCES, convert
from .local_model import MODELS, REFUSED, weights
from .records import explain, one_line


def download(name: str) -> None:
    """The parts of an interrupted download stay beside the target, for the next one to use."""
    model, target = MODELS[name], weights(name)
    parts = target.with_suffix(".parts")
    for file in [model.file] if model.file else SOURCES:
        hf_hub_download(model.repository, file, revision=model.revision, local_dir=parts)
    whole: Path = parts / (model.file or target.name)
    if not model.file:
        convert(parts, whole)
    whole.replace(target)
    shutil.rmtree(parts)


def _refusal(error: BaseException | None) -> int | None:
    """The status with which the hub said no. Its client may wrap that in an error about the cache."""
    while error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404, 410, 451):
            return status
        error = error.__cause__
    return None


if __name__ == "__main__":
    try:
        download(sys.argv[1])
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as failure:
        refusal = _refusal(failure)
        print(f"HTTP {refusal}" if refusal else one_line(explain(failure), 300))
        sys.exit(REFUSED if refusal else 1)
