"""Finds out, as a session opens, which providers are local."""

import os

from ...plugin import Draft, on_compose, routes
from .records import Config, is_private


@on_compose
def note_local_providers(draft: Draft) -> None:
    if draft.depth:
        draft.omit("a subagent is titled by its parent")
    config, known = draft.config(Config), routes(draft.settings.providers, os.environ)
    private = [name for name, route in known.items() if is_private(route.base_url or "")]
    draft.chosen = config.replace(local_providers=tuple(sorted({*config.local_providers, *private})))
