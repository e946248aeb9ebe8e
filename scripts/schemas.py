"""Writes the JSON Schemas of the Agent workflow to schemas/. Run it with `make docs`."""

import json
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from perdure.core.wire import AgentInput, AgentResult, Status
from perdure.workflows.verbs import VERBS

FOLDER = Path(__file__).parents[1] / "schemas"


class Published(GenerateJsonSchema):
    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> dict[str, Any]:
        """On the wire, each such validator lets a bare string stand for the value."""
        return {"anyOf": [{"type": "string"}, super().function_before_schema(schema)]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def files() -> dict[str, str]:
    kinds = {"input": AgentInput | str | None, "status": Status, "result": AgentResult}
    kinds |= {f"signal-{name}": kind for name, (kind, _) in VERBS.items() if kind is not Any}
    return {f"{name}.json": _text(kind) for name, kind in kinds.items()}


def _text(kind: Any) -> str:
    schema = TypeAdapter(kind).json_schema(schema_generator=Published)
    return json.dumps({"$schema": Published.schema_dialect, **schema}, indent=1) + "\n"


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.json"):
        stale.unlink()
    for name, text in files().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
