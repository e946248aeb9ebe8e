"""Replacing a small file so that a crash leaves either the old content or the new."""

import os
import shutil
import tempfile
from pathlib import Path

from .errors import SetupError


def replace_file(path: Path, data: bytes, *, keep_mode: bool = False) -> None:
    """Only this user can read the result, unless it keeps an existing file's mode. A link stays a link."""
    path = path.resolve()
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.", delete=False) as draft:
            draft.write(data)
            draft.flush()
            os.fsync(draft.fileno())
        if keep_mode and path.exists():
            shutil.copymode(path, draft.name)
        Path(draft.name).replace(path)
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}") from None
