"""Installed plugins. A plugin is one or more modules, and is whatever they define."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import ModuleType
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel

from .activity_types import Operation
from .composition import Composition, Entry
from .errors import SetupError
from .extension import Hook, Implements, Listens, Mark, Performs, Tool, marks_of
from .records import Typed
from .state import Folded
from .tools import ToolSpec
from .wire import LOOK_TYPE, WORKFLOW_TYPE

M = TypeVar("M", bound=Mark)

PLUGINS_LOADED = Hook("plugins/loaded", "serial", "activity")
"""`def listener(registry: Registry, settings: Settings | None)`, as a worker starts. It may add plugins."""
SERVER_LACKS = Hook("server/lacks", "serial", "activity")
"""`async def listener(client: Client) -> str | None`. While it names a lack, sessions omit the plugin."""


class DeterministicHalf:
    """The base of `Plugin`, by which the registry knows one."""

    Config: ClassVar[type[BaseModel] | None] = None
    State: ClassVar[type[Folded] | None] = None


@dataclass(frozen=True)
class PluginDefinition:
    """All that an installed plugin defines."""

    name: str
    description: str = ""
    config: type[BaseModel] = Typed
    half: type[DeterministicHalf] | None = None
    functions: tuple[Callable[..., Any], ...] = ()
    prompts: Mapping[str, str] = field(default_factory=dict)
    origin: str = "perdure"
    """The distribution that it came from."""
    worker_config: type[BaseModel] = Typed
    """The shape of its `[worker.<name>]` section."""
    workflows: Mapping[str, type] = field(default_factory=dict)
    """Its own Temporal workflows, by type."""
    _by_kind: dict[type[Mark], list[Any]] = field(default_factory=dict, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        name: str,
        *modules: ModuleType,
        prompts: Mapping[str, str] | None = None,
        origin: str = "perdure",
    ) -> "PluginDefinition":
        """Collect the modules' `Config`, `WorkerConfig`, `PROMPTS`, `Plugin`, and what is decorated."""
        members = {key: value for module in modules for key, value in vars(module).items()}
        own = dict.fromkeys(
            value
            for module in modules
            for value in vars(module).values()
            if (inspect.isclass(value) or inspect.isfunction(value))
            and f"{value.__module__}.".startswith(f"{module.__name__}.")
        )
        halves = [value for value in own if inspect.isclass(value) and issubclass(value, DeterministicHalf)]
        if len(halves) > 1:
            raise SetupError(f"the plugin {name!r} defines more than one Plugin class")
        half = halves[0] if halves else None
        definition = cls(
            name=name,
            description=(inspect.getdoc(modules[0]) or "").partition("\n")[0],
            config=(half and half.Config) or members.get("Config", Typed),
            half=half,
            functions=tuple(value for value in own if marks_of(value)),
            prompts={**(prompts or {}), **members.get("PROMPTS", {})},
            origin=origin,
            worker_config=members.get("WorkerConfig", Typed),
            workflows={kind: each for each in filter(inspect.isclass, own) if (kind := _workflow_type(each))},
        )
        definition._check_sides()
        return definition

    @cached_property
    def effects(self) -> frozenset[str]:
        return frozenset(mark.effect.name for mark, _ in self.marked(Implements))

    def marked(self, kind: type[M]) -> Sequence[tuple[M, Callable[..., Any]]]:
        """The module-level functions that carry a mark of this kind."""
        if (found := self._by_kind.get(kind)) is None:
            marks = ((mark, function) for function in self.functions for mark in marks_of(function))
            found = self._by_kind[kind] = [pair for pair in marks if isinstance(pair[0], kind)]
        return found

    def marked_methods(self, kind: type[M]) -> Iterator[tuple[M, str]]:
        """The same for the deterministic half's methods, by name and in the order of definition."""
        return ((mark, name) for mark, name in self._method_marks if isinstance(mark, kind))

    @cached_property
    def _method_marks(self) -> list[tuple[Mark, str]]:
        bases = reversed(self.half.__mro__) if self.half else ()
        members = {name: member for base in bases for name, member in vars(base).items()}
        return [(mark, name) for name, member in members.items() for mark in marks_of(member)]

    def tool_specs(self, entry_id: str) -> list[ToolSpec]:
        return [
            *(mark.spec(entry_id, in_workflow=False) for mark, _ in self.marked(Tool)),
            *(mark.spec(entry_id, in_workflow=True) for mark, _ in self.marked_methods(Tool)),
        ]

    def _check_sides(self) -> None:
        for mark, function in self.marked(Listens):
            if mark.hook.side == "workflow":
                raise SetupError(
                    f"{self.name}.{function.__name__}: {mark.hook.name} runs in the workflow, "
                    "so its listener must be a method of a Plugin class"
                )
        for mark, name in self.marked_methods(Listens):
            if mark.hook.side == "activity":
                raise SetupError(
                    f"{self.name}.{name}: {mark.hook.name} runs in an activity, "
                    "so its listener must be a function at the top of the module"
                )


def _workflow_type(value: object) -> str | None:
    """What `workflow.defn` named a class. Asking Temporal would load it into every client."""
    return getattr(vars(value).get("__temporal_workflow_definition"), "name", None)


class MissingPlugin(SetupError):
    code = "MISSING_PLUGIN"


@dataclass
class Registry:
    """The plugins that a worker has."""

    plugins: dict[str, PluginDefinition] = field(default_factory=dict)
    broken: dict[str, str] = field(default_factory=dict)
    """Why each installed plugin that could not be loaded was left out."""

    def add(self, definition: PluginDefinition) -> None:
        others = [plugin for name, plugin in self.plugins.items() if name != definition.name]
        taken = {WORKFLOW_TYPE, LOOK_TYPE, *(kind for plugin in others for kind in plugin.workflows)}
        if clashes := sorted(taken & definition.workflows.keys()):
            raise SetupError(f"the workflow type {clashes[0]!r} of the plugin {definition.name!r} is taken")
        self.plugins[definition.name] = definition
        self.broken.pop(definition.name, None)

    def require(self, entry: Entry, session: str) -> PluginDefinition:
        if definition := self.plugins.get(entry.plugin):
            return definition
        problem = self.broken.get(entry.plugin)
        trouble = f"could not load ({problem})" if problem else "does not have"
        raise MissingPlugin(
            f"session {session} uses the plugin {entry.plugin!r}, which this worker {trouble}. "
            f"Install it again, or go on without it: perdure recover {session}"
        )

    def listeners(self, point: Hook) -> list[tuple[str, Callable[..., Any]]]:
        """By plugin, the listeners at a hook that belongs to no session."""
        return [
            (name, function)
            for name, plugin in list(self.plugins.items())
            for mark, function in plugin.marked(Listens)
            if mark.hook == point
        ]

    def implements(self, effect: str) -> bool:
        return any(effect in plugin.effects for plugin in list(self.plugins.values()))

    def workflows(self) -> dict[str, type]:
        """The plugins' own workflows, by type."""
        return {kind: each for plugin in self.plugins.values() for kind, each in plugin.workflows.items()}

    def operations(self) -> list[tuple[Operation[Any, Any], Callable[..., Any]]]:
        plugins = self.plugins.values()
        return [(mark.operation, body) for plugin in plugins for mark, body in plugin.marked(Performs)]

    def states(self, composition: Composition) -> dict[str, Folded]:
        """Empty folded state for each entry that has any."""
        halves = {
            entry.id: known.half for entry in composition.entries if (known := self.plugins.get(entry.plugin))
        }
        return {id: half.State() for id, half in halves.items() if half and half.State}


INSTALLED = Registry()
"""This process's plugins. The worker fills it once, and its workflows read it."""
