"""A request as adapters see it: a header, and the surface's messages made fit to send."""

import base64
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from ...core import blobs
from ...core.messages import Block, Image, Message, Text, ToolCall, ToolResult
from ...core.requests import CallConfig, Header, ToolSchema
from ...store.base import Store
from ..views import Shown
from .routes import Route

T = TypeVar("T")

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
NO_IMAGE = Text(text="[An image is left out here, because this model does not accept images.]")


@dataclass(frozen=True)
class Item:
    """One message of a request.

    Its role is never `developer`, its content is whole, its calls have unique ids and JSON objects for
    arguments, and it has replay state only if this very model wrote it.
    """

    message: Message
    images: Mapping[str, bytes] = field(default_factory=dict, repr=False)
    _encodings: dict[object, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def encoded(self, encode: "Callable[..., T]", *options: object) -> T:
        """`encode(item, *options)`, computed once for as long as the worker remembers the session."""
        key = (encode, options)
        if key not in self._encodings:
            self._encodings[key] = encode(self, *options)
        return self._encodings[key]

    def base64(self, image: Image) -> str:
        return base64.b64encode(self.images[image.blob.digest]).decode()

    def data_url(self, image: Image) -> str:
        return f"data:{image.media_type};base64,{self.base64(image)}"


@dataclass(frozen=True)
class ModelRequest:
    session: str
    config: CallConfig
    route: Route
    tools: tuple[ToolSchema, ...]
    items: tuple[Item, ...]
    aside: bool = False
    """It is outside the conversation, as a summary is."""

    @property
    def owner(self) -> str:
        """The `adapter` of any replay state in the reply."""
        return _owner(self.route, self.config)

    def body(self, fields: Mapping[str, Any], name: str, entries: Sequence[bytes]) -> bytes:
        """A JSON object of the fields that are not None, and under `name` a list of encoded entries."""
        merged = {**fields, **self.route.settings.body}
        head = to_json({key: value for key, value in merged.items() if value is not None})
        return b'%b,"%b":[%b]}' % (head[:-1], name.encode(), b",".join(entries))


async def derive(
    store: Store,
    session: str,
    route: Route,
    header: Header,
    surface: Sequence[Shown],
    instruction: Message | None = None,
) -> ModelRequest:
    config, settings = header.config, route.settings
    owner = _owner(route, config)
    items: list[Item] = []
    for shown, ids in _with_call_ids(surface, config.model):
        as_system = shown is surface[0] or settings.system_prompt_update == "append"
        key = (owner, settings.accepts_images, as_system, ids)
        cached_key, item = shown.encoded.get("item", (None, None))
        if item is None or cached_key != key:
            item = await _prepare(store, shown.message, owner, settings.accepts_images, as_system, dict(ids))
            # The cache is bounded in tokens, and an image is few tokens but many bytes.
            if not item.images:
                shown.encoded["item"] = (key, item)
        if item.message.content:
            items.append(item)
    if instruction:
        items.append(await _prepare(store, instruction, owner, settings.accepts_images, False, {}))
    return ModelRequest(session, config, route, header.tools or (), tuple(items), instruction is not None)


def _owner(route: Route, config: CallConfig) -> str:
    return f"{route.settings.protocol}:{config.provider}/{config.model}"


Renames = tuple[tuple[str, str], ...]


def _with_call_ids(surface: Sequence[Shown], model: str) -> Iterator[tuple[Shown, Renames]]:
    """Providers repeat call ids and make ids that others refuse. Such a call is renamed, with its result."""
    seen: set[str] = set()
    renames: Renames = ()
    for shown in surface:
        message = shown.message
        if message.role == "assistant":
            renames = ()
            for index, block in enumerate(message.content):
                if block.type != "tool-call":
                    continue
                if block.id in seen or not (message.source.name == model or PORTABLE_ID.fullmatch(block.id)):
                    renames += ((block.id, f"call_at_{shown.event.seq}_{index}"),)
                seen.add(block.id)
        yield shown, renames


async def _prepare(
    store: Store, message: Message, owner: str, sees: bool | None, as_system: bool, ids: Mapping[str, str]
) -> Item:
    if message.replay_state and message.replay_state.adapter != owner:
        message = message.replace(replay_state=None)
    message = message.replace(content=tuple(map(_blind, message.content))) if sees is False else message
    stored = {digest: await store.get_blob(digest) for digest in blobs.cited_by(message)}
    message = blobs.restore(message, stored)
    if message.role in ("system", "developer") and not message.text.strip():
        return Item(message.replace(content=()))
    if message.role == "developer" or (message.role == "system" and not as_system):
        notice = Text(text=f"<system-reminder>\n{message.text}\n</system-reminder>")
        return Item(message.replace(role="user", content=(notice,)))
    message = message.replace(content=tuple(_portable(block, ids) for block in message.content))
    return Item(message, {digest: stored[digest] for digest in blobs.cited_by(message)})


def _blind(block: Block) -> Block:
    if isinstance(block, ToolResult):
        return block.replace(content=tuple(map(_blind, block.content)))
    return NO_IMAGE if isinstance(block, Image) else block


def _portable(block: Block, ids: Mapping[str, str]) -> Block:
    match block:
        case ToolCall():
            return ToolCall(
                id=ids.get(block.id, block.id),
                name=re.sub(r"[^A-Za-z0-9_-]", "_", block.name[:128]) or "unnamed",
                arguments=block.arguments if _is_object(block.arguments) else "{}",
            )
        case ToolResult():
            return block.replace(call_id=ids.get(block.call_id, block.call_id))
        case _:
            return block


def _is_object(text: str) -> bool:
    try:
        return isinstance(from_json(text, allow_inf_nan=False), dict)
    except ValueError:
        return False
