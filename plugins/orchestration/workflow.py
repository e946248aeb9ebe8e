"""The `workflow` tool: a script that fans work out to subagents, and returns what they found."""

from typing import Annotated

from pydantic import Field, JsonValue, ValidationError

from ...plugin import (
    INVALID_ARGS,
    Call,
    Plugin,
    Program,
    ProgramFunction,
    Programs,
    ProgramSource,
    Record,
    Subagents,
    ToolCall,
    ToolError,
    ToolOutput,
    aborted,
    explain,
    tool,
)
from ...plugin import events as ev
from .records import STEP_SCRIPT, Assignment, Config, ScriptLog, ScriptPhase

_HAND_OVER_TRIES = 10
"""A child that ends during a hand-over spoils it."""
_AGENT_PARAMETERS = ("prompt", "schema", "label", "phase", "provider", "model")
_FUNCTIONS = {
    "_agent": ProgramFunction(
        target="agent", parameters={name: name for name in _AGENT_PARAMETERS}, optional=_AGENT_PARAMETERS[1:]
    ),
    "phase": ProgramFunction(target="phase", parameters={"title": "title"}, is_note=True),
    "log": ProgramFunction(target="log", parameters={"text": "text"}, is_note=True),
}

# Misuse raises BaseException, so that it ends the script where a failed stage would only yield None.
_PRELUDE = """
import asyncio, json, re

async def agent(prompt, schema=None, label=None, phase=None, provider=None, model=None):
    try:
        answer = await _agent(prompt, schema, label, phase, provider, model) or ""
    except RuntimeError as error:
        print(error)
        return None
    return answer if schema is None else json.loads(answer)

def _callable(value):
    return type(value).__name__ in ("function", "builtin_function_or_method", "type", "partial")

def _awaitable(value):
    return type(value).__name__ in ("coroutine", "Task")

async def _outcome(work, *values):
    try:
        result = work(*values) if _callable(work) else work
        return await result if _awaitable(result) else result
    except Exception as error:
        print(f"A stage failed: {type(error).__name__}: {error}")
        return None

async def _through(value, stages):
    for stage in stages:
        value = await _outcome(stage, value)
        if value is None:
            break
    return value

def _listed(name, items):
    if isinstance(items, str) or len(items := list(items)) > 4096:
        raise BaseException(f"{name}() takes a list of at most 4096 items")
    return items

async def parallel(functions):
    functions = _listed("parallel", functions)
    if not all([_callable(each) or _awaitable(each) for each in functions]):
        raise BaseException("parallel() takes functions, or calls that are not yet awaited")
    return list(await asyncio.gather(*[_outcome(each) for each in functions]))

async def pipeline(items, *stages):
    if not stages or not all([_callable(stage) for stage in stages]):
        raise BaseException("pipeline() takes the items, and then one function for each stage")
    return list(await asyncio.gather(*[_through(item, stages) for item in _listed("pipeline", items)]))
"""


class Meta(Record):
    name: str = ""
    description: str = ""


class Scripts(Programs):
    phase: str | None = None

    def apply(self, event: ev.Event) -> None:
        super().apply(event)
        if isinstance(event.body, ScriptPhase):
            self.phase = event.body.text
        elif isinstance(event.body, ev.StepEnd):
            self.phase = None


class Orchestration(Plugin):
    config: Config
    state: Scripts

    def start(self) -> None:
        team, depth = self.agent.plugin(Subagents), self.agent.state.session.delegation_depth or 0
        if team is None or depth >= team.config.max_depth:
            self.agent.tools.remove("workflow")
        else:
            self._team = team

    @tool(on_demand="run a script that fans work out to many subagents")
    async def workflow(
        self,
        call: Call,
        script: str,
        meta: Meta | None = None,
        args: Annotated[JsonValue, Field(description="The script's `args`.")] = None,
    ) -> ToolOutput:
        """Run a Python script that coordinates many subagents, and get what it returns. It has only:
        - await agent(prompt, schema=None, label=None, model=None): the answer, as data if given a JSON Schema
        - await parallel([agent(...), ...]): all the results
        - await pipeline(items, *stages): each item goes through each `stage(value)` at its own pace
        - phase(title), log(text): progress for the user
        A failed agent or stage yields None."""
        source = ProgramSource(code=script, prelude=_PRELUDE, functions=_FUNCTIONS, inputs={"args": args})
        program = Program(self, self.state, STEP_SCRIPT, call, source)
        try:
            output = await self._drive(program)
        except Exception:
            self._abandon(program)
            raise
        self._abandon(program)
        return output

    def report(self) -> JsonValue:
        mine = self.state.run_by("workflow")
        counts: dict[str, JsonValue] = {
            "working": sum(len(position.open) for position in mine),
            "ended": sum(position.ended for position in mine),
            "failed": sum(position.failed for position in mine),
        }
        return {"phase": self.state.phase, **counts} if mine else None

    async def _drive(self, program: Program) -> ToolOutput:
        call, at_once = program.call, self.config.max_at_once
        while True:
            await self._continue_if_due(call)
            self._collect(program)
            step = await program.advance(at_once - len(program.position.open))
            for note in step.notes:
                kind = ScriptPhase if note.kind == "phase" else ScriptLog
                self.agent.log.emit(kind(parent=call.key, text=note.text))
            if step.output:
                return step.output
            for block in step.calls:
                self._launch(program, block)
            if not step.more or len(program.position.open) == at_once:
                await call.wait(lambda: any(map(self._team.ending, program.position.open)))

    async def _continue_if_due(self, call: Call) -> None:
        """A child that is being started keeps the run from continuing, so start no more until it has."""
        agent = self.agent
        for _ in range(_HAND_OVER_TRIES):
            await call.scope.wait(lambda: not (call.alone and agent.held_back))
            await call.checkpoint()

    def _launch(self, program: Program, block: ToolCall) -> None:
        if block.blob:
            raise ToolError("a prompt may have at most 256 KiB. Name a file instead.", code=INVALID_ARGS)
        try:
            task = Assignment.model_validate_json(block.arguments)
        except ValidationError as error:
            raise ToolError(f"the script misused agent(): {explain(error)}", code=INVALID_ARGS) from None
        if task.provider and not task.model:
            raise ToolError("the script misused agent(): a provider needs a model", code=INVALID_ARGS)
        model = f"{task.provider}/{task.model}" if task.provider else task.model
        self._team.launch(
            block.id, task.prompt, label=task.label, model=model, output_schema=task.answer_schema
        )
        program.log_start(block)

    def _collect(self, program: Program) -> None:
        for block in list(program.position.open.values()):
            if ending := self._team.ending(block.id):
                failure = ToolOutput.failed(f"the subagent {ending.outcome}", "SUBAGENT_FAILED")
                program.log_result(block, ToolOutput(content=ending.content) if ending.completed else failure)
                self._team.forget(block.id)

    def _abandon(self, program: Program) -> None:
        """No child outlives its script."""
        self._collect(program)
        for block in list(program.position.open.values()):
            program.log_result(block, aborted(dispatched=True))
            self._team.forget(block.id)
