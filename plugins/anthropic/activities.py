"""Anthropic's Messages protocol, with thinking and prompt caching."""

import hashlib
from collections.abc import AsyncGenerator, Iterator
from contextlib import aclosing
from typing import Any
from urllib.parse import urlsplit

from pydantic_core import from_json, to_json

from ...plugin import (
    BlockStart,
    Chunk,
    ContentBlock,
    Finish,
    Image,
    Item,
    Json,
    ModelError,
    ModelRequest,
    Reasoning,
    ReasoningDelta,
    ReplayState,
    Text,
    TextDelta,
    ToolCall,
    ToolCallDelta,
    ToolResult,
    Usage,
    UsageReport,
    adapter,
    cut_short,
    model_error,
    post_stream,
)

VERSION = "2023-06-01"
FALLBACK_MAX_TOKENS = 8192
"""The protocol requires a cap."""
CACHED = {"type": "ephemeral"}
AFTER_REFUSAL = "after-refusal:"
"""Starts the replay data of a reply that came once a signature was refused. No earlier thinking is sent."""


@adapter("anthropic")
async def stream(request: ModelRequest) -> AsyncGenerator[Chunk]:
    for with_thinking in (True, False):
        try:
            async with aclosing(_exchange(request, with_thinking)) as chunks:
                async for chunk in chunks:
                    yield chunk
            return
        except ModelError as error:
            # A signature can be refused for a reason that the history does not show, such as a new account.
            if not (with_thinking and _blames_signature(error)):
                raise


def _blames_signature(error: ModelError) -> bool:
    """Some gateways pass the refusal on as a 429."""
    said = "signature" in str(error) or "bound to a different conversation" in str(error)
    return said and error.failure.status in (400, 429)


async def _exchange(request: ModelRequest, with_thinking: bool) -> AsyncGenerator[Chunk]:
    route, fields = request.route, _fields(request)
    history = _History(to_json([fields["system"], fields["tools"]]))
    items = request.items[1 if fields["system"] else 0 :]
    refusals = [place for place, item in enumerate(items) if _followed_refusal(item)]
    trusted_from = max(refusals, default=0) if with_thinking else len(items)
    for place, item in enumerate(items):
        history.add(item, place >= trusted_from)
    path = "/messages" if urlsplit(route.base_url).path.rstrip("/").endswith("/v1") else "/v1/messages"
    headers = {"anthropic-version": VERSION} | ({"x-api-key": route.key} if route.key else {})
    reader, body = _Reader(), request.body(fields, "messages", history.messages())
    async with post_stream(route, path, body, headers) as events:
        async for event in events:
            for chunk in reader.read(event):
                yield chunk
            if reader.stopped:
                break
    for chunk in reader.finish(request.owner, history.digest, after_refusal=not with_thinking):
        yield chunk


def _followed_refusal(item: Item) -> bool:
    state = item.message.replay_state
    return state is not None and str(state.data).startswith(AFTER_REFUSAL)


def _fields(request: ModelRequest) -> Json:
    config = request.config
    first = request.items[0].message if request.items else None
    prompt = first.text if first and first.role == "system" else None
    return {
        "model": config.model,
        "stream": True,
        "max_tokens": _cap(config.max_tokens or FALLBACK_MAX_TOKENS, config.reasoning_effort),
        "temperature": config.temperature,
        "stop_sequences": config.stop,
        **_thinking(config.reasoning_effort),
        "tools": [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in request.tools
        ]
        or None,
        "system": prompt and [{"type": "text", "text": prompt, "cache_control": CACHED}],
    }


def _cap(cap: int, effort: str | None) -> int:
    """A thinking budget counts toward the cap, which must be larger."""
    budget = int(effort) if effort and effort.isdecimal() else 0
    return cap if cap > budget else budget + min(cap, FALLBACK_MAX_TOKENS)


def _thinking(effort: str | None) -> Json:
    if effort is None:
        return {}
    if effort in ("off", "none"):
        return {"thinking": {"type": "disabled"}}
    if effort.isdecimal():
        return {"thinking": {"type": "enabled", "budget_tokens": int(effort)}}
    return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": effort}}


class _History:
    """The messages of a request, and a running digest of all that comes before the next.

    A signature holds only after the system prompt, tools and messages that it was made with. So each
    reply remembers that digest, and its thinking is left out once compaction or a new tool changes it.
    """

    def __init__(self, preamble: bytes) -> None:
        self._hash = hashlib.sha256(preamble)
        self._turns: list[tuple[str, list[bytes]]] = []

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]

    def add(self, item: Item, with_thinking: bool) -> None:
        state = item.message.replay_state
        made_after = str(state.data).removeprefix(AFTER_REFUSAL) if state else None
        blocks, digest = item.encoded(_encode, with_thinking and made_after == self.digest)
        if not blocks:
            return
        role = "user" if item.message.role == "tool" else item.message.role
        if not self._turns or self._turns[-1][0] != role:
            self._turns.append((role, []))
        self._turns[-1][1].extend(blocks)
        self._hash.update(digest)

    def messages(self) -> list[bytes]:
        """The end is marked for the cache. So is the last request's end, which a long reply would hide."""
        marked = [place for place, (role, _) in enumerate(self._turns) if role == "user"][-2:]
        return [
            b'{"role":"%b","content":[%b]}'
            % (role.encode(), b",".join([*blocks[:-1], _mark(blocks[-1])] if place in marked else blocks))
            for place, (role, blocks) in enumerate(self._turns)
        ]


def _mark(block: bytes) -> bytes:
    return b'%b,"cache_control":%b}' % (block[:-1], to_json(CACHED))


def _encode(item: Item, with_thinking: bool) -> tuple[list[bytes], bytes]:
    content, state = item.message.content, item.message.replay_state
    seals = dict(enumerate(state.blocks or ())) if with_thinking and state else {}
    wire = (_block(item, block, seals.get(place)) for place, block in enumerate(content))
    blocks = [to_json(block) for block in wire if block]
    return blocks, hashlib.sha256(b"".join(blocks)).digest()


def _block(item: Item, block: ContentBlock, seal: Any = None) -> Json | None:
    match block:
        case Text():
            return {"type": "text", "text": block.text} if block.text.strip() else None
        case Reasoning() if seal and "data" in seal:
            return {"type": "redacted_thinking", **seal}
        case Reasoning():
            return {"type": "thinking", "thinking": block.text, **seal} if seal else None
        case Image():
            source = {"type": "base64", "media_type": block.media_type, "data": item.base64(block)}
            return {"type": "image", "source": source}
        case ToolCall():
            arguments = from_json(block.arguments)
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        case ToolResult():
            parts = [wire for part in block.content if (wire := _block(item, part))]
            result = {"type": "tool_result", "tool_use_id": block.call_id, "content": parts or "(no text)"}
            return result | ({"is_error": True} if block.is_error else {})


class _Reader:
    def __init__(self) -> None:
        self.stopped = False
        self._reason: str | None = None
        self._usage: Json = {}
        self._seals: dict[int, Json | None] = {}
        """For each block in order, what proves its thinking to the provider."""
        self._inputs: dict[int, Json] = {}
        """The starting input of each call, until a delta replaces it."""
        self._calls: set[int] = set()

    def read(self, event: Json) -> Iterator[Chunk]:
        match event.get("type"):
            case "message_start":
                yield from self._count(event["message"].get("usage"))
            case "content_block_start":
                yield from self._start(event["index"], event["content_block"])
            case "content_block_delta":
                yield from self._delta(event["index"], event["delta"])
            case "message_delta":
                self._reason = event["delta"].get("stop_reason") or self._reason
                yield from self._count(event.get("usage"))
            case "message_stop":
                self.stopped = True

    def finish(self, owner: str, prefix: str, *, after_refusal: bool) -> Iterator[Chunk]:
        if not (self.stopped or self._reason):
            raise cut_short()
        if self._reason == "refusal":
            raise model_error("CONTENT_FILTER", "The model refused to go on with this reply.")
        if self._reason == "model_context_window_exceeded":
            raise model_error("CONTEXT_WINDOW_EXCEEDED", "The reply reached the end of the context window.")
        cut = self._reason == "max_tokens"
        for index, arguments in self._inputs.items():
            yield ToolCallDelta(index=index, arguments_delta=to_json(arguments).decode())
        seals = tuple(self._seals.values())
        data = AFTER_REFUSAL + prefix if after_refusal else prefix
        state = ReplayState(adapter=owner, blocks=seals, data=data) if any(seals) or after_refusal else None
        chosen = self._reason == "end_turn" or None
        yield Finish(reason="max-tokens" if cut else "stop", replay_state=state, may_be_empty=chosen)

    def _start(self, index: int, block: Json) -> Iterator[Chunk]:
        match block["type"]:
            case "text":
                yield from self._delta(index, {"type": "text_delta", "text": block.get("text")})
            case "thinking":
                self._seals[index] = {"signature": block["signature"]} if block.get("signature") else None
                yield ReasoningDelta(index=index, text=block.get("thinking") or "")
            case "redacted_thinking":
                self._seals[index] = {"data": block["data"]}
                yield BlockStart(index=index, block_type="reasoning")
            case "tool_use":
                self._seals[index], self._inputs[index] = None, block.get("input") or {}
                self._calls.add(index)
                yield ToolCallDelta(index=index, id=block.get("id"), name=block.get("name"))

    def _delta(self, index: int, delta: Json) -> Iterator[Chunk]:
        match delta:
            case {"type": "text_delta", "text": text} if text:
                self._seals.setdefault(index)
                yield TextDelta(index=index, text=text)
            case {"type": "thinking_delta", "thinking": text}:
                self._seals.setdefault(index)
                yield ReasoningDelta(index=index, text=text)
            case {"type": "signature_delta", "signature": signature}:
                earlier = (self._seals.get(index) or {}).get("signature", "")
                self._seals[index] = {"signature": earlier + signature}
            case {"type": "input_json_delta", "partial_json": text} if text and index in self._calls:
                self._inputs.pop(index, None)
                yield ToolCallDelta(index=index, arguments_delta=text)

    def _count(self, usage: Json | None) -> Iterator[Chunk]:
        """Counts are cumulative, and a later report may leave some out."""
        if not usage:
            return
        self._usage |= {name: count for name, count in usage.items() if count is not None}
        yield UsageReport(
            usage=Usage(
                input_tokens=self._usage.get("input_tokens", 0),
                output_tokens=self._usage.get("output_tokens", 0),
                cache_read_tokens=self._usage.get("cache_read_input_tokens"),
                cache_write_tokens=self._usage.get("cache_creation_input_tokens"),
            )
        )
