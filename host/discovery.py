"""Finds the built-in plugins and those that other distributions installed or agents wrote."""

import importlib
import inspect
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

from ..core.config import Settings
from ..core.errors import SetupError
from ..core.records import explain
from ..core.registry import INSTALLED, PLUGINS_LOADED, PluginDefinition, Registry

ENTRY_POINT = "perdure.plugins"
BUILT_IN = Path(__file__).parents[1] / "plugins"
HALVES = ("workflow", "activities", "records")
"""The first that a plugin has gives its description."""


def load_plugins(registry: Registry = INSTALLED, settings: Settings | None = None) -> Registry:
    """Fill the registry. Another distribution's plugin that fails to load is noted in `broken`."""
    built_in = _built_in()
    for definition in built_in.values():
        registry.add(definition)
    points: dict[str, list[EntryPoint]] = {}
    for point in entry_points(group=ENTRY_POINT):
        points.setdefault(point.name, []).append(point)
    for name, claims in sorted(points.items()):
        origins = " and ".join(map(_origin, claims))
        if name in built_in:
            registry.broken[f"{name} ({origins})"] = "a built-in plugin already has this name"
        elif len(claims) > 1:
            registry.broken[name] = f"{origins} both have a plugin of this name"
        else:
            try:
                registry.add(_installed(claims[0]))
            except (Exception, SystemExit) as error:
                registry.broken[name] = f"{origins}: {type(error).__name__}: {explain(error)}"
    for _, listener in registry.listeners(PLUGINS_LOADED):
        listener(registry, settings)
    return registry


def _built_in() -> dict[str, PluginDefinition]:
    """A built-in plugin is a folder of `plugins`."""
    definitions = {}
    for folder in sorted(BUILT_IN.iterdir()):
        halves = [h for h in HALVES if (folder / f"{h}.py").exists() or (folder / h / "__init__.py").exists()]
        if modules := [importlib.import_module(f"perdure.plugins.{folder.name}.{half}") for half in halves]:
            prompts = _prompts_in(folder / "prompts")
            definitions[folder.name] = PluginDefinition.of(folder.name, *modules, prompts=prompts)
    return definitions


def _installed(point: EntryPoint) -> PluginDefinition:
    module = point.load()
    if not inspect.ismodule(module):
        raise SetupError(f"the entry point must name a module, not {point.value!r}")
    folders = getattr(module, "__path__", ())
    prompts = {name: text for path in folders for name, text in _prompts_in(Path(path, "prompts")).items()}
    definition = PluginDefinition.of(point.name, module, prompts=prompts, origin=_origin(point))
    definition.tool_specs(point.name)  # A tool whose arguments have no schema fails here, not in a session.
    return definition


def _origin(point: EntryPoint) -> str:
    return f"{point.dist.name} {point.dist.version}" if point.dist else point.module


def _prompts_in(folder: Path) -> dict[str, str]:
    return {path.stem: path.read_text("utf-8-sig").strip() for path in sorted(folder.glob("*.md"))}
