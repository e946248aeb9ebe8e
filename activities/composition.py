"""Resolves a session's preset, once, on the worker that opens it."""

from ..core.composition import Composition
from ..core.config import Settings, saved_patch
from ..core.drafts import MISSING, resolve
from ..core.errors import SetupError
from ..core.options import Options
from ..core.registry import Registry
from ..core.stacking import Sourced
from ..core.state import SessionState

MAX_PATCHES = 32


def compose(settings: Settings, registry: Registry, options: Options, *, depth: int) -> Composition:
    """Raises `SetupError`. The options only ever name files that the worker's owner put in its home."""
    return resolve(settings, registry, options, _patches(options), depth=depth).composition


def compose_again(
    settings: Settings,
    registry: Registry,
    options: Options,
    before: SessionState,
    *,
    depth: int,
    recover: bool,
) -> Composition:
    """For a log that goes on. A plugin that it used may be a guard, so only `recover` does without one."""
    resolution = resolve(settings, registry, options, _patches(options), depth=depth, lenient=True)
    for entry in before.composition.entries:
        if resolution.left_out.get(entry.id) == MISSING and not recover:
            registry.require(entry, before.session.id)
    return resolution.composition


def _patches(options: Options) -> list[Sourced]:
    digests = options.patches or ()
    if len(digests) > MAX_PATCHES:
        raise SetupError(f"a session can have at most {MAX_PATCHES} patch files")
    return [saved_patch(digest) for digest in digests]
