"""Adds Perdure to a Temporal `Worker` of your own. `docs/how-to/temporal.md` is the guide."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import timedelta
from importlib.metadata import version
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

from temporalio import activity, workflow
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from .activities.context import Services
from .activities.serving import Serving
from .activities.views import Views
from .activities.workspace.cleanup import cleaning_up
from .core import refolding
from .core.config import Settings, load_settings
from .core.drafts import resolve
from .core.errors import SetupError
from .core.extension import Tool, marks_of, tool
from .core.layers import Insert
from .core.options import Options
from .core.registry import PluginDefinition, Registry
from .core.wire import LOOK_TYPE, WORKFLOW_TYPE
from .host.discovery import load_plugins
from .store import open_store
from .workflows.guard import watch_for_io
from .workflows.looking import LookWorkflow
from .workflows.preparing import build_validators, sandbox_for
from .workflows.temporal_tools import TemporalTool, activity_tool, half_of, workflow_tool
from .workflows.workflow import AgentWorkflow

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

__all__ = ["PerdurePlugin", "activity_tool", "tool", "workflow_tool"]

_ORIGIN = "PerdurePlugin"
_SLOWEST_HEARTBEAT = timedelta(seconds=1)
"""At the SDK's default, a heartbeat would go just before its timeout, and a cancel would take as long."""


class PerdurePlugin(SimplePlugin):
    """Give it to `Worker(plugins=[...])`, or to a `Replayer`."""

    def __init__(
        self,
        *,
        tools: Sequence[Callable[..., Any] | TemporalTool] = (),
        plugins: Mapping[str, ModuleType] | None = None,
        name: str = "app",
        role: Literal["agents", "all"] = "all",
        settings: Settings | None = None,
        store: str | None = None,
        tracer_provider: "TracerProvider | None" = None,
        refuse_io: bool = False,
    ) -> None:
        """Every new session gets the `tools`, as a plugin called `name`, and the `plugins`, by their keys.

        `settings` and `store` stand in for the config file and `PERDURE_STORE`. With a
        `tracer_provider`, model calls and tools get spans. With `refuse_io`, I/O in a plugin's workflow
        half fails, as on Perdure's own worker. That adds an audit hook to your process and changes the
        class of `os.environ`, both for good.
        """
        own = [PluginDefinition.of(key, module, origin=_ORIGIN) for key, module in (plugins or {}).items()]
        own += [_plugin_of(name, tools)] if tools else []
        self._registry = load_plugins(settings=settings)
        for definition in own:
            _register(self._registry, definition)
        settings = settings or load_settings()
        entries = (*(Insert(plugin=definition.name) for definition in own), *settings.plugins)
        self._settings = settings.replace(plugins=entries)
        resolve(self._settings, self._registry, Options(), [])  # A clash shows now, and not in a session.
        build_validators(self._registry)
        if refuse_io:
            watch_for_io()
        self._role: Literal["agents", "all"] = role
        self._store, self._tracer_provider = store, tracer_provider
        self._servings: dict[str, Serving] = {}
        super().__init__(
            "perdure", version=version("perdure"), workflows=self._workflows, workflow_runner=self._runner
        )

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        serving = self._servings[config.get("task_queue", "")] = Serving(self._registry, self._role)
        theirs = config.get("activities", ())
        _check_activities(theirs, serving.names)
        config["activities"] = [*theirs, *serving.activities()]
        throttle = config.get("max_heartbeat_throttle_interval", _SLOWEST_HEARTBEAT)
        config["max_heartbeat_throttle_interval"] = min(throttle, _SLOWEST_HEARTBEAT)
        return super().configure_worker(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        tracing = None
        if self._tracer_provider:
            from .activities.tracing import Tracing

            tracing = Tracing(self._tracer_provider)
        store = await open_store(self._store)
        try:
            services = Services(self._settings, self._registry, store, Views(store, self._registry))
            self._servings[worker.task_queue].attach(services, tracing)
            refolding.offer(services.views.refold, worker.task_queue)
            async with cleaning_up(store):
                await next(worker)
        finally:
            await store.close()

    def _workflows(self, theirs: Sequence[type] | None) -> Sequence[type]:
        ours = {WORKFLOW_TYPE: AgentWorkflow, LOOK_TYPE: LookWorkflow} | self._registry.workflows()
        for each in theirs or ():
            if (kind := workflow._Definition.must_from_class(each).name) in ours:
                raise SetupError(
                    f"the workflow {each.__qualname__} has the type {kind!r}, which Perdure needs: "
                    "rename it, or give Perdure a Worker and task queue of its own"
                )
        return [*(theirs or ()), *ours.values()]

    def _runner(self, theirs: WorkflowRunner | None) -> WorkflowRunner:
        if theirs is None or isinstance(theirs, SandboxedWorkflowRunner):
            return sandbox_for(self._registry, theirs)
        return theirs


def _plugin_of(name: str, tools: Sequence[Callable[..., Any] | TemporalTool]) -> PluginDefinition:
    temporal = [each for each in tools if isinstance(each, TemporalTool)]
    functions = tuple(each for each in tools if not isinstance(each, TemporalTool))
    names = [each.name for each in temporal]
    for function in functions:
        if not (marked := [mark.name for mark in marks_of(function) if isinstance(mark, Tool)]):
            raise SetupError(
                f"{function!r} is not a tool: use @tool, or pass it to activity_tool or workflow_tool"
            )
        names += marked
    if twice := sorted({each for each in names if names.count(each) > 1}):
        raise SetupError(f"more than one tool is named {', '.join(twice)}: give each its own `name`")
    half = half_of(temporal) if temporal else None
    return PluginDefinition(
        name, "The application's own tools.", half=half, functions=functions, origin=_ORIGIN
    )


def _register(registry: Registry, definition: PluginDefinition) -> None:
    """A process has one registry, so two sets of tools need two names. The same set may come again."""
    name, known = definition.name, registry.plugins.get(definition.name)
    if known and (known.origin != _ORIGIN or known.tool_specs(name) != definition.tool_specs(name)):
        raise SetupError(
            f"this process already has a plugin named {name!r}, from {known.origin}: use another name"
        )
    registry.add(definition)


def _check_activities(theirs: Sequence[Callable[..., Any]], ours: set[str]) -> None:
    names = {activity._Definition.must_from_callable(each).name for each in theirs}
    if None in names:
        raise SetupError(
            "Perdure needs the worker's one dynamic activity: give it a Worker and task queue of its own"
        )
    if clashes := sorted(name for name in ours if name in names):
        raise SetupError(
            f"Perdure needs the names of some of the worker's activities: {', '.join(clashes)}. "
            "Rename them, or give Perdure a Worker and task queue of its own"
        )
