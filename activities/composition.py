"""Resolves a session's preset, once, on the worker that opens it."""

from ..core.composition import Composition
from ..core.config import Settings, saved_patch
from ..core.drafts import resolve
from ..core.errors import SetupError
from ..core.options import Options
from ..core.registry import Registry

MAX_PATCHES = 32


def compose(settings: Settings, registry: Registry, options: Options, *, depth: int) -> Composition:
    """Raises `SetupError`. The options only ever name files that the worker's owner put in its home."""
    digests = options.patches or ()
    if len(digests) > MAX_PATCHES:
        raise SetupError(f"a session can have at most {MAX_PATCHES} patch files")
    patches = [saved_patch(digest) for digest in digests]
    return resolve(settings, registry, options, patches, depth=depth).composition
