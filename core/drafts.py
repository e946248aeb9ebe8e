"""Joins stacked entries to the installed plugins, and lets each plugin adjust its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel

from .ceilings import require_ceilings
from .composition import Composition, Entry
from .config import Settings, config_path
from .documents import unknown, validate
from .errors import SetupError
from .extension import Mark, marking
from .layers import Preset, Simplified
from .options import Options
from .records import explain
from .registry import PluginDefinition, Registry
from .stacking import Slot, Sourced, stack, with_defaults
from .tools import ToolSpec

C = TypeVar("C", bound=BaseModel)
MISSING = "not installed"


@dataclass
class Draft:
    """An entry of a session that is about to start. What is left here is logged, and stays fixed."""

    settings: Settings
    options: Options
    depth: int
    """0 for a top-level agent, 1 for its subagents, and so on."""
    slot: Slot
    definition: PluginDefinition
    chosen: BaseModel
    """The entry's config."""
    prompts: dict[str, str]
    tools: dict[str, ToolSpec]
    omitted: str | None = None

    def config(self, kind: type[C]) -> C:
        if not isinstance(self.chosen, kind):
            raise TypeError(f"the config of {self.slot.id} is not a {kind.__name__}")
        return self.chosen

    def hide(self, *tools: str) -> None:
        """Keep these tools from the model."""
        self.tools = {name: spec for name, spec in self.tools.items() if name not in tools}

    def omit(self, reason: str) -> None:
        """Leave the whole entry out of the session. `perdure dump-config` shows the reason."""
        self.omitted = reason

    def entry(self) -> Entry:
        return Entry(
            id=self.slot.id,
            plugin=self.slot.plugin,
            config=self.chosen.model_dump(mode="json", by_alias=True),
            prompts=self.prompts,
            in_workflow=self.definition.half is not None,
        )


class Composes(Mark):
    pass


def on_compose(function: Callable[[Draft], None]) -> Callable[[Draft], None]:
    """Let a module-level `def f(draft)` adjust the plugin's entry whenever a session starts."""
    return marking(Composes())(function)


@dataclass(frozen=True)
class Resolution:
    composition: Composition
    slots: list[Slot]
    left_out: dict[str, str]
    """Why each slot that did not become an entry is missing, by id."""


def resolve(
    settings: Settings,
    registry: Registry,
    options: Options,
    patches: Sequence[Sourced],
    *,
    depth: int = 0,
    lenient: bool = False,
    unsaved: tuple[str, Preset] | None = None,
) -> Resolution:
    """With `lenient`, an entry whose plugin is not installed is left out instead of refused."""
    check_sections(settings, registry)
    options = with_defaults(settings, options)
    preset = options.preset or settings.preset
    slots = stack(settings, preset, options.profile, patches, unsaved)
    left_out = {slot.id: "disabled" for slot in slots if slot.choices.disabled}
    if lenient:
        left_out = {slot.id: MISSING for slot in slots if slot.plugin not in registry.plugins} | left_out
    drafts = [_draft(settings, registry, options, depth, slot) for slot in slots if slot.id not in left_out]
    left_out |= {draft.slot.id: draft.omitted for draft in drafts if draft.omitted is not None}
    kept = [draft for draft in drafts if draft.omitted is None]
    composition = Composition(
        preset=preset,
        entries=tuple(draft.entry() for draft in kept),
        tools=_distinct_tools(kept),
        max_parallel_tool_calls=settings.max_parallel_tool_calls,
    )
    require_ceilings(settings, registry, composition)
    return Resolution(composition, slots, left_out)


def check_sections(settings: Settings, registry: Registry) -> None:
    """Refuse a `[worker.*]` section that no plugin would read: it may be a misspelt ceiling."""
    for name in settings.worker:
        if definition := registry.plugins.get(name):
            settings.section(name, definition.worker_config)
        elif name not in registry.broken:
            raise SetupError(f"{config_path()}: {unknown('plugin', name, registry.plugins, within='worker')}")


def _draft(settings: Settings, registry: Registry, options: Options, depth: int, slot: Slot) -> Draft:
    definition, choices = _definition(registry, slot), slot.choices
    config = validate(definition.config, choices.config or {}, slot.source_of("config"), (slot.id, "config"))
    tools = {spec.name: spec for spec in definition.tool_specs(slot.id)}
    _check_names(slot, "tool", choices.tools or (), list(tools))
    _check_names(slot, "prompt", list(choices.prompts or {}), list(definition.prompts))
    for name, simpler in (choices.simplify or {}).items():
        _check_names(slot, "tool", [name], list(tools), key="simplify")
        tools[name] = _simplified(slot, tools[name], simpler)
    prompts = {**definition.prompts, **(choices.prompts or {})}
    draft = Draft(settings, options, depth, slot, definition, config, prompts, tools)
    if choices.tools is not None:
        draft.hide(*(tools.keys() - set(choices.tools)))
    for _, adjust in definition.marked(Composes):
        try:
            adjust(draft)
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(f"the plugin {slot.plugin!r} failed to set up: {explain(error)}") from error
    return draft


def _definition(registry: Registry, slot: Slot) -> PluginDefinition:
    if definition := registry.plugins.get(slot.plugin):
        return definition
    source = slot.source_of("plugin")
    if problem := registry.broken.get(slot.plugin):
        raise SetupError(f"{source}: the plugin {slot.plugin!r} could not be loaded: {problem}")
    raise SetupError(f"{source}: {unknown('plugin', slot.plugin, registry.plugins)}")


def _check_names(slot: Slot, what: str, given: Sequence[str], known: Sequence[str], *, key: str = "") -> None:
    for name in given:
        if name not in known:
            source = slot.source_of(key or f"{what}s")
            raise SetupError(f"{source}: {unknown(what, name, known, within=slot.id)}")


def _simplified(slot: Slot, spec: ToolSpec, simpler: Simplified) -> ToolSpec:
    schema: dict[str, Any] = dict(spec.parameters)
    if simpler.arguments is not None:
        listed = schema.get("properties", {})
        _check_names(slot, "argument", simpler.arguments, list(listed), key="simplify")
        kept = {*simpler.arguments, *schema.get("required", ())}
        schema["properties"] = {name: each for name, each in listed.items() if name in kept}
    return spec.replace(description=simpler.description or spec.description, parameters=schema)


def _distinct_tools(drafts: Sequence[Draft]) -> tuple[ToolSpec, ...]:
    owners: dict[str, Slot] = {}
    for draft in drafts:
        for name in draft.tools:
            first, second = owners.setdefault(name, draft.slot), draft.slot
            if first is not second:
                raise SetupError(
                    f"two entries offer the tool {name!r}: {first.id!r} ({first.sources[0]}) and "
                    f"{second.id!r} ({second.sources[0]}). Disable one, or narrow it with `tools = [...]`."
                )
    return tuple(spec for draft in drafts for spec in draft.tools.values())
