"""Trying a model with one short request, outside any session."""

import asyncio
from contextlib import aclosing

from ...core.config import Settings
from ...core.errors import Failure, ModelError, SetupError
from ...core.keys import Key
from ...core.messages import Message
from ...core.records import one_line
from ...core.registry import Registry
from ...core.requests import CallConfig, ToolSchema
from .fallbacks import send
from .request import Item, ModelRequest
from .routes import binding_of, find_route

REPLY_SECONDS = 180
"""A local server may first have to load the model."""

_TOOL = ToolSchema(
    name="read",
    description="Read a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
"""Some models refuse any request that offers a tool, and such a model cannot be an agent."""
_REMEDIES = {
    "QUOTA": "Check the account's balance and limits.",
    "TRANSPORT": "Check the base URL, and that the server is running.",
}


async def try_model(
    settings: Settings, registry: Registry, config: CallConfig, key: Key | None = None
) -> None:
    """Raises `SetupError`, with the code of the provider's failure."""
    route = await find_route(settings, registry, config, key)
    bound = binding_of(settings, route, config).config
    greeting = Item(Message.of("Reply with the word OK."))
    if failure := await _ask(ModelRequest("trial", bound, route, (_TOOL,), (greeting,))):
        problem = f"{failure.code}: {one_line(route.redact(failure.message), 600)}"
        advice = _REMEDIES.get(failure.code, "")
        raise SetupError(f"{config.provider}/{config.model}: {problem} {advice}".strip(), code=failure.code)


async def _ask(request: ModelRequest) -> Failure | None:
    """The first sign of a reply is enough, so the stream is dropped there."""
    try:
        async with asyncio.timeout(REPLY_SECONDS), aclosing(send(request)) as chunks:
            first = await anext(chunks, None)
    except ModelError as error:
        return error.failure
    except TimeoutError:
        return Failure(message=f"No reply in {REPLY_SECONDS} s.", code="TIMEOUT")
    if first is None:
        return Failure(message="It sent nothing.", code="EMPTY_RESPONSE")
    return getattr(first, "failure", None)
