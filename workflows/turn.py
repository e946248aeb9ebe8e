"""A turn: its steps, from the first claim to the reason that it ends with."""

from ..core import events as ev
from ..core.errors import Failure, ModelError
from ..core.logs import note, warn
from ..core.records import explain
from . import hooks
from .agent import Agent
from .inbox import return_claimed
from .prompt import Assembly
from .questions import withdraw_questions
from .relocation import FolderMissing
from .request import get_reply
from .scheduler import answer_open_calls, run_open_calls


async def run_turn(agent: Agent) -> bool:
    """Run a turn, or the rest of the open one. Returns whether another may follow at once."""
    state, scope = agent.state, agent.scope
    try:
        if not state.in_turn:
            agent.log.emit(ev.TurnStart(turn=state.turn + 1))
        reason = await _run_steps(agent)
    except Exception as error:
        if cancel := scope.request:
            reason = ev.EndReason(kind="aborted", cause=cancel.cause, reason=cancel.reason, code=cancel.code)
        else:
            reason = ev.EndReason(kind="error", failure=_report(agent, error))
    if not state.in_turn:
        return False
    try:
        return_claimed(agent.log)
        agent.log.emit(ev.TurnEnd(turn=state.turn, reason=reason))
    except Exception as error:
        _report(agent, error)
        state.in_turn = state.in_step = False
        return False
    note("turn ended", session=agent.id, turn=state.turn, step=state.step, reason=reason.kind)
    return state.step > 0 and reason.kind in ("completed", "max-tokens") and not scope.cancelled


async def _run_steps(agent: Agent) -> ev.EndReason:
    state, scope, progress = agent.state, agent.scope, agent.driver.progress
    while True:
        if state.in_step:
            await _run_step(agent, None, None)
        else:
            await agent.continuation.checkpoint()
            await agent.relocation.settle()
            scope.check()
            if state.step == 0:
                await agent.hooks.serial(hooks.TURN_STARTING, state.turn)
                scope.check()
            claimed = agent.inbox.claim(opens_turn=state.step == 0)
            prompt = await agent.prompt.assemble()
            scope.check()
            proposed = hooks.PreStep(state.turn, state.step + 1, claimed, owed=progress.owed)
            decision = await _pre_step(agent, proposed)
            scope.check()
            if isinstance(decision, hooks.Reject):
                agent.inbox.discard_claimed(decision.reason)
                return ev.EndReason(kind="blocked", reason=decision.reason, code=decision.code)
            if not (decision.messages or progress.owed):
                agent.inbox.discard_claimed()
                break
            agent.log.emit(ev.StepStart(turn=state.turn, step=proposed.step))
            await _run_step(agent, prompt, decision)
        scope.check()
        agent.relocation.check()
        if not (progress.owed or agent.inbox.next_step):
            await agent.hooks.serial(hooks.TURN_STOPPING, state.turn)
            scope.check()
            if not agent.inbox.next_step:
                break
    return ev.EndReason(kind="max-tokens" if progress.hit_output_cap else "completed")


async def _pre_step(agent: Agent, step: hooks.PreStep) -> hooks.Decision:
    def default() -> hooks.Decision:
        return step.add(hooks.Enter(step.messages), *agent.prompt.runtime_context())

    decision = await agent.hooks.waterfall(hooks.PRE_STEP, step, default=default)
    if not isinstance(decision, hooks.Decision):
        raise TypeError(f"an agent/pre-step listener returned {decision!r}, not Enter or Reject")
    return decision


async def _run_step(agent: Agent, prompt: Assembly | None, batch: hooks.Enter | None) -> None:
    """Run the open step. It has no prompt or batch when an earlier run began it."""
    state, progress = agent.state, agent.driver.progress
    try:
        if not state.open_calls:
            reply = await get_reply(agent, prompt or await agent.prompt.assemble(), batch)
            progress.hit_output_cap |= reply.finish == "max-tokens"
            progress.owed = bool(state.open_calls)
        await run_open_calls(agent)
    except Exception as error:
        try:
            answer_open_calls(agent.log)
        except Exception as second:
            raise RuntimeError(f"{explain(error)}; then the step's calls could not be answered") from second
        finally:
            _end_step(agent)
        raise
    _end_step(agent)


def _end_step(agent: Agent) -> None:
    withdraw_questions(agent.log)
    agent.driver.progress.answers.clear()
    agent.log.emit(ev.StepEnd(turn=agent.state.turn, step=agent.state.step))


def _report(agent: Agent, error: Exception) -> Failure:
    state, expected = agent.state, isinstance(error, ModelError | FolderMissing)
    code = error.code if isinstance(error, FolderMissing) else "UNKNOWN"
    failure = error.failure if isinstance(error, ModelError) else Failure(message=explain(error), code=code)
    where = {"session": agent.id, "turn": state.turn, "step": state.step}
    warn("turn failed", **where, code=failure.code, error=failure.message, exc_info=not expected)
    agent.hooks.emit(hooks.ERROR, hooks.Step(state.turn, state.step), error)
    return failure
