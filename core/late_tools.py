"""Tools that join a conversation without changing the start of its requests.

Providers cache a request's start, and the list of tools comes first. So a tool that is added later is
described in a message, and called through one that was there all along. Only the provider sees that
form: the log, hooks and front ends have the call under the tool's own name.
"""

from collections.abc import Sequence

from pydantic_core import to_json

from .events import RequestHeader
from .messages import Message, Text, ToolCall
from .requests import Header, ToolSchema
from .tools import parse_arguments

LOAD_TOOLS = "load_tools"
"""A session that has this tool expects more."""
RELAY = ToolSchema(
    name="use_tool",
    description="Call a tool that was added after the start.",
    parameters={
        "type": "object",
        "properties": {"name": {"type": "string"}, "arguments": {"type": "object"}},
        "required": ["name", "arguments"],
    },
)


def has_relay(tools: Sequence[ToolSchema]) -> bool:
    names = {tool.name for tool in tools}
    return LOAD_TOOLS in names and RELAY.name not in names


def late_after(before: Header | None, late: tuple[str, ...], now: RequestHeader) -> tuple[str, ...]:
    """Once the cache is lost for another reason, as after a summary, all the tools are listed."""
    old, new = (before and before.tools) or (), now.header.tools or ()
    same_start = before and before.config == now.header.config and not now.starts_series
    if not (same_start and has_relay(old) and has_relay(new) and all(tool in new for tool in old)):
        return ()
    return (*late, *(tool.name for tool in new if tool not in old))


def introduced(message: Message, tools: Sequence[ToolSchema]) -> Message:
    lines = [f"Call them with {RELAY.name}:", *(tool.to_json().decode() for tool in tools)]
    return message.replace(content=(Text(text="\n".join([message.text, *lines])),))


def relayed(call: ToolCall) -> ToolCall:
    arguments = {"name": call.name, "arguments": parse_arguments(call.arguments)}
    return call.replace(name=RELAY.name, arguments=to_json(arguments).decode())


def direct(call: ToolCall) -> ToolCall:
    """The call that one of the relay stands for. Some models quote its arguments, or do not nest them."""
    given = parse_arguments(call.arguments)
    if (
        call.name != RELAY.name
        or not isinstance(given, dict)
        or not isinstance(name := given.get("name"), str)
    ):
        return call
    inner = given.get("arguments", {key: value for key, value in given.items() if key != "name"})
    return call.replace(name=name, arguments=inner if isinstance(inner, str) else to_json(inner).decode())
