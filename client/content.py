"""Large content and images on their way into the store, and back out."""

import asyncio
import json
import uuid
from collections.abc import Sequence
from pathlib import Path

from ..core import blobs
from ..core import events as ev
from ..core.errors import PerdureError, SetupError, TooLarge
from ..core.messages import Image, Message
from ..core.stepping import Dispatched, DispatchEnded
from ..core.wire import Prompt
from ..store.base import Store

ImageSource = Path | str | bytes
"""A file, or what it holds."""


def new_id(prefix: str = "") -> str:
    return prefix + uuid.uuid4().hex[:16]


async def compose(store: Store, message: str | Prompt, images: Sequence[ImageSource]) -> Prompt:
    """A message with an id, whose large parts are in the store."""
    if isinstance(message, str) and len(message) > blobs.MAX_CONTENT_BYTES:
        raise TooLarge(f"the message is over the limit of {blobs.MAX_CONTENT_BYTES // 2**20} MiB")
    prompt = Prompt(text=message or None) if isinstance(message, str) else message
    kept: blobs.Blobs = {}
    if images:
        prompt = prompt.replace(content=(*prompt.content, *await asyncio.to_thread(_images, images, kept)))
    try:
        whole = prompt.to_message()
        short = blobs.offload(whole.replace(id=whole.id or new_id("m-")), kept)
    except ValueError as error:
        raise SetupError(str(error)) from None
    if kept:
        await store.put_blobs(kept)
    return Prompt.of(short)


async def in_full(store: Store, message: Message) -> Message:
    digests = blobs.cited_by(message)
    return blobs.restore(message, {digest: await store.get_blob(digest) for digest in digests})


async def event_in_full(store: Store, event: ev.Event) -> ev.Event:
    match event.body:
        case ev.UserMessage() as message if blobs.cited_by(message):
            changes = (await in_full(store, message)).to_data()
        case ev.SurfaceBody(message=message) if blobs.cited_by(message):
            changes = {"message": (await in_full(store, message)).to_data()}
        case ev.InboxSpliced(inserted=inserted) if any(map(blobs.cited_by, inserted)):
            changes = {"inserted": [(await in_full(store, message)).to_data() for message in inserted]}
        case ev.MessagesDiscarded(messages=messages) if any(map(blobs.cited_by, messages)):
            changes = {"messages": [(await in_full(store, message)).to_data() for message in messages]}
        case ev.ToolCalled(blob=blob) | Dispatched(blob=blob) if blob:
            changes = {"arguments": (await store.get_blob(blob.digest)).decode(), "blob": None}
        case DispatchEnded(value_blob=blob) if blob:
            changes = {"value": json.loads(await store.get_blob(blob.digest)), "value_blob": None}
        case DispatchEnded(content=parts) if blobs.cited_by(message := Message(content=parts)):
            changes = {"content": (await in_full(store, message)).to_data()["content"]}
        case _:
            return event
    data = {name: value for name, value in (event.data | changes).items() if value is not None}
    return ev.Event.model_validate(event.to_data() | {"data": data})


def _images(sources: Sequence[ImageSource], kept: blobs.Blobs) -> list[Image]:
    from ..core import images  # Pillow is slow to import, and most messages have no image.

    if len(sources) > images.MAX_IMAGES:
        raise TooLarge(f"the message has {len(sources)} images; the limit is {images.MAX_IMAGES}")
    blocks: list[Image] = []
    for number, source in enumerate(sources, 1):
        name = f"image {number}" if isinstance(source, bytes) else source
        try:
            image = images.normalise(_read(source, images.MAX_SOURCE_BYTES + 1))
        except OSError as error:
            raise SetupError(f"{name}: {error.strerror}") from None
        except PerdureError as error:
            raise (TooLarge if isinstance(error, TooLarge) else SetupError)(f"{name}: {error}") from None
        blocks.append(Image(media_type=image.media_type, blob=blobs.keep(image.data, kept)))
    return blocks


def _read(source: ImageSource, limit: int) -> bytes:
    if isinstance(source, bytes):
        return source
    with Path(source).open("rb") as file:
        return file.read(limit)
