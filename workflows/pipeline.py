"""The stages of one tool call: admit, execute, conclude. Each turns its failures into results."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from temporalio import workflow

from ..core import tools
from ..core.activity_types import (
    SETTLE_CALL,
    Activity,
    Append,
    Appended,
    AppendedAndRun,
    RunTool,
    Settle,
    tool_activity,
)
from ..core.arguments import unknown_arguments, unknown_tool
from ..core.errors import ToolError
from ..core.extension import output_of, output_of_error
from ..core.segments import Head
from ..core.tools import ToolOutput
from ..core.wire import Cancel
from . import hooks
from .activities import ActivityFailed
from .agent import Agent
from .call import Call, Offered
from .changes import changed
from .growth import Growth
from .guard import invoke
from .scope import Cancelled

_SETTLE_PATIENCE_SECONDS = 60
_NOT_APPROVED: dict[hooks.Approval, str] = {
    "rejected": "the user rejected this call",
    "cancelled": "the request for approval was cancelled",
    "unavailable": "this call needs approval, and there is nobody to ask",
}


@dataclass(frozen=True)
class Outcome:
    output: ToolOutput
    final: bool = False
    """It skips `tools/post-execute`."""


async def admit(agent: Agent, call: Call) -> Outcome | None:
    """Pre-execute, approval and guards. Returns None if the call may run."""
    if call.tool is None:
        return Outcome(unknown_tool(call.name, agent.tools.names()))
    if (refusal := unknown_arguments(call.arguments, call.tool.spec)) and changed(
        "unknown-arguments", agent.state
    ):
        return Outcome(refusal)
    try:
        denial = await _ask_hooks(agent, call)
    except Exception as error:
        if not call.scope.cancelled:
            return Outcome(output_of_error(error), final=True)
        denial = None
    if call.scope.cancelled:
        return Outcome(tools.aborted(dispatched=False))
    return Outcome(ToolOutput.failed(denial, tools.DENIED)) if denial is not None else None


async def _ask_hooks(agent: Agent, call: Call) -> str | None:
    decision = await agent.hooks.waterfall(hooks.PRE_EXECUTE, call, default=hooks.Allow)
    match decision:
        case hooks.Deny(reason=reason):
            return reason
        case hooks.Ask():
            call.scope.check()
            approval = await agent.hooks.waterfall(
                hooks.APPROVAL, call, decision, default=lambda: "unavailable"
            )
            if approval != "allowed-once":
                return _NOT_APPROVED[approval]
        case hooks.Allow():
            pass
        case _:
            raise TypeError(f"a tools/pre-execute listener returned {decision!r}, not Allow, Deny or Ask")
    try:
        agent.hooks.veto(hooks.GUARD, call)
    except ToolError as error:
        return str(error)
    return None


async def execute(agent: Agent, call: Call, tool: Offered) -> Outcome:
    call.executing, call.timeout_ms = True, tool.spec.timeout_ms
    try:
        output = await agent.hooks.waterfall(
            hooks.EXECUTE, call, default=lambda: _run_body(agent, call, tool)
        )
        return Outcome(output_of(output))
    except Cancelled:
        return Outcome(tools.aborted(dispatched=True))
    except Exception as error:
        return Outcome(output_of_error(error), final=True)


async def _run_body(agent: Agent, call: Call, tool: Offered) -> ToolOutput:
    workspace = agent.state.options.workspace if tool.spec.place == "workspace" else None
    local = tool.spec.brief and workspace is None and not tool.body
    try:
        if local and (output := await _append_and_run(agent, call, tool)):
            return output
        head = await agent.log.flush(None if call.resumed else call.scope)
    except Cancelled:
        return tools.aborted(dispatched=False)
    if tool.body:
        return await _run_in_workflow(call, tool.body)
    running = _run_as_activity(agent, call, tool, _request(agent, call, tool, head), workspace, local)
    is_command = tool.spec.runs and not tool.spec.waits
    return await (_across_runs(agent, call, running) if is_command and call.alone else running)


async def _across_runs(agent: Agent, call: Call, running: Awaitable[ToolOutput]) -> ToolOutput:
    """Continue as new if signals fill a history while a command runs. The next run attaches to it."""
    handing_over = False

    def due(growth: Growth) -> bool:
        return growth.fills_a_run(agent.state.options) and agent.continuation.possible

    async def watch() -> None:
        nonlocal handing_over
        while True:
            await workflow.wait_condition(partial(due, Growth()))
            if not changed("continue-in-command", agent.state):
                return
            handing_over = True
            await call.checkpoint()
            handing_over = False

    watching = asyncio.create_task(watch())
    try:
        return await running
    finally:
        # Or the run could continue from a later call, which the next one would take for admitted.
        if handing_over:
            await workflow.wait_condition(lambda: not handing_over)
        watching.cancel()


def _request(agent: Agent, call: Call, tool: Offered, head: Head) -> RunTool:
    known = any(spec.name == call.name for spec in agent.state.composition.tools)
    return RunTool(
        arguments=call.arguments,
        blob=call.block.blob,
        key=call.key,
        call_id=call.id,
        head=head,
        timeout_ms=call.timeout_ms,
        grants=call.grants or None,
        nested=True if call.parent else None,
        plugin=None if known else tool.spec.plugin,
    )


async def _append_and_run(agent: Agent, call: Call, tool: Offered) -> ToolOutput | None:
    """One local activity makes the log durable and then runs a brief tool. None if that did not happen."""
    head, output = agent.log.head, None
    if not (head and agent.log.needs_carrier and agent.activities.reserve_local()):
        return None

    async def carry(append: Append) -> Appended:
        nonlocal output
        activity = Activity(call.name, RunTool, AppendedAndRun)
        request = _request(agent, call, tool, head).replace(append=append)
        done = await agent.activities.try_local(activity, request, summary=call.summary)
        output = done.output
        return done.appended

    await agent.log.flush_through(carry, call.scope)
    return output


async def _run_as_activity(
    agent: Agent, call: Call, tool: Offered, request: RunTool, workspace: str | None, local: bool
) -> ToolOutput:
    activity, summary = tool_activity(call.name), call.summary
    try:
        if local:
            return await agent.activities.run_brief(activity, request, scope=call.scope, summary=summary)
        return await agent.activities.run(
            activity, request, scope=call.scope, workspace=workspace, summary=summary
        )
    except ActivityFailed as error:
        if tool.spec.read_only:
            return tools.aborted(dispatched=True) if call.scope.cancelled else output_of_error(error)
    # Temporal never retries a cancelled activity, so a command whose worker died needs stopping.
    try:
        return await agent.activities.run(
            SETTLE_CALL,
            Settle(name=call.name, call=request),
            workspace=workspace,
            summary=summary,
            patience=_SETTLE_PATIENCE_SECONDS,
        )
    except ActivityFailed:
        return tools.outcome_unknown()


async def _run_in_workflow(call: Call, body: Callable[[Call], Awaitable[object]]) -> ToolOutput:
    if call.block.blob:
        limit = f"{call.name} did not run: the calls of one reply may have at most 256 KiB of arguments"
        return ToolOutput.failed(f"{limit}. Make it shorter, or make fewer at a time.", tools.INVALID_ARGS)
    overrun = Cancel(cause="hook", reason="timeout")
    timer = None
    if call.timeout_ms:
        timer = asyncio.get_running_loop().call_later(call.timeout_ms / 1000, call.scope.cancel, overrun)
    try:
        output = output_of(await invoke(body, call))
    except Cancelled:
        output = tools.aborted(dispatched=True)
    except Exception as error:
        output = output_of_error(error)
    if call.scope.request is overrun:
        return ToolOutput.failed(f"{call.name} timed out after {call.timeout_ms} ms", tools.TOOL_TIMEOUT)
    if timer:
        timer.cancel()
    return output


async def conclude(agent: Agent, call: Call, outcome: Outcome) -> ToolOutput:
    """Post-execute and `tools/result`."""
    output = _unless_cancelled(call, outcome.output)
    try:
        if not outcome.final:
            verdict = await agent.hooks.waterfall(hooks.POST_EXECUTE, call, output, default=hooks.Accept)
            output = _unless_cancelled(call, _judged(output, verdict))
    except Exception as error:
        output = tools.aborted(dispatched=call.executing) if call.scope.cancelled else output_of_error(error)
    agent.hooks.emit(hooks.RESULT, call, output)
    return output


def _unless_cancelled(call: Call, output: ToolOutput) -> ToolOutput:
    if output.error or not call.scope.cancelled:
        return output
    # The body's effects stand, and so does what folded state learns from them.
    return tools.aborted(dispatched=True).replace(
        additional_contexts=output.additional_contexts, meta=output.meta
    )


def _judged(output: ToolOutput, verdict: object) -> ToolOutput:
    match verdict:
        case hooks.Block(feedback=feedback, contexts=contexts):
            return ToolOutput.failed(feedback, tools.BLOCKED).replace(additional_contexts=contexts or None)
        case hooks.Accept(content=content, value=value, contexts=contexts):
            if value is not hooks.UNCHANGED:
                if content is not None:
                    raise ValueError(
                        "tools/post-execute may replace a result's content or its value, not both"
                    )
                rendered = output_of(value)
                output = output.replace(
                    content=rendered.content, value=value, error=rendered.error or output.error
                )
            elif content is not None:
                output = output.replace(content=content)
            return output.replace(
                additional_contexts=(*(output.additional_contexts or ()), *contexts) or None
            )
        case _:
            raise TypeError(f"a tools/post-execute listener returned {verdict!r}, not Accept or Block")
