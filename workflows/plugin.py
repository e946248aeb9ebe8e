"""The deterministic half of a plugin, and how an agent gets its plugins."""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, get_type_hints

from pydantic import JsonValue

from ..core.activity_types import Effect, In, Out, RunEffect
from ..core.composition import Entry
from ..core.errors import SetupError
from ..core.extension import F, Listens, Mark, Tool, marking
from ..core.messages import Message, Source
from ..core.registry import DeterministicHalf, PluginDefinition, Registry
from ..core.tools import ToolSpec
from ..core.wire import CommandInfo
from .agent import Agent
from .call import Call, Offered
from .guard import invoke, invoke_now
from .prompt import marked, render
from .scope import Scope

GUIDANCE_ORDER = 100
"""Where a plugin's prompt named `section` goes in the system prompt."""


class Plugin(DeterministicHalf):
    """One instance serves one agent for one run of its workflow.

    Annotate `config` with a pydantic model and `state` with a `Folded` class to get them. Only
    folded state outlives the run: anything else on `self` is gone when it continues as new.
    """

    config: Any
    state: Any

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        hints = get_type_hints(cls)
        cls.Config = None if hints["config"] is Any else hints["config"]
        cls.State = None if hints["state"] is Any else hints["state"]

    def __init__(self, agent: Agent, entry: Entry, config: Any, state: Any) -> None:
        self.agent = agent
        self.entry = entry
        self.config = config
        self.state = state

    def start(self) -> None:
        """Called at the start of every run. Start timers and watchers here, and log nothing."""

    async def stop(self) -> None:
        """Called when the session closes, once its last turn has ended."""

    def busy(self) -> bool:
        """Whether work of its own is under way that will wake the agent. `wait` and `once` wait for it."""
        return False

    def report(self) -> JsonValue:
        """What `status` shows under the entry's id. It is called often, so keep it small."""
        return None

    def describe(self) -> str | None:
        """Plain text for the workflow's current details in the Temporal UI."""
        return None

    def text(self, prompt: str, /, **values: object) -> str:
        """One of the plugin's prompt templates, filled in."""
        return render(self.entry.prompts[prompt], values)

    def message(self, text: str, *, id: str = "", mark: bool = False) -> Message:
        """A message from this plugin. With `mark`, `shows` can later tell if the model still sees it."""
        source = marked(self.entry.id, text) if mark else Source(kind="plugin", name=self.entry.id)
        return Message.of(text, id=id, source=source)

    def shows(self, text: str) -> bool:
        """Whether this is the plugin's last marked message that is still on the surface."""
        return self.agent.state.mark_of(self.entry.id) == marked(self.entry.id, text).mark

    async def run(
        self, effect: Effect[In, Out], request: In, *, scope: Scope | None = None, summary: str | None = None
    ) -> Out:
        """Run one of the plugin's effects. Raises `ActivityFailed`, or `Cancelled` through `scope`."""
        agent = self.agent
        head = await agent.log.flush(scope)
        try:
            return await agent.activities.run(
                Effect(effect.name, RunEffect, effect.returns),
                RunEffect(request=request.to_data(), plugin=self.entry.id, head=head),
                scope=scope,
                workspace=agent.state.options.workspace if effect.place == "workspace" else None,
                summary=summary,
            )
        except Exception:
            if scope:
                scope.check()
            raise


@dataclass(frozen=True)
class _Section(Mark):
    order: int


def section(order: int) -> Callable[[F], F]:
    """The method returns a template for the system prompt, or None. `{{cwd}}` and `{{model}}` are known."""
    return marking(_Section(order))


@dataclass(frozen=True)
class _Fact(Mark):
    pass


def fact(method: F) -> F:
    """The method returns a line for the runtime context, or None."""
    return marking(_Fact())(method)


@dataclass(frozen=True)
class _Command(Mark):
    name: str


def command(name: str) -> Callable[[F], F]:
    """The method is a slash command: `(args: str) -> str | None`. Its docstring is the help."""
    return marking(_Command(name))


@dataclass(frozen=True)
class _Signal(Mark):
    name: str
    kind: Any
    reopens: bool


def signal(name: str, kind: Any, *, reopens: bool = True) -> Callable[[F], F]:
    """The method handles a signal whose argument is a `kind`. It is synchronous, and raises to refuse.

    One that arrives while the session closes resumes it. Without `reopens` it waits for the next resume.
    """
    return marking(_Signal(name, kind, reopens))


def install(agent: Agent, registry: Registry) -> None:
    """Give an agent the plugins and tools that its log names, and no others."""
    composition = agent.state.composition
    for entry in composition.entries:
        if guidance := entry.prompts.get("section"):
            agent.prompt.add_section(GUIDANCE_ORDER, lambda guidance=guidance: guidance)
        if entry.in_workflow:
            _instantiate(agent, entry, registry.require(entry, agent.id))
    for spec in composition.tools:
        entry = composition.entry(spec.plugin)
        agent.tools.add(_offer(agent, spec, registry.plugins.get(entry.plugin) if entry else None))


def start(agent: Agent) -> None:
    for plugin in agent.plugins.values():
        invoke_now(plugin.start)


def _instantiate(agent: Agent, entry: Entry, definition: PluginDefinition) -> None:
    if definition.half is None or not issubclass(definition.half, Plugin):
        raise SetupError(f"the plugin {entry.plugin!r} lost its Plugin class: perdure recover {agent.id}")
    config, state = definition.config.model_validate(entry.config), agent.log.fold.plugins.get(entry.id)
    plugin = agent.plugins[entry.id] = invoke_now(definition.half, agent, entry, config, state)
    for mark, name in definition.marked_methods(Mark):
        method = getattr(plugin, name)
        match mark:
            case Listens(hook=hook):
                agent.hooks.on(hook, method)
            case _Section(order=order):
                agent.prompt.add_section(order, method)
            case _Fact():
                agent.prompt.add_fact(method)
            case _Command():
                agent.commands.add(CommandInfo(name=mark.name, help=inspect.getdoc(method) or ""), method)
            case _Signal():
                agent.signals.on(mark.name, mark.kind, method)
                if not mark.reopens:
                    agent.signals.passive.add(mark.name)


def _offer(agent: Agent, spec: ToolSpec, definition: PluginDefinition | None) -> Offered:
    marks = [*definition.marked(Tool), *definition.marked_methods(Tool)] if definition else []
    tool = next((mark for mark, _ in marks if mark.name == spec.name), None)
    classify = tool.parallel if tool and callable(tool.parallel) and spec.mode == "classified" else None
    if spec.place != "workflow":
        return Offered(spec, classify=classify)
    if tool is None:
        raise SetupError(
            f"the plugin {spec.plugin!r} lost its tool {spec.name!r}: perdure recover {agent.id}"
        )
    return Offered(spec, _body(agent.plugins[spec.plugin], tool), classify)


def _body(plugin: object, tool: Tool) -> Callable[[Call], Awaitable[object]]:
    return lambda call: invoke(tool.function, plugin, **tool.bind(call.arguments, call))
