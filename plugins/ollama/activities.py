"""Ollama's own protocol. Its compatible ones cannot set the window, and cut a conversation in silence."""

from collections.abc import AsyncGenerator, Sequence
from dataclasses import replace
from itertools import count

from pydantic_core import from_json, to_json

from ...plugin import (
    Chunk,
    ContentBlock,
    Finish,
    Image,
    Item,
    Json,
    ModelRequest,
    Reasoning,
    ReasoningDelta,
    Text,
    TextDelta,
    ToolCallDelta,
    ToolResult,
    Usage,
    UsageReport,
    adapter,
    cut_short,
    post_stream,
    server_root,
)

_SAMPLING = (
    "temperature",
    "top_p",
    "top_k",
    "min_p",
    "seed",
    "frequency_penalty",
    "presence_penalty",
    "stop",
)
"""A route's `body` gives these at the top, as Chat Completions has them. Here they are options."""
_THOUGHT, _TEXT, _FIRST_CALL = range(3)


@adapter("ollama")
async def stream(request: ModelRequest) -> AsyncGenerator[Chunk]:
    route, calls = request.route, count(_FIRST_CALL)
    extra = {key: value for key, value in route.settings.body.items() if key not in (*_SAMPLING, "options")}
    route = replace(route, base_url=server_root(route.base_url), settings=route.settings.replace(body=extra))
    body = replace(request, route=route).body(_fields(request), "messages", _messages(request.items))
    async with post_stream(route, "/api/chat", body, lines=True) as events:
        async for event in events:
            message = event.get("message") or {}
            if thought := message.get("thinking"):
                yield ReasoningDelta(index=_THOUGHT, text=thought)
            if text := message.get("content"):
                yield TextDelta(index=_TEXT, text=text)
            for call in message.get("tool_calls") or ():
                function = call.get("function") or {}
                arguments = to_json(function.get("arguments") or {}).decode()
                yield ToolCallDelta(
                    index=next(calls), id=call.get("id"), name=function.get("name"), arguments_delta=arguments
                )
            if event.get("done"):
                read, written = event.get("prompt_eval_count") or 0, event.get("eval_count") or 0
                yield UsageReport(usage=Usage(input_tokens=read, output_tokens=written))
                yield Finish(reason="max-tokens" if event.get("done_reason") == "length" else "stop")
                return
    raise cut_short()


def _fields(request: ModelRequest) -> Json:
    config, settings = request.config, request.route.settings
    given = settings.body.get("options")
    options = {
        "num_ctx": settings.context_window,
        "num_predict": config.max_tokens,
        "temperature": config.temperature,
        "stop": config.stop,
        **{name: value for name, value in settings.body.items() if name in _SAMPLING},
        **(given if isinstance(given, dict) else {}),
    }
    return {
        "model": config.model,
        "truncate": False,
        "shift": False,
        "think": False if config.reasoning_effort in ("off", "none") else config.reasoning_effort,
        "options": {name: value for name, value in options.items() if value is not None},
        "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
    }


def _messages(items: Sequence[Item]) -> list[bytes]:
    """Many templates show a result under the name of its tool."""
    messages: list[bytes] = []
    names: tuple[tuple[str, str], ...] = ()
    for item in items:
        if item.message.role == "tool":
            messages.append(item.encoded(_results, names))
        else:
            names = tuple((call.id, call.name) for call in item.message.tool_calls) or names
            messages.append(item.encoded(_spoken))
    return messages


def _spoken(item: Item) -> bytes:
    message = item.message
    thinking = "".join(block.text for block in message.content if isinstance(block, Reasoning))
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": from_json(call.arguments)}}
        for call in message.tool_calls
    ]
    optional = {name: value for name, value in {"thinking": thinking, "tool_calls": calls}.items() if value}
    return to_json({"role": message.role, **_content(item, message.content), **optional})


def _results(item: Item, names: tuple[tuple[str, str], ...]) -> bytes:
    return b",".join(
        to_json(
            {"role": "tool", "tool_call_id": block.call_id, "tool_name": dict(names).get(block.call_id, "")}
            | _content(item, block.content)
        )
        for block in item.message.content
        if isinstance(block, ToolResult)
    )


def _content(item: Item, blocks: Sequence[ContentBlock]) -> Json:
    text = "\n".join(block.text for block in blocks if isinstance(block, Text))
    images = [item.base64(block) for block in blocks if isinstance(block, Image)]
    return {"content": text} | ({"images": images} if images else {})
