"""Code mode: the model calls the tools from a Python program, and sees only what that prints or returns."""

from collections.abc import Sequence
from typing import Annotated

from pydantic import Field, JsonValue

from ...plugin import (
    GUIDANCE_ORDER,
    Agent,
    Call,
    Plugin,
    Program,
    Programs,
    ProgramSource,
    Scheduler,
    ToolCall,
    ToolOutput,
    Verbatim,
    section,
    tool,
)
from .records import STEP_PROGRAM, Config
from .signatures import Signature, signatures_of

RUN_CODE = "run_code"
PAGE_CALLS = 50
"""The results of one page must fit in a history that was nearly due to continue when the page began."""
_PRELUDE = "import asyncio, json, re\nToolError = RuntimeError"
_PARKED = "program"


class Code(Plugin):
    config: Config
    state: Programs

    def start(self) -> None:
        if not self.config.native:
            self.agent.tools.show_only(lambda spec: spec.name == RUN_CODE)

    @section(GUIDANCE_ORDER + 50)
    def functions(self) -> str:
        returns = self.config.returns
        deferred = {spec.name for spec in self.agent.tools.specs() if self.agent.tools.is_deferred(spec)}
        loaded = (each for each in self._signatures() if each.tool.name not in deferred)
        declared = (each.declaration(returns.get(each.tool.name)) for each in loaded)
        return Verbatim(self.text("functions", functions="\n\n".join(declared)))

    @tool(summary="description")
    async def run_code(
        self,
        call: Call,
        code: Annotated[str, Field(description="The program. It may use `await` and `return` anywhere.")],
        description: Annotated[str | None, Field(description="What it does, in a few words.")] = None,
    ) -> ToolOutput:
        """Run a Python program that calls the functions declared in the system prompt.

        You get only what it prints and returns.
        """
        functions = {each.name: each.function for each in self._signatures()}
        source = ProgramSource(code=code, prelude=_PRELUDE, functions=functions)
        program = Program(self, self.state, STEP_PROGRAM, call, source)
        await self._dispatch(program, list(program.position.open.values()))
        while True:
            call.scope.check()
            await call.checkpoint()
            step = await program.advance(PAGE_CALLS)
            if step.output:
                return step.output.replace(concludes_turn=program.position.concludes_turn or None)
            await self._dispatch(program, step.calls)

    def report(self) -> JsonValue:
        calls = [position.ended for position in self.state.run_by(RUN_CODE)]
        return {"calls": sum(calls)} if calls else None

    def _signatures(self) -> list[Signature]:
        return signatures_of(spec for spec in self.agent.tools.specs() if spec.name != RUN_CODE)

    async def _dispatch(self, program: Program, blocks: Sequence[ToolCall]) -> None:
        parent = program.call
        calls = [_InnerCall(self.agent, parent, block) for block in blocks]
        for call in calls:
            if call.key in program.position.open:
                call.take_over()

        def on_start(call: Call) -> None:
            if not call.resumed:
                program.log_start(call.block)
            overlaps = call is not calls[-1] and call.tool is not None and call.tool.is_parallel(call)
            call.alone = parent.alone and len(program.position.open) == 1 and not overlaps

        def on_commit(call: Call, output: ToolOutput) -> None:
            program.log_result(call.block, output, call.held_ms)

        await Scheduler(self.agent, calls, parent.scope, on_start=on_start, on_commit=on_commit).run()


class _InnerCall(Call):
    """A call that waits long, as for an approval, lets the run continue as new, like one of the model's.

    How far it had come travels to the next run in the grants of the program's own call.
    """

    def __init__(self, agent: Agent, parent: Call, block: ToolCall) -> None:
        super().__init__(agent, block.id, block, parent=parent)
        self._program = parent

    async def checkpoint(self) -> None:
        if self.alone:
            self._program.grants[_PARKED] = {"executing": self.executing, "grants": self.grants}
            await self._program.checkpoint()

    def take_over(self) -> None:
        match self._program.grants[_PARKED]:
            case {"executing": bool(executing), "grants": dict(grants)}:
                self.resumed, self.executing, self.grants = True, executing, grants
            case parked:
                raise ValueError(f"a program's open call was carried over as {parked!r}")
