"""A goal that the agent keeps working at, in rounds, until it is complete or stopped."""

from dataclasses import replace
from typing import Annotated, Literal, NoReturn

from pydantic import Field, JsonValue
from temporalio import workflow

from ...plugin import (
    INVALID_ARGS,
    CallConfig,
    Draft,
    EndReason,
    PerdureError,
    Plugin,
    ToolError,
    Typed,
    command,
    explain,
    hook,
    hooks,
    on_compose,
    one_line,
    tool,
)
from ..budget.records import BUDGET
from .records import Goal, GoalChanged, GoalPhase, GoalState

MAX_OBJECTIVE_CHARS = 20_000
PURPOSE = "keep working at a long task, turn after turn, until it is done"
OVER_BUDGET = "a budget stopped the agent"
Rounds = Annotated[int | None, Field(gt=0, le=100_000, description="Only if the user set a limit.")]


class Config(Typed):
    max_rounds: int = Field(default=256, gt=0)
    """For a goal that names no limit."""
    rounds_before_blocked: int = Field(default=3, ge=0)
    """The first round in which the model may give up by itself."""


@on_compose
def only_at_the_top(draft: Draft) -> None:
    if draft.depth:
        draft.omit("a subagent has no goals")


class Goals(Plugin):
    config: Config
    state: GoalState

    @tool(summary="objective", on_demand=PURPOSE)
    def create_goal(self, objective: str, max_goal_rounds: Rounds = None) -> JsonValue:
        """Set a goal: whenever your turn ends, you get another round, until you mark it complete.

        Only for a long task that the user has just asked you to see through. Say in the objective
        what counts as done.
        """
        self._require_person("create a goal")
        self._create(objective, max_goal_rounds)
        return self.get_goal()

    @tool(parallel=True, read_only=True, on_demand=PURPOSE)
    def get_goal(self) -> JsonValue:
        """Get the session's goal, with the id and revision that update_goal needs."""
        return {"goal": self.state.goal and self.state.goal.to_data()}

    @tool(summary="action", on_demand=PURPOSE)
    def update_goal(
        self,
        goal_id: str,
        revision: int,
        action: Literal["edit", "pause", "resume", "complete", "blocked"],
        objective: Annotated[str | None, Field(description="For edit.")] = None,
        max_goal_rounds: Rounds = None,
        blocked_reason: Annotated[str | None, Field(description="For blocked: what is in the way.")] = None,
    ) -> JsonValue:
        """Change the goal. Use edit, pause and resume only when the user asks for that."""
        goal = self._unfinished()
        if (goal_id, revision) != (goal.id, goal.revision):
            message = f"the goal is {goal.id} at revision {goal.revision}. Read it with get_goal."
            raise ToolError(message, code="GOAL_STALE")
        if action in ("edit", "pause", "resume"):
            self._require_person(f"{action} the goal")
        match action:
            case "edit":
                self._edit(objective, max_goal_rounds)
            case "pause":
                self._halt("paused", "the user asked for it")
            case "resume":
                self._resume(max_goal_rounds)
            case "complete":
                self._halt("complete", None)
            case "blocked":
                self._give_up(goal, blocked_reason)
        return self.get_goal()

    @command("goal")
    async def goal(self, args: str) -> str:
        """/goal OBJECTIVE: work at it until it is done. Also: /goal [pause|resume|clear|edit OBJECTIVE]."""
        if self.agent.winding_down:
            # The cancel came first, so it must not pause what this command starts.
            await workflow.wait_condition(lambda: not self.agent.winding_down)
        match args.casefold().split(maxsplit=1):
            case []:
                pass
            case ["pause"]:
                self._halt("paused", "the user asked for it")
            case ["resume"]:
                self._resume(None)
            case ["clear"]:
                self._set(None)
            # While there is no goal to edit, "edit the README" is an objective.
            case ["edit", *rest] if self._open or not rest:
                self._edit(args[len("edit") :], None)
            case _:
                self._create(args, None)
        return self.describe() or "There is no goal. Set one with /goal OBJECTIVE."

    @hook(hooks.STATUS)
    def pause_after_trouble(self, status: str) -> None:
        ending = self.agent.state.last_reason
        if status == "idle" and self._active and ending and ending.kind != "completed":
            self._halt("paused", _why(ending))

    @hook(hooks.REQUEST)
    async def resume_within_budget(self, step: hooks.Step, next: hooks.Next[CallConfig]) -> CallConfig:
        """A step has begun, so the budget was raised."""
        goal = self.state.goal
        if self.agent.state.in_step and goal and (goal.phase, goal.reason) == ("paused", OVER_BUDGET):
            self._set(goal.revised(phase="active", reason=None))
        return await next()

    @hook(hooks.PRE_STEP)
    async def skip_withdrawn(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        decision = await next()
        if not (
            isinstance(decision, hooks.Enter) and any(one.id in self._withdrawn for one in step.messages)
        ):
            return decision
        wanted = step.owed or any(one.id not in self._withdrawn for one in step.messages)
        kept = tuple(one for one in decision.messages if wanted and one.id not in self._withdrawn)
        return replace(decision, messages=kept)

    def start(self) -> None:
        self._withdrawn: set[str] = set()
        self.agent.tools.need(lambda spec: spec.plugin == self.entry.id and self.state.goal is not None)
        self.agent.spawn(self._run_rounds())

    def busy(self) -> bool:
        return self._active is not None

    def report(self) -> JsonValue:
        goal = self.state.goal
        return goal and goal.replace(objective=one_line(goal.objective, 500)).to_data()

    def describe(self) -> str | None:
        if (goal := self.state.goal) is None:
            return None
        reason = f" ({goal.reason})" if goal.reason else ""
        return (
            f"{goal.phase.capitalize()}{reason}, round {goal.rounds} of {goal.max_rounds}: {goal.objective}"
        )

    @property
    def _open(self) -> Goal | None:
        return goal if (goal := self.state.goal) and goal.phase != "complete" else None

    @property
    def _active(self) -> Goal | None:
        return goal if (goal := self.state.goal) and goal.phase == "active" else None

    async def _run_rounds(self) -> NoReturn:
        def due() -> Goal | None:
            return self._active if self.agent.phase == "idle" and not self.agent.closing else None

        while True:
            await workflow.wait_condition(lambda: due() is not None)
            if goal := due():
                self._next_round(goal)

    def _next_round(self, goal: Goal) -> None:
        if self.agent.inbox.next_turn:
            self.agent.wake()
        elif goal.rounds >= goal.max_rounds:
            self._halt("blocked", "its rounds are used up")
        else:
            try:
                self.agent.followup(self.message(self.text("round", **dict(goal), round=goal.rounds + 1)))
            except PerdureError as error:
                self._halt("paused", explain(error))
            else:
                self._set(goal.replace(rounds=goal.rounds + 1))

    def _create(self, objective: str, max_rounds: int | None) -> None:
        if goal := self._open:
            message = f"the goal {goal.id} is still {goal.phase}. Edit it, or end it with /goal clear."
            raise ToolError(message, code="GOAL_EXISTS")
        id = f"goal-{self.agent.state.next_seq}"
        self._set(Goal(id=id, objective=_checked(objective), max_rounds=max_rounds or self.config.max_rounds))

    def _edit(self, objective: str | None, max_rounds: int | None) -> None:
        goal = self._unfinished()
        text = goal.objective if max_rounds and not objective else _checked(objective or "")
        self._set(goal.revised(objective=text, max_rounds=max_rounds or goal.max_rounds))

    def _resume(self, max_rounds: int | None) -> None:
        goal = self._unfinished()
        limit = max_rounds or goal.max_rounds
        if limit <= goal.rounds:
            limit = goal.rounds + (max_rounds or min(goal.max_rounds, self.config.max_rounds))
        self._set(goal.revised(phase="active", reason=None, max_rounds=limit))

    def _give_up(self, goal: Goal, reason: str | None) -> None:
        if not (reason and reason.strip()):
            raise ToolError("say in blocked_reason what is in the way.", code=INVALID_ARGS)
        if not self.state.asked_by_person and goal.rounds < (first := self.config.rounds_before_blocked):
            message = f"a goal cannot be blocked before round {first}. Try another way first."
            raise ToolError(message, code="GOAL_TOO_EARLY")
        self._halt("blocked", reason)

    def _halt(self, phase: GoalPhase, reason: str | None) -> None:
        self._set(self._unfinished().revised(phase=phase, reason=reason and one_line(reason, 1000)))

    def _set(self, goal: Goal | None) -> None:
        self.agent.log.emit(GoalChanged(goal=goal))
        # A budget puts its round back, to go on with once it is raised.
        if goal is None or (goal.phase != "active" and goal.reason != OVER_BUDGET):
            self._withdraw_rounds()

    def _withdraw_rounds(self) -> None:
        """Those that the model has yet to read, whether they are queued or a step has claimed them."""
        state = self.agent.state
        unread = [*state.pending, *(message for _, message in state.claimed.values())]
        ids = [one.id for one in unread if (one.source.kind, one.source.name) == ("plugin", self.entry.id)]
        if ids and workflow.patched("withdraw-goal-rounds"):
            self._withdrawn |= {id for id in ids if not self.agent.inbox.remove(id)}
            if state.in_turn and state.step == 0:
                self.agent.spawn(self._wake_after_empty_turn())

    async def _wake_after_empty_turn(self) -> None:
        """A turn without a step starts no other, though a message may wait behind the round."""
        agent = self.agent
        await agent.when_idle()
        if agent.inbox.next_turn and (ending := agent.state.last_reason) and ending.kind == "completed":
            agent.wake()

    def _unfinished(self) -> Goal:
        if (goal := self._open) is None:
            raise ToolError("there is no unfinished goal.", code="NO_GOAL")
        return goal

    def _require_person(self, action: str) -> None:
        if not self.state.asked_by_person:
            raise ToolError(f"you can {action} only in a turn in which the user asks.", code="NEEDS_USER")


def _checked(objective: str) -> str:
    if not 0 < len(objective := objective.strip()) <= MAX_OBJECTIVE_CHARS:
        raise ToolError(f"give an objective of 1 to {MAX_OBJECTIVE_CHARS:,} characters.", code=INVALID_ARGS)
    return objective


def _why(ending: EndReason) -> str:
    if ending.code == BUDGET:
        return OVER_BUDGET
    match ending.kind:
        case "aborted":
            return "the session was closed" if ending.cause == "disposed" else "the turn was cancelled"
        case "max-tokens":
            return "a reply reached the output cap"
        case _:
            cause = ending.failure.message if ending.failure else ending.reason
            return cause or f"the turn ended as {ending.kind}"
