"""Writes docs/tools.md from the built-in plugins. Run it with `make docs`."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perdure.core.registry import PluginDefinition, Registry
from perdure.core.tools import ToolSpec
from perdure.host.discovery import load_plugins

PAGE = Path(__file__).parents[1] / "docs" / "tools.md"

INTRODUCTION = """\
# Tools and plugin settings

`make docs` generates this page from the code. A tool's text is what the model reads. `perdure dump-config`
shows which tools a session gets, and [Configuration](configuration.md) how to change that and where the
settings go.

Calls of a parallel tool may overlap, and an exclusive one runs alone. A read-only tool may run again after a
crash. Any other takes effect at most once."""

PLACES = {"workflow": "in the workflow", "agent": "on the agent's worker", "workspace": "in the workspace"}
MODES = {"parallel": "Parallel", "exclusive": "Exclusive", "classified": "Parallel for some arguments"}


def page() -> str:
    plugins = [plugin for plugin in load_plugins(Registry()).plugins.values() if plugin.origin == "perdure"]
    return "\n\n".join([INTRODUCTION, *(part for plugin in plugins for part in _plugin(plugin))]) + "\n"


def _plugin(plugin: PluginDefinition) -> list[str]:
    parts = [
        *_table("Setting in `config`", plugin.config.model_json_schema()),
        *_table(f"Setting in `[worker.{plugin.name}]`", plugin.worker_config.model_json_schema()),
        *(part for spec in plugin.tool_specs(plugin.name) for part in _tool(spec)),
    ]
    return [f"## Plugin `{plugin.name}`", plugin.description, *parts] if parts else []


def _tool(spec: ToolSpec) -> Iterator[str]:
    traits = [MODES[spec.mode], "read-only" if spec.read_only else None, f"runs {PLACES[spec.place]}"]
    traits.append(f"times out after {spec.timeout_ms / 1000:g} s" if spec.timeout_ms else None)
    yield f"### `{spec.name}`"
    yield ", ".join(filter(None, traits)) + "."
    yield "\n".join(f"> {line}".rstrip() for line in spec.description.splitlines())
    yield from _table("Parameter", spec.parameters)


def _table(heading: str, schema: dict[str, Any]) -> Iterator[str]:
    rows = [f"| {' | '.join(map(_cell, row))} |" for row in _rows(schema, schema.get("$defs", {}), "")]
    if rows:
        yield "\n".join([f"| {heading} | Type | Default | Meaning |", "|---|---|---|---|", *rows])


def _rows(schema: dict[str, Any], records: dict[str, Any], prefix: str) -> Iterator[tuple[str, ...]]:
    """A row for each field, followed by those of any record inside it."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        yield from _rows(records.get(name, {}), {key: records[key] for key in records if key != name}, prefix)
    for choice in schema.get("anyOf", ()):
        yield from _rows(choice, records, prefix)
    if items := schema.get("items"):
        yield from _rows(items, records, f"{prefix}[]")
    for values in (schema.get("additionalProperties"), *schema.get("patternProperties", {}).values()):
        if isinstance(values, dict):
            yield from _rows(values, records, f"{prefix}.NAME")
    for name, field in schema.get("properties", {}).items():
        path = f"{prefix}.{name}".removeprefix(".")
        default = "" if field.get("default") in (None, [], {}) else f"`{json.dumps(field['default'])}`"
        required = name in schema.get("required", ())
        yield f"`{path}`", _type(field), "required" if required else default, field.get("description", "")
        yield from _rows(field, records, path)


def _type(schema: dict[str, Any]) -> str:
    match schema:
        case {"enum": values}:
            return ", ".join(f"`{value}`" for value in values)
        case {"const": value}:
            return f"`{value}`"
        case {"anyOf": choices}:
            return " or ".join(_type(choice) for choice in choices if choice.get("type") != "null")
        case {"items": items}:
            return f"list of {_type(items)}"
        case {"$ref": reference}:
            return "any" if reference.endswith("/JsonValue") else "object"
        case _:
            return schema.get("type", "any")


def _cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
