"""Writes frontend/src/data/models.ts, the TypeScript types of the records that the web API sends."""

import json
from pathlib import Path
from typing import Any

from pydantic.json_schema import models_json_schema

from perdure.client.forms import Field
from perdure.client.items import Entry
from perdure.client.review import Changes, Undone
from perdure.client.web.choices import Choices
from perdure.client.web.request_view import SeenRequest
from perdure.core.events import Answer, SessionHeader
from perdure.core.stream import Frame
from perdure.core.wire import Status
from perdure.plugins.attempts.records import Comparison, Evidence
from perdure.plugins.ship.records import JobStatus
from perdure.store.base import Hit

TARGET = Path(__file__).parents[1] / "frontend" / "src" / "data" / "models.ts"
MODELS = (
    Answer,
    Changes,
    Choices,
    Comparison,
    Entry,
    Evidence,
    Field,
    Frame,
    Hit,
    JobStatus,
    SeenRequest,
    SessionHeader,
    Status,
    Undone,
)
NULL = {"type": "null"}


def type_of(schema: dict[str, Any]) -> str:
    match schema:
        case {"$ref": str(path)}:
            return path.rpartition("/")[2]
        case {"const": value}:
            return json.dumps(value)
        case {"enum": list(values)}:
            return " | ".join(map(json.dumps, values))
        case {"anyOf": list(options)} | {"oneOf": list(options)}:
            return " | ".join(type_of(option) for option in options if option != NULL)
        case {"properties": dict(fields)}:
            # A field that is None is left out of the JSON.
            marks = {name: "?" * (NULL in field.get("anyOf", ())) for name, field in fields.items()}
            return (
                "{\n" + "".join(f"  {name}{marks[name]}: {type_of(fields[name])};\n" for name in fields) + "}"
            )
        case {"type": "object", "additionalProperties": dict(values)}:
            return f"Record<string, {type_of(values)}>"
        case {"type": "array", "items": dict(items)}:
            return f"Array<{type_of(items)}>"
        case {"type": "integer" | "number"}:
            return "number"
        case {"type": "string" | "boolean" as name}:
            return name
        case _:
            return "unknown"


def render() -> str:
    schemas = models_json_schema([(model, "serialization") for model in MODELS])[1]["$defs"]
    types = "".join(f"export type {name} = {type_of(schema)};\n" for name, schema in schemas.items())
    return f"// Generated from the Python records by `make frontend`.\n{types}"


if __name__ == "__main__":
    TARGET.write_text(render())
