"""Running a reply's tool calls: they start in model order, overlap if they may, and commit in model order."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from temporalio import workflow

from ..core import tools
from ..core.events import ToolAnswered, ToolCalled
from ..core.messages import Message, Source, ToolResult
from ..core.tools import ToolOutput
from . import pipeline
from .agent import Agent
from .call import Call
from .changes import changed
from .log import Log, now_ms
from .pipeline import Outcome
from .scope import Scope

MIN_CALLS_A_RUN = 16
"""A reply with no more calls than this is never split, and so its calls overlap as far as they may."""


@dataclass
class _Started:
    call: Call
    parallel: bool
    outcome: Outcome | None = None
    ready_at: int | None = None


class Scheduler:
    """Runs one batch of calls. `on_start` and `on_commit` are where its owner logs them.

    With `may_continue`, the run can continue as new between calls, so the log must say which are left.
    """

    def __init__(
        self,
        agent: Agent,
        calls: Sequence[Call],
        scope: Scope,
        *,
        on_start: Callable[[Call], object],
        on_commit: Callable[[Call, ToolOutput], object],
        may_continue: bool = False,
    ) -> None:
        self._agent = agent
        self._scope = scope
        self._on_start = on_start
        self._on_commit = on_commit
        self._waiting = deque(calls)
        self._started: deque[_Started] = deque()
        self._bodies = 0
        self._pause_at = len(calls) - MIN_CALLS_A_RUN if may_continue else 0
        """The next chance to continue comes when this many calls are left."""

    async def run(self) -> None:
        with self._scope.on_cancel(self._cancel_started):
            try:
                await self._run_until_done_or_cancelled()
            except Exception:
                await workflow.wait_condition(lambda: self._bodies == 0)
                raise
        for call in self._waiting:
            self._on_start(call)
            self._commit(call, tools.aborted(dispatched=False))

    async def _run_until_done_or_cancelled(self) -> None:
        while self._started or self._wants_more():
            if self._started and (outcome := self._started[0].outcome):
                call, ready_at = self._started[0].call, self._started[0].ready_at
                call.held_ms = (now_ms() - ready_at or None) if ready_at else None
                self._commit(call, await pipeline.conclude(self._agent, call, outcome))
                self._started.popleft()
            elif self._must_pause():
                await (self._any_body_ends() if self._started else self._pause())
            elif started := self._take_next():
                await self._start(started)
            else:
                await self._any_body_ends()

    def _wants_more(self) -> bool:
        """A body that an earlier run began must hear of a cancel, so it starts in spite of one."""
        return bool(self._waiting) and (self._waiting[0].executing or not self._scope.cancelled)

    def _must_pause(self) -> bool:
        due = self._wants_more() and len(self._waiting) <= self._pause_at
        agent = self._agent
        return due and agent.continuation.possible and changed("continue-between-calls", agent.state)

    async def _pause(self) -> None:
        self._pause_at = len(self._waiting) - MIN_CALLS_A_RUN
        await self._agent.continuation.checkpoint()

    def _take_next(self) -> _Started | None:
        """The next call, if it may start now. It is classified anew, since the tools can change."""
        pool = self._agent.state.composition.max_parallel_tool_calls
        barrier = bool(self._started) and not self._started[-1].parallel
        if not self._wants_more() or barrier or self._bodies >= pool:
            return None
        call = self._waiting[0]
        call.tool = self._agent.tools.get(call.name, nested=call.parent is not None)
        parallel = call.tool is not None and call.tool.is_parallel(call)
        if self._started and not parallel:
            return None
        call.alone = call.parent is None and not self._started and (not parallel or len(self._waiting) == 1)
        self._started.append(_Started(self._waiting.popleft(), parallel))
        return self._started[-1]

    async def _start(self, started: _Started) -> None:
        call = started.call
        self._on_start(call)
        if self._scope.cancelled:
            call.scope.cancel(self._scope.request)
        if not (call.executing and call.tool):
            started.outcome = await pipeline.admit(self._agent, call)
            call.resumed, started.ready_at = False, started.outcome and now_ms()
        if started.outcome is None:
            self._bodies += 1
            asyncio.create_task(self._execute(started))  # noqa: RUF006 - the workflow keeps its tasks

    async def _execute(self, started: _Started) -> None:
        assert started.call.tool is not None
        try:
            started.outcome = await pipeline.execute(self._agent, started.call, started.call.tool)
            started.ready_at = now_ms()
        finally:
            # A tool may even cancel the task that runs it.
            started.outcome = started.outcome or Outcome(tools.aborted(dispatched=True))
            self._bodies -= 1

    async def _any_body_ends(self) -> None:
        bodies = self._bodies
        await workflow.wait_condition(lambda: self._bodies < bodies)

    def _commit(self, call: Call, output: ToolOutput) -> None:
        self._on_commit(call, output)
        self._agent.relocation.note(output)
        for context in output.additional_contexts or ():
            self._agent.inject(context)

    def _cancel_started(self) -> None:
        for started in self._started:
            started.call.scope.cancel(self._scope.request)


async def run_open_calls(agent: Agent) -> None:
    """Answer the calls of the last reply."""
    state, progress = agent.state, agent.driver.progress
    calls = [Call(agent, open_call.key, open_call.call) for open_call in state.open_calls]
    taken_over = calls[0] if calls and state.open_calls[0].seq is not None else None
    if taken_over:
        taken_over.resumed, taken_over.executing, taken_over.grants = (
            True,
            progress.executing,
            progress.grants,
        )

    def on_start(call: Call) -> None:
        if call is not taken_over:
            block = call.block
            agent.log.emit(
                ToolCalled(
                    turn=state.turn,
                    step=state.step,
                    call_id=block.id,
                    name=block.name,
                    arguments=block.arguments,
                    blob=block.blob,
                )
            )

    def on_commit(call: Call, output: ToolOutput) -> None:
        _log_result(agent.log, output, held_ms=call.held_ms)
        if call.alone:
            progress.answers.clear()
        if output.concludes_turn and not output.error:
            progress.owed = False

    await Scheduler(
        agent, calls, agent.scope, on_start=on_start, on_commit=on_commit, may_continue=True
    ).run()


def answer_open_calls(log: Log, *, time: int | None = None) -> None:
    """Give an error result to each call that will never get a real one."""
    for open_call in list(log.fold.session.open_calls):
        _log_result(log, tools.not_started() if open_call.seq is None else tools.outcome_unknown(), time)


def _log_result(log: Log, output: ToolOutput, time: int | None = None, held_ms: int | None = None) -> None:
    """Answer the first open call."""
    state = log.fold.session
    call, seq = state.open_calls[0].call, state.open_calls[0].seq
    result = ToolResult(call_id=call.id, content=output.content, is_error=output.error is not None)
    message = log.fit(Message(role="tool", content=(result,), source=Source(kind="tool")))
    log.emit(
        ToolAnswered(
            turn=state.turn,
            step=state.step,
            name=call.name,
            message=message,
            error=output.error,
            meta=output.meta,
            held_ms=held_ms,
        ),
        cites=() if seq is None else (seq,),
        time=time,
    )
