"""Runs a model on the worker's own machine, with llama.cpp."""

import asyncio
import os
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import cache

from ....plugin import Chunk, ModelRequest, SetupError, adapter, local_model, stream_chat_completions
from .llama import Launch, Lender

IDLE_SECONDS = 600


@cache
def lender(loop: asyncio.AbstractEventLoop) -> Lender:
    return Lender()


def launch_of(model: str, context_window: int | None = None) -> Launch:
    """Raises `SetupError`."""
    local_model.weights(model)
    threads = os.environ.get("PERDURE_LOCAL_THREADS", "").strip()
    if threads and not (threads.isdecimal() and len(threads) <= 3 and int(threads)):
        raise SetupError(f"PERDURE_LOCAL_THREADS must be a number from 1 to 999, not {threads!r}")
    window = context_window or local_model.MODELS[model].context_window
    return Launch(model, window, int(threads) if threads else None)


@adapter("local")
async def stream(request: ModelRequest) -> AsyncGenerator[Chunk]:
    launch = launch_of(request.config.model, request.route.settings.context_window)
    async with lender(asyncio.get_running_loop()).borrow(launch, IDLE_SECONDS) as server:
        route = replace(request.route, base_url=server.base_url, key=server.key, secrets=(server.key,))
        async with aclosing(stream_chat_completions(replace(request, route=route))) as chunks:
            async for chunk in chunks:
                yield chunk
