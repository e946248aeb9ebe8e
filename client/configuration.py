"""The configuration, written out for a person. Of providers and worker sections it shows only names."""

from collections.abc import Iterator, Sequence
from typing import Any, get_args

import tomli_w

from ..core.config import Settings, config_path
from ..core.drafts import Resolution
from ..core.options import Options
from ..core.records import one_line
from ..core.registry import Registry
from ..core.stacking import Kind, Slot, purposes


def dump(settings: Settings, options: Options, resolution: Resolution) -> str:
    """A TOML document, with the entries in hook order."""
    path = config_path()
    summary = {
        "model": settings.model,
        **options.to_data(),
        "base_url": "(set)" if options.base_url else None,
        "max_parallel_tool_calls": settings.max_parallel_tool_calls,
        "workspace_roots": [str(root) for root in settings.workspace_roots],
        "providers": sorted(settings.providers),
        "worker_sections": sorted(settings.worker),
    }
    heading = f"# Config file: {one_line(str(path), 1000)}{'' if path.exists() else ' (absent)'}\n"
    entries = [_entry(slot, resolution) for slot in resolution.slots]
    return "\n".join([heading + tomli_w.dumps(_without_none(summary)), *entries])


def _entry(slot: Slot, resolution: Resolution) -> str:
    entry, tools = resolution.composition.entry(slot.id), resolution.composition.tools
    table = {
        "plugin": None if slot.plugin == slot.id else slot.plugin,
        "from": slot.sources[0],
        "patched_by": slot.sources[1:] or None,
        "left_out": resolution.left_out.get(slot.id),
        "tools": [spec.name for spec in tools if spec.plugin == slot.id] or None,
        "own_prompts": sorted(slot.choices.prompts or ()) or None,
        "config": (entry and _without_none(entry.config)) or None,
    }
    return tomli_w.dumps({"entries": {slot.id: _without_none(table)}})


def _without_none(value: Any) -> Any:
    """TOML has no null."""
    match value:
        case dict():
            return {key: _without_none(item) for key, item in value.items() if item is not None}
        case list():
            return [_without_none(item) for item in value if item is not None]
        case _:
            return value


def inventory(settings: Settings, registry: Registry) -> str:
    plugins = [(name, known.origin, known.description) for name, known in sorted(registry.plugins.items())]
    broken = [(name, "BROKEN", problem) for name, problem in sorted(registry.broken.items())]
    lines = [*table(("PLUGIN", "FROM", "PURPOSE"), *plugins, *broken)]
    for kind in get_args(Kind):
        lines += ["", *table((kind.upper(), "PURPOSE"), *purposes(settings, kind).items())]
    return "\n".join(lines)


def table(*rows: Sequence[str]) -> Iterator[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (one_line(cell, 500).ljust(width) for cell, width in zip(row, widths, strict=True))
        yield "  ".join(cells).rstrip()
