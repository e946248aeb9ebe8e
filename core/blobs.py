"""Moving large content out of messages, and back.

Temporal refuses payloads over 2 MB, so whoever produces large content stores it as a blob and
passes on a preview. These functions only split and join; the caller talks to the store.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeVar, cast

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from .errors import TooLarge
from .messages import Blob, Block, Image, Message, Reasoning, ReplayState, Text, ToolCall, ToolResult
from .records import digest_of, shorten

INLINE_BYTES = 256 * 1024
"""The most content that one message carries inline."""
MAX_CONTENT_BYTES = 64 * 1024 * 1024
"""The most content of one message, set of arguments or result."""
MAX_BLOCKS = 1000
PREVIEW_CHARS = 2000

B = TypeVar("B", bound=Block)
Blobs = dict[str, bytes]


def keep(data: bytes, blobs: Blobs) -> Blob:
    """Add `data` to the blobs that the caller will store, and return its reference."""
    blob = Blob(digest=digest_of(data), size=len(data))
    blobs[blob.digest] = data
    return blob


def offload_blocks(blocks: Sequence[B], blobs: Blobs, limit: int = INLINE_BYTES) -> tuple[B, ...]:
    """Replace the largest blocks with previews until the rest fits inline."""
    if len(blocks) > MAX_BLOCKS:
        raise TooLarge(f"a message has {len(blocks):,} blocks; the limit is {MAX_BLOCKS:,}")
    sizes = [len(block.to_json()) for block in blocks]
    total = sum(sizes)
    if total <= limit:
        return tuple(blocks)
    if (size := sum(len(text.encode()) for text in _texts(blocks))) > MAX_CONTENT_BYTES:
        raise TooLarge(f"the content is {size:,} bytes; the limit is {MAX_CONTENT_BYTES:,}")
    result = list(blocks)
    preview = min(PREVIEW_CHARS, limit // 8 // len(blocks))
    for index in sorted(range(len(blocks)), key=lambda index: -sizes[index]):
        if total <= limit:
            break
        result[index] = cast(B, _offload(blocks[index], preview, blobs))
        total += len(result[index].to_json()) - sizes[index]
    return tuple(result)


def offload(message: Message, blobs: Blobs, limit: int = INLINE_BYTES) -> Message:
    state = message.replay_state
    if state and len(encoded := state.to_json()) > INLINE_BYTES:
        state = ReplayState(adapter=state.adapter, blob=keep(encoded, blobs))
    return message.replace(content=offload_blocks(message.content, blobs, limit), replay_state=state)


def cited_by(message: Message) -> list[str]:
    """The digests of every blob that a message refers to, images included."""
    holders = [*_leaves(message.content), message.replay_state]
    return [holder.blob.digest for holder in holders if holder and holder.blob]


def restore(message: Message, blobs: Mapping[str, bytes]) -> Message:
    """Undo `offload`. Images stay references."""
    state = message.replay_state
    if state and state.blob:
        state = ReplayState.model_validate_json(blobs[state.blob.digest])
    content = tuple(_restore(block, blobs) for block in message.content)
    return message.replace(content=content, replay_state=state)


def _leaves(blocks: Iterable[Block]) -> Iterator[Text | Reasoning | Image | ToolCall]:
    for block in blocks:
        if isinstance(block, ToolResult):
            yield from block.content
        else:
            yield block


def _texts(blocks: Iterable[Block]) -> Iterator[str]:
    for leaf in _leaves(blocks):
        if not isinstance(leaf, Image):
            yield leaf.arguments if isinstance(leaf, ToolCall) else leaf.text


def _offload(block: Block, preview: int, blobs: Blobs) -> Block:
    match block:
        case ToolResult():
            return block.replace(content=offload_blocks(block.content, blobs))
        case Text(blob=None) | Reasoning(blob=None):
            return block.replace(text=shorten(block.text, preview), blob=keep(block.text.encode(), blobs))
        case ToolCall(blob=None):
            arguments = _preview_arguments(block.arguments, preview)
            return block.replace(arguments=arguments, blob=keep(block.arguments.encode(), blobs))
        case _:
            return block


def _preview_arguments(text: str, preview: int) -> str:
    """Valid arguments stay valid, so that hooks can still read the short ones, such as a path."""
    try:
        arguments = from_json(text)
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        return shorten(text, preview)
    short: dict[str, JsonValue] = {}
    room = preview * 4
    for name, value in sorted(arguments.items(), key=lambda item: len(to_json(item))):
        value = shorten(value, preview) if isinstance(value, str) else value
        if (room := room - len(to_json([name, value]))) < 0:
            break
        short[name] = value
    return to_json(short).decode()


def _restore(block: Block, blobs: Mapping[str, bytes]) -> Block:
    match block:
        case ToolResult():
            return block.replace(content=tuple(_restore(part, blobs) for part in block.content))
        case Text(blob=Blob() as blob) | Reasoning(blob=Blob() as blob):
            return block.replace(text=blobs[blob.digest].decode(), blob=None)
        case ToolCall(blob=Blob() as blob):
            return block.replace(arguments=blobs[blob.digest].decode(), blob=None)
        case _:
            return block
