"""Resolves a session's preset, once, on the worker that opens it."""

import time

from temporalio import activity

from ..core.composition import Composition
from ..core.config import Settings, saved_patch
from ..core.drafts import MISSING, resolve
from ..core.errors import SetupError
from ..core.options import Options
from ..core.registry import SERVER_LACKS, Registry
from ..core.stacking import Sourced
from ..core.state import SessionState

MAX_PATCHES = 32
_FRESH_SECONDS = 60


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


class ServerFit:
    """Leaves out the plugins that this Temporal server cannot serve. The result is logged."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._answers: dict[str, tuple[float, str | None]] = {}

    async def fit(self, composition: Composition) -> Composition:
        for name, ask in self._registry.listeners(SERVER_LACKS):
            others = tuple(entry for entry in composition.entries if entry.plugin != name)
            if len(others) == len(composition.entries):
                continue
            until, lack = self._answers.get(name, (0, None))
            if time.monotonic() >= until:
                lack = await ask(activity.client())
                self._answers[name] = time.monotonic() + _FRESH_SECONDS, lack
            if lack:
                composition = composition.replace(entries=others)
        return composition
