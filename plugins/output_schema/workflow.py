"""Makes the final answer JSON that satisfies the session's `output_schema`."""

from typing import TypeVar

from pydantic_core import to_json

from ...plugin import (
    ActivityFailed,
    Effect,
    Failure,
    ModelError,
    Nothing,
    Plugin,
    Record,
    Verbatim,
    hook,
    hooks,
    section,
)
from ...plugin.events import AnswerSet
from .records import CHECK_ANSWER, CHECK_SCHEMA, AnswerRejected, Config, Rejections

Out = TypeVar("Out", bound=Record)


class OutputSchema(Plugin):
    config: Config
    state: Rejections

    @property
    def _wanted(self) -> bool:
        return self.agent.state.options.output_schema is not None

    @section(900)
    def format(self) -> str | None:
        schema = self.agent.state.options.output_schema
        return None if schema is None else Verbatim(self.text("format", schema=to_json(schema).decode()))

    @hook(hooks.PRE_STEP)
    async def check_schema(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        """A bad schema should fail the turn before the work, and not after it."""
        if self._wanted and self.state.unchecked and step.step == 1 and step.messages:
            await self._check(CHECK_SCHEMA)
        return await next()

    @hook(hooks.TURN_STOPPING)
    async def check_answer(self, _: int) -> None:
        agent = self.agent
        if not self._wanted or agent.inbox.next_step:
            return
        verdict = await self._check(CHECK_ANSWER)
        if not verdict.problems:
            agent.log.emit(AnswerSet(content=verdict.answer))
            return
        agent.log.emit(AnswerRejected(problems=verdict.problems))
        agent.log.emit(AnswerSet(content=()))
        if self.state.count > self.config.retries:
            message = f"the answer does not satisfy the output schema: {'; '.join(verdict.problems)}"
            raise ModelError(Failure(message=message, code="INVALID_OUTPUT"))
        problems = "\n".join(f"- {problem}" for problem in verdict.problems)
        agent.scope.check()
        agent.inject(self.message(self.text("rejected", problems=problems)))

    async def _check(self, effect: Effect[Nothing, Out]) -> Out:
        try:
            return await self.run(effect, Nothing(), scope=self.agent.scope)
        except ActivityFailed as error:
            self.agent.log.emit(AnswerSet(content=()))
            raise ModelError(Failure(message=str(error), code=error.code)) from None
