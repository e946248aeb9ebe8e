"""Tools as Python functions: the declarations that a model reads, and how a call maps back."""

import keyword
import re
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from ...plugin import ProgramFunction, ToolSchema, as_object, properties_of

MAX_DEPTH = 6
"""Deeper types, and so those that refer to themselves, are shown as `Any`."""
MAX_NODES = 2000
"""References can make a small schema stand for a huge type."""
_SIMPLE = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}


@dataclass(frozen=True)
class Signature:
    tool: ToolSchema
    name: str
    parameters: dict[str, str]
    """The schema's name for each Python name, the required ones first."""

    @property
    def function(self) -> ProgramFunction:
        required = _required(self.tool.parameters)
        optional = tuple(name for name in self.parameters.values() if name not in required)
        return ProgramFunction(target=self.tool.name, parameters=self.parameters, optional=optional)

    def declaration(self, returns: str | None) -> str:
        schema = self.tool.parameters
        types, required = _Types(schema), _required(schema)
        declared, notes = [], []
        for name, original in self.parameters.items():
            field = as_object(properties_of(schema).get(original))
            default = "" if original in required else f" = {field.get('default')!r}"
            declared.append(f"{name}: {types.of(field)}{default}")
            notes += _notes(name, field)
        text = "\n".join([self.tool.description, *notes, *types.notes]).strip().replace('"""', "'''")
        body = indent(f'"""{text}"""' if text else "...", "    ")
        return f"async def {self.name}({', '.join(declared)}){f' -> {returns}' if returns else ''}:\n{body}"


def signatures_of(tools: Iterable[ToolSchema]) -> list[Signature]:
    by_name = {tool.name: tool for tool in tools}
    signatures = []
    for name, original in _python_names(list(by_name)).items():
        schema = by_name[original].parameters
        required = _required(schema)
        ordered = sorted(properties_of(schema), key=lambda field: field not in required)
        signatures.append(Signature(by_name[original], name, _python_names(ordered)))
    return signatures


def _python_names(originals: list[str]) -> dict[str, str]:
    """A name that is fit for Python stays, and no other takes it."""
    names: dict[str, str] = {}
    taken = set(originals)
    for original in originals:
        name = re.sub(r"\W|^(?=\d)|^$", "_", original, flags=re.ASCII)
        while keyword.iskeyword(name) or (name != original and name in taken):
            name += "_"
        names[name] = original
        taken.add(name)
    return names


def _required(schema: Mapping[str, Any]) -> Container[str]:
    return names if isinstance(names := schema.get("required"), list) else ()


def _notes(name: str, field: object) -> list[str]:
    return [f"{name}: {text}"] if (text := as_object(field).get("description")) else []


class _Types:
    def __init__(self, root: Mapping[str, Any]) -> None:
        self.notes: dict[str, None] = {}
        """What the schema says about the keys of nested objects."""
        self._definitions = {**as_object(root.get("definitions")), **as_object(root.get("$defs"))}
        self._nodes = 0

    def of(self, schema: object, depth: int = 0) -> str:
        self._nodes += 1
        if depth > MAX_DEPTH or self._nodes > MAX_NODES:
            return "Any"
        match schema:
            case {"$ref": str(reference)}:
                return self.of(self._definitions.get(reference.rpartition("/")[2]), depth + 1)
            case {"const": value}:
                return f"Literal[{value!r}]"
            case {"enum": list(values)} if values:
                return f"Literal[{', '.join(map(repr, values))}]"
            case {"anyOf": list(choices)} | {"oneOf": list(choices)} | {"allOf": [_] as choices} if choices:
                return " | ".join(dict.fromkeys(self.of(choice, depth + 1) for choice in choices))
            case {"type": list(kinds), **rest}:
                return self.of({"anyOf": [{**rest, "type": kind} for kind in kinds]}, depth)
            case {"type": "array", **rest}:
                return f"list[{self.of(rest.get('items'), depth + 1)}]"
            case {"properties": dict(fields)} if fields:
                return self._object(fields, _required(as_object(schema)), depth + 1)
            case {"type": "object", **rest}:
                return f"dict[str, {self.of(rest.get('additionalProperties'), depth + 1)}]"
            case {"type": str(kind)}:
                return _SIMPLE.get(kind, "Any")
            case _:
                return "Any"

    def _object(self, fields: Mapping[str, Any], required: Container[str], depth: int) -> str:
        parts = []
        for name, field in fields.items():
            kind = self.of(field, depth)
            parts.append(f"{name!r}: {kind if name in required else f'NotRequired[{kind}]'}")
            self.notes |= dict.fromkeys(_notes(repr(name), field))
        return f"{{{', '.join(parts)}}}"
