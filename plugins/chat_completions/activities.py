"""The Chat Completions protocol: DeepSeek, OpenRouter, Ollama, llama.cpp and most other servers."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from ...plugin import (
    STREAM_DONE,
    Chunk,
    ContentBlock,
    Finish,
    FinishReason,
    Image,
    Item,
    Json,
    ModelRequest,
    Reasoning,
    ReasoningDelta,
    ReplayState,
    Text,
    TextDelta,
    ToolCallDelta,
    ToolResult,
    Usage,
    UsageReport,
    adapter,
    cut_short,
    model_error,
    post_stream,
    text_of,
)

UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini takes in place of its signature, on a call that another model made."""


@adapter("chat-completions")
async def stream_chat_completions(request: ModelRequest) -> AsyncGenerator[Chunk]:
    reader = _Reader(request)
    body = request.body(_fields(request), "messages", _messages(request))
    async with post_stream(request.route, "/chat/completions", body) as events:
        async for event in events:
            if event is STREAM_DONE:
                reader.reason = reader.reason or "stop"
                break
            for chunk in reader.read(event):
                yield chunk
    yield reader.finish()


def _fields(request: ModelRequest) -> Json:
    config, dialect = request.config, request.route.settings.dialect
    # Unlike other models, Claude caches nothing unless it is asked to. The automatic router may pick it.
    marked = dialect == "openrouter" and ("anthropic/" in config.model or "openrouter/auto" in config.model)
    return {
        "model": config.model,
        "stream": True,
        "stream_options": {"include_usage": True},
        "max_completion_tokens" if dialect == "openai" else "max_tokens": config.max_tokens,
        "temperature": config.temperature,
        "stop": config.stop,
        "cache_control": {"type": "ephemeral"} if marked else None,
        **_effort(config.reasoning_effort, dialect),
        "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
    }


def _effort(effort: str | None, dialect: str | None) -> Json:
    level = "none" if effort == "off" else effort
    match level, dialect:
        case None, _:
            return {}
        case "none", "deepseek":
            return {"thinking": {"type": "disabled"}}
        case _, "deepseek":
            return {"thinking": {"type": "enabled"}, "reasoning_effort": level}
        case _, "openrouter":
            return {"reasoning": {"effort": level}}
        case _:
            return {"reasoning_effort": level}


def _messages(request: ModelRequest) -> list[bytes]:
    model, dialect = request.config.model, request.route.settings.dialect
    messages: list[bytes] = []
    # A result can hold only text, and nothing may come between the results of one reply.
    images: list[bytes] = []
    for item in request.items:
        if (role := item.message.role) == "tool":
            messages.append(item.encoded(_results))
            if item.images:
                images.append(_result_images(item))
            continue
        said = item.encoded(_assistant, model, dialect) if role == "assistant" else item.encoded(_spoken)
        messages += [*images, said]
        images = []
    return messages + images


def _spoken(item: Item) -> bytes:
    message = item.message
    content = _parts(item, message.content) if item.images else _paragraphs(message.content)
    return to_json({"role": message.role, "content": content})


def _paragraphs(blocks: Sequence[ContentBlock]) -> str:
    return "\n".join(block.text for block in blocks if isinstance(block, Text))


def _parts(item: Item, blocks: Sequence[ContentBlock]) -> list[Json]:
    return [
        {"type": "image_url", "image_url": {"url": item.data_url(block)}}
        if isinstance(block, Image)
        else {"type": "text", "text": text_of([block])}
        for block in blocks
    ]


def _results(item: Item) -> bytes:
    results = (block for block in item.message.content if isinstance(block, ToolResult))
    texts = ((result.call_id, _paragraphs(result.content) or "(no text)") for result in results)
    return b",".join(to_json({"role": "tool", "tool_call_id": id, "content": text}) for id, text in texts)


def _result_images(item: Item) -> bytes:
    blocks: list[ContentBlock] = []
    for result in item.message.content:
        if isinstance(result, ToolResult):
            blocks.append(Text(text=f"The images in the result of {result.call_id}:"))
            blocks += [block for block in result.content if isinstance(block, Image)]
    return to_json({"role": "user", "content": _parts(item, blocks)})


def _assistant(item: Item, model: str, dialect: str | None) -> bytes:
    message = item.message
    state: Any = (message.replay_state and message.replay_state.data) or {}
    wire: Json = {"role": "assistant", "content": message.text}
    reasoning = "".join(block.text for block in message.content if isinstance(block, Reasoning))
    # DeepSeek refuses a history without this field, and other servers refuse one with a field not their own.
    if details := state.get("reasoning_details"):
        wire["reasoning_details"] = details
    elif "reasoning_field" in state or dialect == "deepseek" or (reasoning and message.source.name == model):
        wire[state.get("reasoning_field", "reasoning_content")] = reasoning
    extras = state.get("extra_content", {})
    if not extras and "gemini" in model.lower() and dialect != "openrouter":
        extras = {str(place): UNSIGNED for place in range(len(message.tool_calls))}
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        | ({"extra_content": extras[str(place)]} if str(place) in extras else {})
        for place, call in enumerate(message.tool_calls)
    ]
    return to_json(wire | ({"tool_calls": calls} if calls else {}))


@dataclass
class _Call:
    block: int
    place: int
    id: str | None = None
    name: str | None = None


class _Reader:
    """Turns events into chunks, and gathers what must be sent back."""

    def __init__(self, request: ModelRequest) -> None:
        self.reason: str | None = None
        self._request = request
        self._blocks: dict[object, int] = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int | None, _Call] = {}
        self._output_tokens = 0
        self._ended_turn = False
        """A router passed on Claude's own reason for stopping."""
        self._state: Json = {}

    def read(self, event: Json) -> Iterator[Chunk]:
        for choice in (event.get("choices") or ())[:1]:
            yield from self._delta(choice.get("delta") or {})
            self.reason = choice.get("finish_reason") or self.reason
            self._ended_turn |= choice.get("native_finish_reason") == "end_turn"
        if event.get("usage"):
            usage = _usage(event["usage"])
            if self._request.route.settings.dialect == "openrouter":
                usage = usage.replace(cost=_charge(event["usage"]))
            self._output_tokens = usage.output_tokens
            yield UsageReport(usage=usage)

    def finish(self) -> Finish:
        reason: FinishReason = "stop"
        match self.reason:
            case None:
                raise cut_short()
            case "content_filter":
                raise model_error("CONTENT_FILTER", "The provider's content filter stopped the reply.")
            case "error" | "aborted" | "abort" | "insufficient_system_resource":
                raise model_error("SERVER", f"The provider ended the reply early: {self.reason}.")
            case "length" | "max_tokens" | "model_length":
                reason = "max-tokens"
            # vLLM reports a call that the cap cut off as complete.
            case _ if self._calls and self._output_tokens == self._request.config.max_tokens:
                reason = "max-tokens"
        state = ReplayState(adapter=self._request.owner, data=self._state) if self._state else None
        return Finish(reason=reason, replay_state=state, may_be_empty=self._ended_turn or None)

    def _block(self, key: object) -> int:
        return self._blocks.setdefault(key, len(self._blocks))

    def _delta(self, delta: Json) -> Iterator[Chunk]:
        fields = [name for name in ("reasoning_content", "reasoning") if isinstance(delta.get(name), str)]
        if fields:
            self._state.setdefault("reasoning_field", fields[0])
        if thought := next((delta[name] for name in fields if delta[name]), None):
            yield ReasoningDelta(index=self._block("reasoning"), text=thought)
        for detail in delta.get("reasoning_details") or ():
            _add_detail(self._state.setdefault("reasoning_details", []), detail)
        text = delta.get("content") or delta.get("refusal")
        if isinstance(text, list):
            text = "".join(part.get("text", "") for part in text)
        if text:
            yield TextDelta(index=self._block("text"), text=text)
        for fragment in delta.get("tool_calls") or ():
            yield self._fragment(fragment)

    def _fragment(self, fragment: Json) -> ToolCallDelta:
        index, function = fragment.get("index"), fragment.get("function") or {}
        name, arguments = function.get("name") or None, function.get("arguments")
        id = str(fragment["id"]) if fragment.get("id") else None
        call = self._by_index.get(index) or (self._calls[-1] if index is None and self._calls else None)
        # Some servers give every call the same index or none, so a second id or name starts a new call.
        another = call and name and call.name and (id != call.id if id else index is None)
        if call is None or another:
            call = self._by_index[index] = _Call(self._block(len(self._calls)), len(self._calls))
            self._calls.append(call)
        if extra := fragment.get("extra_content"):
            self._state.setdefault("extra_content", {})[str(call.place)] = extra
        chunk = ToolCallDelta(
            index=call.block,
            id=None if call.id else id,
            name=None if call.name else name,
            arguments_delta=to_json(arguments).decode() if isinstance(arguments, dict) else arguments or "",
        )
        call.id, call.name = call.id or id, call.name or name
        return chunk


def _add_detail(details: list[Json], detail: Json) -> None:
    """OpenRouter streams a signed block of reasoning in pieces, and wants it back whole."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail.get("type", ""))
    last = details[-1] if details else {}
    if field and all(last.get(key) == detail.get(key) for key in ("type", "index")):
        text = (last.get(field) or "") + (detail.get(field) or "")
        last.update({key: value for key, value in detail.items() if value}, **{field: text})
    else:
        details.append(detail)


def _usage(usage: Json) -> Usage:
    prompt = usage.get("prompt_tokens_details") or {}
    completion = usage.get("completion_tokens_details") or {}
    read = usage.get("prompt_cache_hit_tokens", prompt.get("cached_tokens"))
    written = prompt.get("cache_write_tokens")
    given, shown = usage.get("prompt_tokens") or 0, usage.get("completion_tokens") or 0
    # Gemini counts thinking only in the total.
    unlisted = max((usage.get("total_tokens") or 0) - given - shown, 0) if given else 0
    return Usage(
        input_tokens=max(given - (read or 0) - (written or 0), 0),
        output_tokens=shown + unlisted,
        cache_read_tokens=read,
        cache_write_tokens=written,
        reasoning_tokens=completion.get("reasoning_tokens", unlisted or None),
    )


def _charge(usage: Json) -> float | None:
    """With the user's own key for the provider behind OpenRouter, `cost` is only OpenRouter's fee."""
    if not isinstance(cost := usage.get("cost"), int | float):
        return None
    upstream = (usage.get("cost_details") or {}).get("upstream_inference_cost") if usage.get("is_byok") else 0
    return cost + (upstream or 0)
