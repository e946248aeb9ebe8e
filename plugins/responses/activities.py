"""OpenAI's Responses protocol. The provider stores nothing, so reasoning travels back encrypted."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from ...plugin import (
    BlockStart,
    Chunk,
    ContentBlock,
    Finish,
    Image,
    Item,
    Json,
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
    digest_of,
    error_in_reply,
    model_error,
    post_stream,
    text_of,
)

WITHOUT_REASONING = ("gpt-3", "gpt-4")
"""These models refuse a request for encrypted reasoning."""


@adapter("responses")
async def stream(request: ModelRequest) -> AsyncGenerator[Chunk]:
    entries = [encoded for item in request.items if (encoded := item.encoded(_encode))]
    reader, body = _Reader(request), request.body(_fields(request), "input", entries)
    async with post_stream(request.route, "/responses", body) as events:
        async for event in events:
            for chunk in reader.read(event):
                yield chunk
            if reader.ended:
                return
    raise cut_short()


def _fields(request: ModelRequest) -> Json:
    config, effort = request.config, request.config.reasoning_effort
    return {
        "model": config.model,
        "stream": True,
        "store": False,
        "include": None if config.model.startswith(WITHOUT_REASONING) else ["reasoning.encrypted_content"],
        "prompt_cache_key": digest_of(request.session.encode()),
        "max_output_tokens": config.max_tokens,
        "temperature": config.temperature,
        "reasoning": {"effort": "none" if effort == "off" else effort} if effort else None,
        # Strict mode, which is the default here, refuses a schema with optional parameters.
        "tools": [{"type": "function", **tool.to_data(), "strict": False} for tool in request.tools] or None,
    }


def _encode(item: Item) -> bytes:
    message = item.message
    if message.role == "assistant":
        entries = _output(item)
    elif message.role == "tool":
        entries = [_result(item, block) for block in message.content if isinstance(block, ToolResult)]
    else:
        entries = [{"type": "message", "role": message.role, "content": _parts(item, message.content)}]
    return b",".join(map(to_json, entries))


def _parts(item: Item, blocks: Sequence[ContentBlock]) -> list[Json]:
    return [
        {"type": "input_image", "image_url": item.data_url(block)}
        if isinstance(block, Image)
        else {"type": "input_text", "text": text_of([block])}
        for block in blocks
    ]


def _result(item: Item, result: ToolResult) -> Json:
    text = "\n".join(block.text for block in result.content if isinstance(block, Text))
    output = _parts(item, result.content) if item.images else text or "(no text)"
    return {"type": "function_call_output", "call_id": result.call_id, "output": output}


def _output(item: Item) -> list[Json]:
    """An earlier reply. Its entries go without their ids, which would refer to what was never stored."""
    state = item.message.replay_state
    extras: dict[int, Any] = dict(enumerate(state.blocks or ())) if state else {}
    entries: list[Json] = []
    for place, block in enumerate(item.message.content):
        extra = extras.get(place) or {}
        match block:
            case Reasoning() if extra:
                entries.append({"type": "reasoning", **extra})
            case Text(text=text) if text:
                content = [{"type": "output_text", "text": text, "annotations": []}]
                entries.append({"type": "message", "role": "assistant", "content": content, **extra})
            case ToolCall(id=id, name=name, arguments=arguments):
                entries.append({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
    # Reasoning is refused without the output that it led to.
    while entries and entries[-1]["type"] == "reasoning":
        entries.pop()
    return entries


@dataclass
class _Entry:
    """One item of the output, which is one block of the reply."""

    index: int
    streamed: bool = False
    extra: Json | None = None


class _Reader:
    def __init__(self, request: ModelRequest) -> None:
        self.ended = False
        self._request = request
        self._entries: list[_Entry] = []
        self._by_name: dict[object, _Entry] = {}

    def read(self, event: Json) -> Iterator[Chunk]:
        match event.get("type", "").removeprefix("response."):
            case "output_item.added":
                yield from self._open(event)
            case "output_item.done":
                yield from self._open(event)
                yield from self._close(self._entry(event), event["item"])
            case "output_text.delta" | "refusal.delta":
                yield TextDelta(index=self._streaming(event), text=event["delta"])
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                yield ReasoningDelta(index=self._streaming(event), text=event["delta"])
            case "reasoning_summary_part.added" if event.get("summary_index"):
                yield ReasoningDelta(index=self._streaming(event), text="\n\n")
            case "function_call_arguments.delta":
                yield ToolCallDelta(index=self._streaming(event), arguments_delta=event["delta"])
            case "completed" | "incomplete" | "failed":
                self.ended = True
                yield from self._finish(event["response"])

    def _names(self, event: Json) -> list[object]:
        """Servers differ in which of these they give."""
        item = event.get("item") or {}
        names = (event.get("item_id"), item.get("id"), item.get("call_id"))
        return [event["output_index"]] if "output_index" in event else [name for name in names if name]

    def _known(self, event: Json) -> _Entry | None:
        return next((self._by_name[name] for name in self._names(event) if name in self._by_name), None)

    def _entry(self, event: Json) -> _Entry:
        if (entry := self._known(event)) is None:
            self._entries.append(entry := _Entry(len(self._entries)))
            self._by_name.update(dict.fromkeys(self._names(event), entry))
        return entry

    def _streaming(self, event: Json) -> int:
        entry = self._entry(event)
        entry.streamed = True
        return entry.index

    def _open(self, event: Json) -> Iterator[Chunk]:
        if self._known(event):
            return
        index, item = self._entry(event).index, event["item"]
        if item["type"] == "function_call":
            yield ToolCallDelta(index=index, id=item.get("call_id"), name=item.get("name"))
        else:
            yield BlockStart(index=index, block_type="reasoning" if item["type"] == "reasoning" else "text")

    def _close(self, entry: _Entry, item: Json) -> Iterator[Chunk]:
        parts = item.get("summary") or item.get("content") or ()
        text = "".join(part.get("text") or part.get("refusal") or "" for part in parts)
        match item["type"]:
            case "reasoning":
                kept = {name: item[name] for name in ("encrypted_content", "content") if item.get(name)}
                entry.extra = {"summary": item.get("summary") or [], **kept} if kept else None
                whole: Chunk = ReasoningDelta(index=entry.index, text=text)
            case "function_call":
                whole = ToolCallDelta(index=entry.index, arguments_delta=item.get("arguments") or "")
            case _:
                entry.extra = {"phase": item["phase"]} if item.get("phase") else None
                whole = TextDelta(index=entry.index, text=text)
        if not entry.streamed:
            yield whole

    def _finish(self, response: Json) -> Iterator[Chunk]:
        usage = _usage(response["usage"]) if response.get("usage") else None
        if usage:
            yield UsageReport(usage=usage)
        if response.get("error") or response.get("status") == "failed":
            raise error_in_reply(self._request.route, response.get("error"))
        why = (response.get("incomplete_details") or {}).get("reason")
        if why == "content_filter":
            raise model_error("CONTENT_FILTER", "The provider's content filter stopped the reply.")
        # llama.cpp reports a reply that the cap cut off as complete.
        at_cap = usage is not None and usage.output_tokens == self._request.config.max_tokens
        cut = at_cap or why is not None or response.get("status") == "incomplete"
        extras = tuple(entry.extra for entry in self._entries)
        state = ReplayState(adapter=self._request.owner, blocks=extras) if any(extras) else None
        yield Finish(reason="max-tokens" if cut else "stop", replay_state=state)


def _usage(usage: Json) -> Usage:
    details = usage.get("input_tokens_details") or {}
    read, written = details.get("cached_tokens"), details.get("cache_write_tokens")
    return Usage(
        input_tokens=max((usage.get("input_tokens") or 0) - (read or 0) - (written or 0), 0),
        output_tokens=usage.get("output_tokens") or 0,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=(usage.get("output_tokens_details") or {}).get("reasoning_tokens"),
    )
