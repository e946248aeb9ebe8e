"""Waits for a job, a port, a file or a command, with no model call and no growth of history."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress

from pydantic import Field, JsonValue, ValidationError
from temporalio import workflow

from ...plugin import (
    INVALID_ARGS,
    TOOL_TIMEOUT,
    Call,
    Cancel,
    Cancelled,
    Fold,
    Message,
    Plugin,
    Scope,
    ToolError,
    ToolOutput,
    Typed,
    aborted,
    explain,
    hook,
    hooks,
    now_ms,
    one_line,
)
from ..jobs.records import JobRead
from ..sandbox.records import FOLDER, HOST, LEVELS, lasting_grants, session_access
from .records import NOT_YET, READ_TO, WAIT_FOR, Wait, WaitEnded, Waiting, WaitStarted

INTERRUPTED = "INTERRUPTED"
GRACE_SECONDS = 2
"""A message leaves this long for a check that is under way."""

_DEADLINE = Cancel(cause="hook", code=TOOL_TIMEOUT)
_MESSAGE = Cancel(cause="hook", code=INTERRUPTED)
_NARROWED = Cancel(cause="hook", code=INTERRUPTED, reason="narrowed")


class Config(Typed):
    followup_seconds: float = Field(default=300, ge=0)
    """How long a message for the next turn stays queued behind a wait. Then the model reads it."""


class Waits(Plugin):
    """One activity watches, and heartbeats add nothing to history. The workflow decides when to give up."""

    config: Config
    state: Waiting

    @hook(hooks.EXECUTE)
    async def wait(self, call: Call, next: hooks.Next[ToolOutput]) -> ToolOutput:
        if call.name != WAIT_FOR or call.tool is None or call.tool.spec.plugin != self.entry.id:
            return await next()
        try:
            wait = Wait.model_validate(call.arguments)
        except ValidationError as error:
            raise ToolError(
                f"invalid arguments for {WAIT_FOR}: {explain(error)}", code=INVALID_ARGS
            ) from None
        until = self._begin(call, wait)
        found, cut = await self._watch(call, next if wait.condition else None, until)
        if call.scope.cancelled:
            return aborted(dispatched=True).replace(meta=found and found.meta)
        output = _cut_short(wait, cut or _DEADLINE, found)
        if wait.job_id and isinstance(offset := (output.meta or {}).get(READ_TO), int):
            self.agent.log.emit(JobRead(id=wait.job_id, offset=offset, saw_end=False))
        return output

    def report(self) -> JsonValue:
        wait = self.state.last
        return {"for": wait.condition, "until": wait.until} if wait and self.state.active else None

    def describe(self) -> str | None:
        return self.state.last.line if self.state.last and self.state.active else None

    def _begin(self, call: Call, wait: Wait) -> int:
        """A call comes here again in a new run, or after a question, and keeps its deadline."""
        last = self.state.last if self.state.last and self.state.last.key == call.key else None
        until = last.until if last else now_ms() + wait.timeout_seconds * 1000
        if not (last and self.state.active):
            condition = wait.condition and one_line(wait.condition, 300)
            rights = None
            if wait.command or wait.port:
                rights = tuple(sorted(_rights(self.agent.log.fold).union((last and last.rights) or ())))
            self.agent.log.emit(WaitStarted(key=call.key, condition=condition, until=until, rights=rights))
        return until

    async def _watch(
        self, call: Call, watch: hooks.Next[ToolOutput] | None, until: int
    ) -> tuple[ToolOutput | None, Cancel | None]:
        """The activity's result, and why it was stopped. It has its own scope, since the call goes on."""
        own, scope = call.scope, Scope()
        # As resumed, it reaches its worker even if it is stopped first, and so takes a last look.
        call.scope, call.resumed = scope, True
        if own.cancelled:
            scope.cancel(own.request)
        for limit in (self._keep_deadline(scope, until), self._hear_steps(scope), self._hear_turns(scope)):
            self.agent.spawn(_unless_cancelled(limit))
        if (started := self.state.last) and started.rights:
            self.agent.spawn(_unless_cancelled(self._follow_rights(scope, {*started.rights})))
        watching = asyncio.ensure_future(watch()) if watch else None
        await _unless_cancelled(call.wait(lambda: watching and watching.done()))
        await workflow.wait_condition(lambda: watching is None or watching.done())
        cut, call.scope = scope.request, own
        scope.cancel()
        if self.agent.scope.cancelled or cut not in (None, _DEADLINE, _MESSAGE, _NARROWED):
            own.cancel(self.agent.scope.request or cut)
        self.agent.log.emit(WaitEnded())
        return watching and watching.result(), cut

    async def _keep_deadline(self, scope: Scope, until: int) -> None:
        await scope.sleep((until - now_ms()) / 1000, summary="the wait's deadline")
        scope.cancel(_DEADLINE)

    async def _follow_rights(self, scope: Scope, held: set[str]) -> None:
        while held <= (now := _rights(self.agent.log.fold)):
            held = now
            await scope.wait(lambda held=held: _rights(self.agent.log.fold) != held)
        scope.cancel(_NARROWED)

    async def _hear_steps(self, scope: Scope) -> None:
        inbox = self.agent.inbox
        while True:
            await scope.wait(lambda: inbox.next_step)
            await scope.sleep(GRACE_SECONDS, summary="a message ends the wait")
            if inbox.next_step:
                scope.cancel(_MESSAGE)

    async def _hear_turns(self, scope: Scope) -> None:
        while True:
            await scope.wait(self._followup)
            first = self._followup()
            await scope.sleep(self.config.followup_seconds, summary="a message is queued")
            if first and self._followup() == first:
                self.agent.inbox.move(first.id, "next-step")
                return

    def _followup(self) -> Message | None:
        queued = self.agent.inbox.next_turn
        return next((message for message in queued if message.source.kind in ("user", "agent")), None)


def _rights(fold: Fold) -> set[str]:
    access = session_access(fold)
    return {
        *LEVELS[: LEVELS.index(access.permission) + 1],
        *(HOST + host for host in access.hosts),
        *(FOLDER + folder for folder in fold.session.options.add_dirs or ()),
        *lasting_grants(fold),
    }


def _cut_short(wait: Wait, cut: Cancel, found: ToolOutput | None) -> ToolOutput:
    """`found` is what the activity saw at its last look, which may be the very thing awaited."""
    if found and not (found.error and found.error.code == NOT_YET):
        return found
    if cut is _NARROWED:
        why = "the session's permissions were narrowed, which ended the wait. Wait again if need be."
    elif cut is not _DEADLINE:
        why = "a message for you ended the wait early. Attend to it, and then wait again if need be."
    elif wait.condition:
        why = f"gave up after {wait.timeout_seconds:,} s of waiting for {wait.condition}."
    else:
        return ToolOutput.of(f"Slept for {wait.timeout_seconds:,} s.")
    failure = ToolOutput.failed(f"{why}\n{found.text if found else ''}".strip(), cut.code or INTERRUPTED)
    return failure.replace(meta=found and found.meta)


async def _unless_cancelled(work: Awaitable[None]) -> None:
    with suppress(Cancelled):
        await work
