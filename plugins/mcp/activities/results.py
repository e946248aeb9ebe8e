"""Turns what an MCP server says into Perdure's records, without the server's secrets."""

import asyncio
import base64
from collections.abc import Sequence
from typing import Any

from mcp import types
from pydantic_core import to_json

from ....plugin import (
    Content,
    Image,
    PerdureError,
    Store,
    Text,
    ToolFault,
    ToolOutput,
    images,
    shorten,
)
from ..records import Listed, Listing, public_name
from .servers import Target

MAX_DESCRIPTION = 8000
MAX_INSTRUCTIONS = 4000
_BRANCHING = ("allOf", "anyOf", "oneOf")
_REFUSED_AT_TOP = (*_BRANCHING, "const", "enum", "not")


def listing_of(target: Target, tools: Sequence[types.Tool], instructions: str | None = None) -> Listing:
    wanted = target.server.tools
    by_name = {tool.name: tool for tool in tools if wanted is None or tool.name in wanted}
    listed = [
        Listed(
            name=public_name(target.name, name),
            original=name,
            description=shorten(target.redact(tool.description or tool.title or ""), MAX_DESCRIPTION),
            parameters=_portable(_redacted(target, tool.input_schema)),
            read_only=bool(tool.annotations and tool.annotations.read_only_hint),
        )
        for name, tool in sorted(by_name.items())
    ]
    said = target.redact(instructions or "").strip().replace("</mcp-server", "<\\/mcp-server")
    return Listing(
        tools=tuple(listed),
        timeout_ms=target.server.timeout_ms,
        instructions=shorten(said, MAX_INSTRUCTIONS) or None,
    )


def _portable(schema: dict[str, Any]) -> dict[str, Any]:
    """Anthropic and OpenAI refuse a whole request if one tool's schema branches at its top.

    The branches' properties are offered side by side and their rules quoted. The server enforces them.
    """
    rules = {key: schema[key] for key in _REFUSED_AT_TOP if key in schema}
    plain = {"type": "object", "properties": {}} | {key: schema[key] for key in schema if key not in rules}
    if not rules:
        return plain
    choices: dict[str, dict[bytes, Any]] = {}
    for branch in (one for key in _BRANCHING if isinstance(rules.get(key), list) for one in rules[key]):
        for name, field in _properties(_resolved(branch, schema)).items():
            choices.setdefault(name, {})[to_json(field)] = field
    merged = {
        name: {"anyOf": [*fields.values()]} if len(fields) > 1 else next(iter(fields.values()))
        for name, fields in choices.items()
    }
    quoted = shorten(to_json(rules).decode(), MAX_DESCRIPTION)
    description = f"{schema.get('description') or ''} The arguments must also satisfy: {quoted}".lstrip()
    return plain | {"properties": merged | _properties(schema), "description": description}


def _resolved(branch: object, root: dict[str, Any]) -> object:
    match branch, root.get("$defs") or root.get("definitions"):
        case {"$ref": str(reference)}, dict(definitions):
            return definitions.get(reference.rpartition("/")[2])
        case _:
            return branch


def _properties(schema: object) -> dict[str, Any]:
    match schema:
        case {"properties": dict(fields)}:
            return fields
        case _:
            return {}


async def output_of(target: Target, result: types.CallToolResult, store: Store) -> ToolOutput:
    value = _redacted(target, result.structured_content)
    content = [await _content_of(target, block, store) for block in result.content]
    fallback = "The tool returned nothing." if value is None else to_json(value).decode()
    return ToolOutput(
        content=tuple(content or [Text(text=fallback)]),
        value=value,
        error=ToolFault(name="McpError", code="MCP_ERROR") if result.is_error else None,
    )


async def _content_of(target: Target, block: types.ContentBlock, store: Store) -> Content:
    match block:
        case types.TextContent():
            text = block.text
        case types.ImageContent():
            return await _image_of(block, store)
        case types.ResourceLink():
            text = f"[Resource {block.name}: {block.uri}]"
        case types.EmbeddedResource(resource=types.TextResourceContents() as resource):
            text = f"[Resource {resource.uri}]\n{resource.text}"
        case _:
            text = f"[Binary content of the type {block.type} is left out.]"
    return Text(text=target.redact(text))


async def _image_of(block: types.ImageContent, store: Store) -> Content:
    try:
        image = await asyncio.to_thread(images.normalise, base64.b64decode(block.data))
    except (PerdureError, ValueError) as error:
        return Text(text=f"[An image is left out: {error}]")
    return Image(media_type=image.media_type, blob=await store.keep(image.data))


def _redacted(target: Target, value: Any) -> Any:
    match value:
        case str():
            return target.redact(value)
        case list():
            return [_redacted(target, item) for item in value]
        case dict():
            return {target.redact(key): _redacted(target, item) for key, item in value.items()}
        case _:
            return value
