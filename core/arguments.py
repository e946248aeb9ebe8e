"""Badly made calls: mending the values that a model quoted, and telling it of names that do not exist."""

import re
from collections.abc import Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import JsonValue
from pydantic_core import from_json, to_json

from .json_values import as_object, referred
from .records import shorten
from .requests import ToolSchema
from .tools import INVALID_ARGS, UNKNOWN_TOOL, ToolOutput, parse_arguments

Schema = Mapping[str, Any]
MAX_DEPTH = 8
"""Deeper values are left as they are, and so are those with more than `MAX_CHOICES` schemas."""
MAX_CHOICES = 100
_TYPES = {dict: "object", list: "array", int: "integer", float: "number", bool: "boolean"}
_OPENING = ("additionalProperties", "patternProperties", "anyOf", "oneOf", "allOf", "$ref", "if")


def unquoted(text: str, schema: Schema) -> str:
    """Arguments with each string read as JSON where the schema wants that JSON, and no string."""
    given = parse_arguments(text)
    mended = _unquoted(given, {"type": "object", **schema}, schema, 0)
    return text if mended == given else to_json(mended).decode()


def unknown_arguments(arguments: JsonValue, tool: ToolSchema) -> ToolOutput | None:
    """The error for arguments that a tool does not list, unless its schema makes room for such."""
    listed = tool.parameters.get("properties")
    takes_more = any(tool.parameters.get(keyword, False) is not False for keyword in _OPENING)
    if takes_more or not (isinstance(arguments, dict) and isinstance(listed, dict)):
        return None
    if not (unknown := [repr(shorten(name, 100)) for name in arguments if name not in listed]):
        return None
    valid = f"Its arguments are: {', '.join(listed)}." if listed else "It takes none."
    message = f"{tool.name} has no argument {' or '.join(unknown[:10])}, so it did not run. {valid}"
    return ToolOutput.failed(message, INVALID_ARGS)


def unknown_tool(name: str, offered: Sequence[str]) -> ToolOutput:
    """The error for a wrong name, with the names that share a word with it or are spelled like it."""
    name = shorten(name, 200)
    by_folded = {each.casefold(): each for each in offered}
    alike = [by_folded[each] for each in get_close_matches(name.casefold(), by_folded)]
    words = _words(name)
    closest = list(dict.fromkeys([*(each for each in offered if _words(each) <= words), *alike]))[:3]
    hint = f" Did you mean {' or '.join(closest)}?" if closest else ""
    message = f"there is no tool named {name!r}.{hint} The tools are: {', '.join(offered) or 'none'}."
    return ToolOutput.failed(message, UNKNOWN_TOOL)


def _words(name: str) -> set[str]:
    return {word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)}


def _unquoted(value: JsonValue, schema: object, root: Schema, depth: int) -> JsonValue:
    if depth > MAX_DEPTH or not isinstance(value, str | list | dict):
        return value
    choices = list(_choices(schema, root))
    if isinstance(value, str):
        value = _read(value, choices)
    fitting = [choice for choice in choices if _TYPES.get(type(value)) in _types(choice)]
    match value, fitting:
        case list(items), [{"items": item}]:
            return [_unquoted(each, item, root, depth + 1) for each in items]
        case dict(fields), [{"properties": dict(listed)}]:
            return {name: _unquoted(each, listed.get(name), root, depth + 1) for name, each in fields.items()}
        case _:
            return value


def _read(text: str, choices: list[Schema]) -> JsonValue:
    wanted = [kind for choice in choices for kind in _types(choice)]
    if "string" in wanted or not wanted:
        return text
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError:
        return text
    kind = _TYPES.get(type(value))
    return value if kind in wanted or (kind == "integer" and "number" in wanted) else text


def _types(schema: Schema) -> list[object]:
    """A schema that names no type may well take a string."""
    kind = schema.get("type", "string")
    return kind if isinstance(kind, list) else [kind]


def _choices(schema: object, root: Schema) -> Iterator[Schema]:
    """The plain schemas behind references and unions. Other people's servers send any shape."""
    waiting = [schema]
    for _ in range(MAX_CHOICES):
        if not waiting:
            return
        match waiting.pop():
            case {"$ref": str(reference)}:
                waiting.append(referred(reference, root))
            case {"anyOf": list(parts)} | {"oneOf": list(parts)} | {"allOf": [_] as parts}:
                waiting += parts
            case plain:
                yield as_object(plain)
    yield {}
