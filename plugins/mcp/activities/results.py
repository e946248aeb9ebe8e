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
    as_object,
    images,
    map_text,
    properties_of,
    referred,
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
            parameters=_portable(map_text(tool.input_schema, target.redact)),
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
        reference = as_object(branch).get("$ref")
        for name, field in properties_of(referred(reference, schema) or branch).items():
            choices.setdefault(name, {})[to_json(field)] = field
    merged = {
        name: {"anyOf": [*fields.values()]} if len(fields) > 1 else next(iter(fields.values()))
        for name, fields in choices.items()
    }
    quoted = shorten(to_json(rules).decode(), MAX_DESCRIPTION)
    description = f"{schema.get('description') or ''} The arguments must also satisfy: {quoted}".lstrip()
    return plain | {"properties": merged | properties_of(schema), "description": description}


async def output_of(target: Target, result: types.CallToolResult, store: Store) -> ToolOutput:
    value = map_text(result.structured_content, target.redact)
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
