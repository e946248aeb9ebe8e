"""A request as adapters see it: a header, and the surface's messages made fit to send."""

import base64
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self, TypeVar

from pydantic_core import from_json, to_json

from ...core import blobs
from ...core.messages import Block, Image, Message, Text, ToolCall, ToolResult
from ...core.requests import CallConfig, Header, ToolSchema
from ...store.base import Store
from ..views import Shown
from .offer import Offer
from .routes import Route

T = TypeVar("T")

PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
NO_IMAGE = Text(text="[An image is left out here, because this model does not accept images.]")
MAX_IMAGE_BYTES = 64 * 2**20
"""A worker keeps this much of the images that it has sent, and their encodings."""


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
        try:
            return self._encodings[encode, options]
        except KeyError:
            return self._encodings.setdefault((encode, options), encode(self, *options))

    def without_images(self) -> "Item":
        if not self.images:
            return self
        return Item(self.message.replace(content=tuple(map(_blind, self.message.content))))

    def base64(self, image: Image) -> str:
        return base64.b64encode(self.images[image.blob.digest]).decode()

    def data_url(self, image: Image) -> str:
        return f"data:{image.media_type};base64,{self.base64(image)}"


@dataclass(frozen=True)
class ModelRequest:
    """What an adapter sends: the route, the config, the tools and the conversation."""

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
        # One join, since the entries may be megabytes and every copy of them counts.
        parts = [*entries] or [b""]
        parts[0] = b'%b,"%b":[%b' % (head[:-1], name.encode(), parts[0])
        parts[-1] += b"]}"
        return b",".join(parts)


Renames = tuple[tuple[str, str], ...]


@dataclass(eq=False)
class _Illustrated:
    """Stands for an item with images. A view's cache is bounded in tokens, of which an image has few."""

    prepare: Callable[[], Awaitable[Item]]

    async def item(self) -> Item:
        if item := _illustrated.pop(self, None):
            return _illustrated.setdefault(self, item)
        item = _illustrated[self] = await self.prepare()
        held = sum(map(_image_bytes, _illustrated.values()))
        while held > MAX_IMAGE_BYTES:
            held -= _image_bytes(_illustrated.pop(next(iter(_illustrated))))
        return item


_illustrated: dict[_Illustrated, Item] = {}
"""The most recently sent, of all sessions."""


@dataclass
class _Derived:
    """The items for the start of a surface. The next request has only to add to them."""

    key: object
    shown: list[Shown] = field(default_factory=list)
    items: "list[Item | _Illustrated]" = field(default_factory=list)
    call_ids: set[str] = field(default_factory=set)
    renames: Renames = ()
    """Those of the last reply, which its results need too."""

    def copy(self) -> Self:
        return replace(self, shown=[*self.shown], items=[*self.items], call_ids={*self.call_ids})

    def rename_calls(self, reply: Shown, model: str) -> None:
        """Providers repeat call ids and make ids that others refuse. Such a call gets another."""
        message, self.renames = reply.message, ()
        for index, block in enumerate(message.content):
            if block.type == "tool-call":
                usable = message.source.name == model or PORTABLE_ID.fullmatch(block.id)
                if block.id in self.call_ids or not usable:
                    self.renames += ((block.id, f"call_at_{reply.event.seq}_{index}"),)
                self.call_ids.add(block.id)


async def derive(
    store: Store,
    session: str,
    route: Route,
    header: Header,
    surface: Sequence[Shown],
    instruction: Message | None = None,
    *,
    cache: dict[str, Any],
    late: tuple[str, ...] = (),
) -> ModelRequest:
    """`cache` is the view's."""
    config, settings = header.config, route.settings
    owner, sees = _owner(route, config), settings.accepts_images
    always_system = settings.system_prompt_update == "append"
    offer = offer_of(header, late, cache)
    done, last = _Derived((owner, sees, always_system, offer.renaming, late)), cache.get("derived")
    if last and last.key == done.key and last.shown == surface[: len(last.shown)]:
        done = last.copy()
    for shown in surface[len(done.shown) :]:
        if shown.message.role == "assistant":
            done.rename_calls(shown, config.model)
        as_system = always_system or shown is surface[0]
        key = (owner, sees, as_system, done.renames, offer.renaming, late)
        cached_key, item = shown.encoded.get("item", (None, None))
        if item is None or cached_key != key:
            prepare = partial(
                _prepare, store, shown.message, offer, owner, sees, as_system, dict(done.renames)
            )
            item = (
                _Illustrated(prepare) if sees is not False and _has_images(shown.message) else await prepare()
            )
            shown.encoded["item"] = (key, item)
        done.shown.append(shown)
        done.items += [item] if isinstance(item, _Illustrated) or item.message.content else []
    cache["derived"] = done
    items = [each if isinstance(each, Item) else await each.item() for each in done.items]
    asked = [await _prepare(store, instruction, offer, owner, sees, False, {})] if instruction else []
    return ModelRequest(session, config, route, offer.tools, (*items, *asked), bool(instruction))


def offer_of(header: Header, late: tuple[str, ...], cache: dict[str, Any]) -> Offer:
    tools = header.tools or ()
    if "offer" not in cache or (cache["offer"].own, cache["offer"].late) != (tools, late):
        cache["offer"] = Offer(tools, late)
    return cache["offer"]


def _owner(route: Route, config: CallConfig) -> str:
    return f"{route.settings.protocol}:{config.provider}/{config.model}"


async def _prepare(
    store: Store,
    message: Message,
    offer: Offer,
    owner: str,
    sees: bool | None,
    as_system: bool,
    ids: Mapping[str, str],
) -> Item:
    if message.replay_state and message.replay_state.adapter != owner:
        message = message.replace(replay_state=None)
    message = message.replace(content=tuple(map(_blind, message.content))) if sees is False else message
    stored = {digest: await store.get_blob(digest) for digest in blobs.cited_by(message)}
    message = offer.as_sent(blobs.restore(message, stored))
    if message.role in ("system", "developer") and not message.text.strip():
        return Item(message.replace(content=()))
    if message.role == "developer" or (message.role == "system" and not as_system):
        notice = Text(text=f"<system-reminder>\n{message.text}\n</system-reminder>")
        return Item(message.replace(role="user", content=(notice,)))
    message = message.replace(content=tuple(_portable(block, ids) for block in message.content))
    return Item(message, {digest: stored[digest] for digest in blobs.cited_by(message)})


def _image_bytes(item: Item) -> int:
    return sum(map(len, item.images.values()))


def _has_images(message: Message) -> bool:
    blocks = (each for block in message.content for each in getattr(block, "content", (block,)))
    return any(isinstance(block, Image) for block in blocks)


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
