"""Descriptions of a session's composition and of plugins, for the model."""

from typing import Any

from ....plugin import Context, Entry, Listens, PluginDefinition, files_of
from ..records import Authored, Config


def overview(ctx: Context) -> dict[str, Any]:
    composition, installed = ctx.session.composition, ctx.services.registry.plugins
    config = ctx.config(Config)
    used = {entry.plugin for entry in composition.entries}
    entries = [
        {
            "id": entry.id,
            "plugin": entry.plugin,
            "tools": [spec.name for spec in composition.tools if spec.plugin == entry.id],
            "hooks": _hooks(installed[entry.plugin]) if entry.plugin in installed else [],
        }
        for entry in composition.entries
    ]
    return {
        "preset": composition.preset,
        "entries": entries,
        "other_plugins": {name: each.description for name, each in installed.items() if name not in used},
        "presets": list(files_of("preset")),
        "your_versions": (ctx.state(Authored) or Authored()).versions,
        "a_preset_may_add_drop_or_configure": config.adjustable,
        "a_preset_may_drop": config.optional,
    }


def details(definition: PluginDefinition, entry: Entry | None) -> dict[str, Any]:
    """The worker's own section is left out: it may hold secrets."""
    return {
        "plugin": definition.name,
        "description": definition.description,
        "hooks": _hooks(definition),
        "tools": [spec.for_model().to_data() for spec in definition.tool_specs(definition.name)],
        "prompts": entry.prompts if entry else dict(definition.prompts),
        "config": entry.config if entry else None,
        "config_schema": definition.config.model_json_schema(),
    }


def summary(definition: PluginDefinition) -> str:
    tools = ", ".join(spec.name for spec in definition.tool_specs(definition.name))
    return (
        f"Tools: {tools or 'none'}. Hooks: {', '.join(_hooks(definition)) or 'none'}.\n"
        f'To use it, define a preset with: plugins = ["{definition.name}"]'
    )


def _hooks(definition: PluginDefinition) -> list[str]:
    marks = (*definition.marked(Listens), *definition.marked_methods(Listens))
    return list(dict.fromkeys(mark.hook.name for mark, _ in marks))
