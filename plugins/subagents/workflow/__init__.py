"""Delegates work to child agents, in the foreground or the background."""

from typing import Annotated, Literal

from pydantic import Field, JsonValue

from ....plugin import (
    INVALID_ARGS,
    Call,
    Cancel,
    Cancelled,
    CancelLike,
    Draft,
    Plugin,
    Text,
    ToolError,
    ToolFault,
    ToolOutput,
    hook,
    hooks,
    on_compose,
    section,
    signal,
    text_of,
    tool,
)
from ....plugin import events as ev
from ...claude_code.records import AgentType, Known
from ...plan.records import PlanMode
from ..records import NEWS_SIGNAL, SURVEY, Config, Ending, Family, Mode, News, Survey
from .children import Children, Task, tell
from .listening import Listener
from .reporting import Reporter

Description = Annotated[str, Field(description="A few words that name the task.")]
Words = Annotated[str, Field(pattern=r"\S")]

_DELEGATING = ("subagent", "subagent_fork")
_MANAGING = "manage the subagents that you started"
_SHOWN = 20


@on_compose
def fit_tools(draft: Draft) -> None:
    config = draft.config(Config)
    if not draft.depth:
        draft.hide("report")
    if draft.depth >= config.max_depth:
        draft.hide(*_DELEGATING, "send_message", "interrupt_agent", "list_agents")
    if not config.continuable:
        draft.hide("send_message")
    for name in draft.tools.keys() & _DELEGATING:
        spec = draft.tools[name]
        fields = spec.parameters["properties"]
        assert isinstance(fields, dict)
        fields = fields | {"run_in_background": {"type": "boolean", "default": config.continuable}}
        fields.pop("subagent_type", None)
        if fields.pop("preset", None) and config.presets:
            choices: dict[str, JsonValue] = {} if "*" in config.presets else {"enum": list(config.presets)}
            fields["preset"] = {"type": "string", "description": "Its preset, if not yours."} | choices
        draft.tools[name] = spec.replace(parameters=spec.parameters | {"properties": fields})


class Subagents(Plugin):
    """Another plugin can run one-shot children with `launch`, `ending`, `cancel` and `forget`.

    Each takes a key that is unique in the session and steady across runs, such as one derived
    from `call.key`, and each is safe to repeat.
    """

    config: Config
    state: Family

    def start(self) -> None:
        self._children = Children(self)
        self._listener = Listener(self, self._children)
        self._reporter = Reporter(self.agent, self.state.role, self.state) if self.state.role else None
        if role := self.state.role:
            self.agent.tools.show_only(lambda spec: spec.name != "report" or role.continuable)

    async def stop(self) -> None:
        await self._children.close()
        await self._listener.close()
        if self._reporter:
            self._reporter.settle()

    def busy(self) -> bool:
        return bool(self.state.working)

    def report(self) -> JsonValue:
        if not self.state.working:
            return None
        shown = [self.state.children[id] for id in list(self.state.working)[:_SHOWN]]
        return {"working": len(self.state.working), "agents": [{"id": c.id, "label": c.label} for c in shown]}

    def describe(self) -> str:
        return "\n".join(f"{id}  {self.state.children[id].label}" for id in list(self.state.working)[:_SHOWN])

    def launch(
        self,
        key: str,
        prompt: str,
        *,
        label: str = "",
        model: str | None = None,
        preset: str | None = None,
        output_schema: dict[str, JsonValue] | None = None,
    ) -> str:
        """Start a child unless the key has one, and return its id. Raises `ToolError` at a limit."""
        return self._children.start(key, Task(prompt, label, model, preset, output_schema), "scripted")

    def ending(self, key: str) -> Ending | None:
        """None until the child has ended. It reads folded state, so it suits `call.wait`."""
        child = self.state.children.get(self._children.id_of(key))
        return child.ending if child else None

    def cancel(self, key: str) -> None:
        """Stop the child and its descendants. Its ending follows."""
        self._children.stop(self._children.id_of(key))

    def forget(self, key: str) -> None:
        """Drop the child from folded state, and stop it if it is working. Do not use the key again."""
        self._children.drop(self._children.id_of(key))

    @tool(parallel=True, summary="description")
    async def subagent(
        self,
        call: Call,
        prompt: Words,
        description: Description = "",
        run_in_background: bool | None = None,
        preset: str | None = None,
        subagent_type: str | None = None,
    ) -> ToolOutput:
        """Give a task to another agent in this workspace. It sees only your prompt, so make that complete.
        In the background it returns an id, and the answer comes as a message: do not poll for it."""
        if preset and not {preset, "*"} & set(self.config.presets):
            allowed = ", ".join(self.config.presets) or "none, so leave `preset` out"
            raise ToolError(f"the presets that you can choose are: {allowed}", code=INVALID_ARGS)
        role = self._definition(subagent_type) if subagent_type else None
        task = Task(prompt, description, role and self._model_for(role), preset, role=role)
        return await self._delegate(call, task, run_in_background)

    @tool(parallel=True, summary="description", on_demand="start a subagent that sees this conversation")
    async def subagent_fork(
        self, call: Call, prompt: Words, description: Description = "", run_in_background: bool | None = None
    ) -> ToolOutput:
        """Like `subagent`, but it also sees this conversation's finished turns (not the current one)."""
        return await self._delegate(call, Task(prompt, description, fork=True), run_in_background)

    @tool(summary="message", on_demand=_MANAGING)
    async def send_message(self, call: Call, subagent_id: str, message: Words) -> str:
        """Give a background subagent its next turn, even if it has finished. It answers by a message."""
        child = self.state.children.get(subagent_id)
        if child is None or child.mode != "continuable":
            raise ToolError(
                f"{subagent_id!r} is not a subagent of yours that takes messages. See list_agents.",
                code=INVALID_ARGS,
            )
        await self._children.ask(child, message, call.key)
        return f"Delivered to {child.id}."

    @tool(on_demand=_MANAGING)
    async def interrupt_agent(self, call: Call, agent_id: str) -> str:
        """Cancel the current turn of a subagent, at any depth. Its queue and its own subagents remain."""
        if agent_id not in self.state.children:
            below = await self.run(SURVEY, Survey(descendants=True), scope=call.scope)
            if all(agent.id != agent_id for agent in below.agents):
                raise ToolError(
                    f"{agent_id!r} is not a subagent of yours. See list_agents.", code=INVALID_ARGS
                )
        await self._children.launched(agent_id)
        if await tell(agent_id, "cancel", Cancel(cause="parent", keep_inbox=True)):
            return f"Interrupted {agent_id}."
        return f"{agent_id} was not running."

    @tool(parallel=True, read_only=True, on_demand=_MANAGING)
    async def list_agents(
        self, call: Call, scope: Literal["children", "descendants"] = "children"
    ) -> ToolOutput:
        """List your subagents. Each is running, idle, or ready (finished; a message resumes it)."""
        await self._children.launched()
        found = await self.run(SURVEY, Survey(descendants=scope == "descendants"), scope=call.scope)
        lines = [f"{'  ' * (a.depth - 1)}{a.id} [{a.status}] {a.label}" for a in found.agents]
        return ToolOutput.of("\n".join(lines) or "You have no subagents.", value=found.to_data()["agents"])

    @tool(name="report")
    def report_to_parent(self, output: Words) -> str:
        """Tell the agent that started you something that should not wait for your final answer."""
        if not (self._reporter and self.state.role and self.state.role.continuable):
            raise ToolError("nobody takes reports from you. Put it in your final answer.")
        self._reporter.report(output)
        return "Reported."

    @section(110)
    def role(self) -> str | None:
        return self.entry.prompts["child"] if self.state.role else None

    @signal(NEWS_SIGNAL, News, reopens=False)
    def hear(self, news: News) -> None:
        self._listener.hear(news)

    @signal("cancel", CancelLike | None)
    def cancel_all(self, request: Cancel | None) -> None:
        """A cancel that keeps the inbox is about one turn, so work in the background goes on."""
        if not (request and request.keep_inbox):
            self._children.stop(*self.state.working)

    @hook(hooks.CREATED)
    async def catch_up(self, source: str) -> None:
        if source == "resume":
            await self._listener.catch_up()

    @hook(hooks.EVENT)
    def pass_on_restrictions(self, event: ev.Event) -> None:
        if self.state.working and isinstance(event.body, ev.SessionConfigured | PlanMode):
            self._children.restrict()
        elif isinstance(event.body, ev.SessionMoved):
            self._children.relocate()

    @hook(hooks.RESULT)
    def release(self, call: Call, _: ToolOutput) -> None:
        """An answer is kept until the very step that logs it as a result."""
        child = self.state.children.get(self._children.id_of(call.key)) if call.name in _DELEGATING else None
        if child and child.mode == "foreground":
            self._children.drop(child.id)

    def _definition(self, name: str) -> AgentType:
        known = next((one for one in self.agent.log.fold.plugins.values() if isinstance(one, Known)), Known())
        if (role := known.agent(name)) is None:
            names = ", ".join(one.name for one in known.finding.agents)
            raise ToolError(f"leave `subagent_type` out, or choose one of: {names}", code=INVALID_ARGS)
        return role

    def _model_for(self, role: AgentType) -> str | None:
        """A Claude model is asked for only where the parent gets one."""
        config = self.agent.state.header and self.agent.state.header.config
        if role.model or not (role.claude_model and config and (config.model or "").startswith("claude-")):
            return role.model
        return (
            role.claude_model
            if self.agent.state.options.base_url
            else f"{config.provider}/{role.claude_model}"
        )

    async def _delegate(self, call: Call, task: Task, background: bool | None) -> ToolOutput:
        mode: Mode = "foreground"
        if background or (background is None and self.config.continuable):
            mode = "continuable" if self.config.continuable else "background"
        id = self._children.start(call.key, task, mode)
        if mode != "foreground":
            return ToolOutput.of(self.text("started", id=id), value={"id": id}, meta={"subagent": id})
        try:
            await call.wait(lambda: self.ending(call.key))
        except Cancelled:
            self._children.stop(id)
            if not self.agent.closing:
                await self._children.ended(id)
            raise
        ending = self.ending(call.key)
        assert ending is not None
        return _result(id, ending)


def _result(id: str, ending: Ending) -> ToolOutput:
    meta: dict[str, JsonValue] = {"subagent": id}
    if ending.completed:
        content = ending.content or (Text(text="The subagent finished without a message."),)
        return ToolOutput(content=content, meta=meta)
    lead = f"Error: the subagent {ending.outcome}."
    lead += " Its last message:\n\n" if text_of(ending.content) else ""
    fault = ToolFault(name="ToolError", code="SUBAGENT_FAILED")
    return ToolOutput(content=(Text(text=lead), *ending.content), error=fault, meta=meta)
