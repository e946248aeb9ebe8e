"""The preset of a new session that names none: one that suits its model."""

import os
from contextlib import suppress

from ..core import endpoints, providers
from ..core.composition import Composition
from ..core.errors import SetupError
from ..core.options import Options
from ..core.stacking import names_preset
from .composition import compose
from .context import Services
from .model.routes import find_route

SMALL = "small"
FIXED_SHARE = 0.2
"""With more of the window in the first tools, later ones, the prompt and the reply leave too little."""


async def suit_model(services: Services, asked: Options, options: Options) -> tuple[Options, str | None]:
    """`options` is `asked` with its defaults. Also returns what to tell the user, if it may surprise them."""
    settings, registry = services.settings, services.registry
    if names_preset(settings, asked):
        return options, None
    # A model that cannot be used is reported by the first turn, which leaves the session to mend it in.
    with suppress(SetupError):
        config = endpoints.choose(settings, options)
        known = providers.routes(settings.providers, os.environ).get(config.provider)
        if known and (preset := known.for_model(config.model).preset):
            return options.replace(preset=preset), None
        window = (await find_route(settings, registry, config)).settings.context_window
        if window and window < 64_000:
            tokens = _tool_tokens(compose(settings, registry, options, depth=0))
            if tokens > window * FIXED_SHARE:
                return options.replace(preset=SMALL), (
                    f"This session has the {SMALL} preset, with fewer tools. The model has a window of "
                    f"{window:,} tokens, and the tools of {options.preset} alone take about {tokens:,}. "
                    "A larger window, or --preset, changes that for a new session."
                )
    return options, None


def _tool_tokens(composition: Composition) -> int:
    return sum(len(tool.for_model().to_json()) for tool in composition.tools if not tool.on_demand) // 4
