"""Reading JSON that others wrote, such as a server's tool schemas, in which any part may have any shape."""

from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
"""A JSON object."""


def as_object(value: object) -> Json:
    """The value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def properties_of(schema: object) -> Json:
    """The `properties` of a JSON schema, or none."""
    return as_object(as_object(schema).get("properties"))


def referred(reference: object, root: object) -> Any:
    """What a `$ref` such as `#/$defs/Node` names within a schema, or None."""
    start, *steps = str(reference).split("/")
    found = root if start == "#" else None
    for step in steps:
        found = as_object(found).get(step)
    return found


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """The value with each of its strings changed, keys included."""
    match value:
        case str():
            return change(value)
        case list():
            return [map_text(item, change) for item in value]
        case dict():
            return {change(key): map_text(item, change) for key, item in value.items()}
        case _:
            return value
