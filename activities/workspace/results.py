"""Making a tool's result small enough to travel through Temporal's history."""

from pydantic_core import to_json

from ...core import blobs
from ...core.errors import TooLarge
from ...core.tools import ToolOutput
from ...store.base import Store

MAX_INLINE_VALUE_BYTES = 64 * 1024
MAX_META_BYTES = 64 * 1024
MAX_CONTEXTS_BYTES = 512 * 1024


async def fit_for_history(output: ToolOutput, store: Store, *, keep_value: bool) -> ToolOutput:
    """Large parts go to the store. A result past the limits becomes an error."""
    large: blobs.Blobs = {}
    try:
        output = _offload(output if keep_value else output.replace(value=None, value_blob=None), large)
    except TooLarge as error:
        return ToolOutput.failed(f"the tool ran, but its result is too large: {error}", error.code)
    await store.put_blobs(large)
    return output


def _offload(output: ToolOutput, large: blobs.Blobs) -> ToolOutput:
    contexts = tuple(blobs.offload(message, large) for message in output.additional_contexts or ())
    value = to_json(output.value)
    _check("its added messages", len(to_json(contexts, exclude_none=True)), MAX_CONTEXTS_BYTES)
    _check("its meta", len(to_json(output.meta)), MAX_META_BYTES)
    _check("its value", len(value), blobs.MAX_CONTENT_BYTES)
    if len(value) > MAX_INLINE_VALUE_BYTES:
        output = output.replace(value=None, value_blob=blobs.keep(value, large))
    content = blobs.offload_blocks(output.content, large)
    return output.replace(content=content, additional_contexts=contexts or None)


def _check(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise TooLarge(f"{size:,} bytes for {what}; the limit is {limit:,}")
