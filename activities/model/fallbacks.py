"""Refusals that say how to change a request. Each kind is answered once, by the changed request."""

import re
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace

from ...core.errors import Failure, ModelError
from ...core.stream import Chunk
from .failures import NO_IMAGES
from .request import ModelRequest
from .routes import Route

REMEMBER_SECONDS = 3600
"""A local server may be restarted with a vision model under the same name."""
SMALLEST_CAP = 16

_AFFORDABLE = re.compile(r"can only afford (\d{1,9})")
_text_only: dict[tuple[str, str], float] = {}
"""When each base URL and model last refused an image."""


def as_learned(route: Route, model: str) -> Route:
    """The route, with what this worker has found out about the model."""
    refused_at = _text_only.get((route.base_url, model))
    if refused_at is None or time.monotonic() - refused_at > REMEMBER_SECONDS:
        return route
    return replace(route, settings=route.settings.replace(accepts_images=False))


async def send(request: ModelRequest) -> AsyncGenerator[Chunk]:
    remedies, began = [_without_images, _within_credit], False
    while True:
        try:
            async with aclosing(request.route.adapter(request)) as chunks:
                async for chunk in chunks:
                    began = True
                    yield chunk
            return
        except ModelError as error:
            for remedy in () if began else remedies:
                if changed := remedy(request, error.failure):
                    remedies.remove(remedy)
                    request = changed
                    break
            else:
                raise


def _without_images(request: ModelRequest, failure: Failure) -> ModelRequest | None:
    if not (NO_IMAGES.search(failure.message) and any(item.images for item in request.items)):
        return None
    _text_only[request.route.base_url, request.config.model] = time.monotonic()
    return replace(request, items=tuple(item.without_images() for item in request.items))


def _within_credit(request: ModelRequest, failure: Failure) -> ModelRequest | None:
    """OpenRouter wants credit for the longest reply that a request allows."""
    found = _AFFORDABLE.search(failure.message) if failure.status == 402 else None
    if not found or (cap := int(found[1]) * 9 // 10) < SMALLEST_CAP:
        return None
    return replace(request, config=request.config.replace(max_tokens=cap))
