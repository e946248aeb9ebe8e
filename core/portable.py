"""Tool schemas in a form that every provider takes. One that is refused fails the whole request.

Only what the model is shown changes. A tool still checks its arguments against all of its own rules.
"""

import re
from collections.abc import Iterator
from typing import Any

from .json_values import Json, properties_of, referred
from .records import digest_of

_BRANCHES = ("allOf", "anyOf", "oneOf")
_ONE_SCHEMA = ("items", "contains", "not", "if", "then", "else", "propertyNames", "additionalProperties")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_OWN_KEYWORDS = {
    "array": ("items", "prefixItems"),
    "object": ("properties", "required", "additionalProperties"),
}
_KEY = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_SMALL_BOUND = 16
_NOTABLE_BOUND = 1000


def portable(schema: Any) -> Any:
    """`schema`, with the rules that llama.cpp cannot compile put into words, and all gaps filled."""
    if not isinstance(schema, dict):
        return {} if schema is True else schema
    result, notes = {}, []
    for key, value in schema.items():
        if key == "default" and (value is False or value == ""):
            continue  # A model assumes these. A tool's own schema keeps them, for its signature in a program.
        if _breaks_grammars(key, value):
            notable = value < _NOTABLE_BOUND if isinstance(value, int | float) else value != r"\S"
            notes += [f"{key}: {value}"] if notable else []
        elif key in _NAMED_SCHEMAS and isinstance(value, dict):
            names = _sent_names(value) if key == "properties" else {}
            result[key] = {
                names.get(name, name): portable(one) for name, one in value.items() if one is not False
            }
        elif key in (*_BRANCHES, "prefixItems", "items") and isinstance(value, list):
            result[key] = [portable(one) for one in value]
        elif key in _ONE_SCHEMA and (key, value) != ("additionalProperties", True):
            result[key] = portable(value)
        else:
            result[key] = value
    if isinstance(required := result.get("required"), list):
        names = _sent_names(properties_of(schema))
        result["required"] = [names.get(name, name) for name in map(str, required)]
    if notes:
        result["description"] = f"{result.get('description') or ''} ({', '.join(notes)})".lstrip()
    return _filled(result)


def _breaks_grammars(key: str, value: object) -> bool:
    """llama.cpp writes a rule for each repetition, multiplies them by nesting, and stops at 2,000."""
    if key in ("minLength", "minItems", "maxItems"):
        return isinstance(value, int | float) and value > _SMALL_BOUND
    return key in ("pattern", "maxLength")


def _filled(schema: Json) -> Json:
    match schema.get("type"):
        case list(kinds):
            moved = {"type", *(key for keys in _OWN_KEYWORDS.values() for key in keys)}
            rest = {key: value for key, value in schema.items() if key not in moved}
            return rest | {"anyOf": rest.get("anyOf") or [_branch(str(kind), schema) for kind in kinds]}
        case "array" if not isinstance(schema.get("items"), dict):
            items = schema.get("items") or schema.get("prefixItems")
            return schema | {"items": {"anyOf": items} if items else {}}
        case "object" if not isinstance(schema.get("properties"), dict):
            # llama.cpp lets an object with `properties` have no others, unless it is told to.
            return {"additionalProperties": True} | schema | {"properties": {}}
        case _:
            return schema


def _branch(kind: str, schema: Json) -> Json:
    return _filled(
        {"type": kind} | {key: schema[key] for key in _OWN_KEYWORDS.get(kind, ()) if key in schema}
    )


def _sent_names(properties: Json) -> dict[str, str]:
    """Other names for the keys that Anthropic refuses, such as `$top`."""
    names: dict[str, str] = {}
    for name in (name for name in properties if not _KEY.fullmatch(name)):
        plain = re.sub(r"[^A-Za-z0-9_.-]", "_", name)[:55]
        taken = not plain or plain in properties or plain in names.values()
        names[name] = f"{plain}_{digest_of(name.encode())[:8]}" if taken else plain
    return names


def renames_keys(schema: Any) -> bool:
    """Whether `portable` may give some property another name."""
    if isinstance(schema, dict):
        return bool(_sent_names(properties_of(schema))) or any(map(renames_keys, schema.values()))
    return isinstance(schema, list) and any(map(renames_keys, schema))


def as_sent(arguments: Any, schema: Json) -> Any:
    """A tool's own arguments, under the names that the model knows."""
    return _renamed(arguments, [schema], schema, back=False)


def restored(arguments: Any, schema: Json) -> Any:
    """The model's arguments, under the tool's own names."""
    return _renamed(arguments, [schema], schema, back=True)


def _renamed(value: Any, schemas: list[Any], root: Json, *, back: bool) -> Any:
    if not isinstance(value, dict | list):
        return value
    shapes = list(_shapes(schemas, root, set()))
    if isinstance(value, list):
        inner = [shape.get(key) for shape in shapes for key in ("items", "prefixItems")]
        return [_renamed(item, inner, root, back=back) for item in value]
    sent = {own: other for shape in shapes for own, other in _sent_names(properties_of(shape)).items()}
    owns = {other: own for own, other in sent.items()} if back else {}
    result = {}
    for key, item in value.items():
        own = str(owns.get(key, key))
        inner = [properties_of(shape).get(own, shape.get("additionalProperties")) for shape in shapes]
        result[own if back else sent.get(own, own)] = _renamed(item, inner, root, back=back)
    return result


def _shapes(schema: Any, root: Json, seen: set[int]) -> Iterator[Json]:
    """Every schema that may describe the same value, through branches and references."""
    if isinstance(schema, list):
        for one in schema:
            yield from _shapes(one, root, seen)
    elif isinstance(schema, dict) and id(schema) not in seen:
        seen.add(id(schema))
        yield schema
        yield from _shapes([referred(schema.get("$ref"), root), *map(schema.get, _BRANCHES)], root, seen)
