"""Plan mode: the agent explores, and changes nothing until the user approves its plan."""

from typing import Annotated

from pydantic import Field, JsonValue

from ...plugin import (
    INVALID_ARGS,
    Call,
    Draft,
    Message,
    Plugin,
    Question,
    ToolError,
    command,
    fact,
    hook,
    hooks,
    on_compose,
    one_line,
    tool,
)
from .records import PlanMode, PlanState, PlanSwitch


@on_compose
def only_at_the_top(draft: Draft) -> None:
    if draft.depth:
        draft.hide("exit_plan_mode")


class Plan(Plugin):
    state: PlanState

    def start(self) -> None:
        self.agent.tools.need(lambda spec: spec.plugin == self.entry.id and self.state.used)

    @command("plan")
    def plan(self, args: str) -> str:
        """/plan [message]: plan before changing anything. /plan off: stop planning."""
        active = args.casefold() != "off"
        self._switch(active)
        if active and args.casefold() not in ("", "on"):
            self.agent.steer(Message.of(args))
        when = "" if self.state.active == active else " from the next step"
        return f"Plan mode is {'on' if active else 'off'}{when}."

    @tool(summary="plan", on_demand="for plan mode")
    async def exit_plan_mode(
        self, call: Call, plan: Annotated[str, Field(description="Markdown that opens with a `#` title.")]
    ) -> str:
        """Show your plan to the user, and wait for their decision. Only for use in plan mode."""
        if not self.state.active:
            raise ToolError("plan mode is off, so no plan needs approval.", code="NOT_IN_PLAN_MODE")
        heading = plan.strip().partition("\n")[0]
        if not (heading.startswith("#") and (title := one_line(heading.lstrip("#"), 200))):
            raise ToolError("the plan must open with a `#` title.", code=INVALID_ARGS)
        question = Question(id=call.key, kind="plan", title=title, detail=plan, choices=("approve", "reject"))
        answer = await self.agent.questions.ask(call, question)
        remark = f"\nThey said: {answer.text}" if answer.text else ""
        if answer.choice != "approve":
            advice = "Revise the plan." if remark else "Ask them what should change."
            return f"The user did not approve the plan. {advice}{remark}"
        self._switch(False)
        return f"The user approved the plan, and plan mode ends with this step. Carry the plan out.{remark}"

    @hook(hooks.PRE_STEP)
    async def apply_switch(self, _: hooks.PreStep, next: hooks.Next[object]) -> object:
        if self.state.wanted != self.state.active:
            self.agent.log.emit(PlanMode(active=self.state.wanted))
        return await next()

    @fact
    def mode(self) -> str | None:
        return self.text("on" if self.state.active else "off") if self.state.used else None

    def report(self) -> JsonValue:
        return {"active": True} if self.state.wanted else None

    def describe(self) -> str | None:
        return "Read-only until a plan is approved." if self.state.wanted else None

    def _switch(self, active: bool) -> None:
        """The calls of a step run under the mode that the model was told of when it made them."""
        if active != self.state.wanted:
            kind = PlanSwitch if self.agent.phase == "running" else PlanMode
            self.agent.log.emit(kind(active=active))
