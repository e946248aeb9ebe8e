"""The activities that run tools and plugins' effects, and find a new session's folder."""

import asyncio
import contextvars
import inspect
import json
import os
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import JsonValue
from temporalio import activity
from temporalio.exceptions import ApplicationError

from ..core.activity_types import Locate, Located, RunEffect, RunTool, Settle
from ..core.approval import REFUSED, ApprovalRequest, NeedsApproval
from ..core.ceilings import require_ceilings
from ..core.errors import PerdureError, SetupError, StoreUnavailable, ToolError, UnknownSession
from ..core.extension import Implements, Listens, Mark, Tool, marks_of, output_of, output_of_error
from ..core.masks import MASKED_VALUE, R
from ..core.records import Record, explain
from ..core.segments import Head
from ..core.survey import Findings
from ..core.tools import (
    ABORTED,
    ABORTED_BEFORE_DISPATCH,
    TOOL_TIMEOUT,
    UNKNOWN_TOOL,
    ToolOutput,
    aborted,
    outcome_unknown,
    parse_arguments,
)
from .context import Services, session_id
from .heartbeat import cancel_requested, heartbeating
from .workspace.context import (
    LOCATE,
    TOOL_BODY,
    Call,
    DynamicTools,
    Resumable,
    ToolContext,
    Unmasks,
    resumable,
)
from .workspace.presence import require_folder
from .workspace.results import fit_for_history

M = TypeVar("M", bound=Mark)

STOP_GRACE_SECONDS = 30
"""How long a body that was told to stop is awaited. A thread cannot be made to."""
HAND_OVER_SECONDS = 1
"""How long a worker that shuts down waits for a body that the next worker could not resume."""

_threads = ThreadPoolExecutor(256, "tool")
"""Slow tools must not take the few threads that file and store calls share."""
_running: set[asyncio.Task[ToolOutput]] = set()


async def run_tool(services: Services, name: str, request: RunTool) -> ToolOutput:
    """Raises only if the store is unavailable, or if this attempt is given up and another will follow."""
    call = Call(name, request)
    return await _attend(call, _answer(services, call, request))


async def run_as_call(
    services: Services,
    session: str,
    name: str,
    key: str,
    function: Callable[[ToolContext], Awaitable[ToolOutput]],
    *,
    stop: bool = False,
) -> ToolOutput:
    """Run a function as a session's `resumable` tool would run, though no model called it.

    It gets the session's workspace, sandbox, hooks and ledger. Nothing is logged, and the session may
    be closed. There is nobody to ask, so a host that its command waits for is refused.
    With `stop`, the call is cancelled, also where a worker that is gone began it.
    """
    if (stored := await services.store.session(session)) is None:
        raise UnknownSession(f"there is no session {session!r}")
    async with services.views.at(session, stored.head) as view:
        fold = view.fold

    @resumable
    async def run(ctx: ToolContext, *_: object) -> ToolOutput:
        return await function(ctx)

    refused: dict[str, JsonValue] = {}
    while True:
        request = RunTool(key=key, call_id=key, head=stored.head, grants={REFUSED: refused})
        call = Call(name, request)
        if stop:
            call.stopping.set()
        ctx = ToolContext(services, stored.head, fold, fold.session.composition.entries[0], call)
        output = await _attend(call, _caught(_recorded(_Body(ctx, run, None, None, None))))
        if not ((wanted := ApprovalRequest.of(output)) and wanted.underway):
            return output
        refused = refused | {wanted.grant: ""}


async def settle_call(services: Services, settle: Settle) -> ToolOutput:
    """Stop a call that no worker attends, keep it from starting later, and say how it ended."""
    call = Call(settle.name, settle.call)
    call.stopping.set()
    return await _attend(call, _answer(services, call, settle.call))


async def run_effect(services: Services, name: str, request: RunEffect) -> Record:
    call = Call(name)
    async with heartbeating(lambda: call.tail or None):
        try:
            ctx = await _context(services, call, request.head, request.plugin, request.session)
            for mark, function in _marked(ctx, Implements):
                if mark.effect.name == name:
                    ctx = await ctx.with_workspace() if mark.effect.place == "workspace" else ctx
                    result = await _invoke(function, ctx, mark.effect.takes.model_validate(request.request))
                    is_masked = isinstance(result, Findings)
                    return await _masked(ctx, result) if ctx.opened and not is_masked else result
            raise SetupError(f"the plugin {ctx.entry.plugin!r} does not implement {name}")
        except StoreUnavailable:
            raise
        except Exception as error:
            code = error.code if isinstance(error, PerdureError) else "UNKNOWN"
            raise ApplicationError(explain(error), type=code, non_retryable=True) from None


async def locate_workspace(services: Services, request: Locate) -> Located:
    async def as_given() -> Located:
        return Located(cwd=str(_allowed_folder(services, request.options.cwd or request.header.cwd or ".")))

    locate: Callable[[], Awaitable[Located]] = as_given
    for definition in reversed(services.registry.plugins.values()):
        for mark, listener in definition.marked(Listens):
            if mark.hook == LOCATE:
                locate = partial(listener, services, request, locate)
    return await locate()


def _allowed_folder(services: Services, given: str) -> Path:
    try:
        folder = Path(given).expanduser().resolve(strict=True)
    except (OSError, ValueError, RuntimeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SetupError(f"cannot work in {given}: {cause}") from None
    if not folder.is_dir() or not os.access(folder, os.R_OK | os.X_OK):
        raise SetupError(f"cannot work in {given}: it is not a folder that the worker can read")
    roots = services.settings.workspace_roots
    if roots and not any(map(folder.is_relative_to, roots)):
        allowed = ", ".join(map(str, roots))
        raise SetupError(f"cannot work in {folder}: the worker's workspace_roots allow only {allowed}")
    return folder


async def _attend(call: Call, answer: Coroutine[Any, Any, ToolOutput]) -> ToolOutput:
    """Turn the activity's cancellation into a request to stop, or into leaving the work to another."""
    work = asyncio.create_task(answer)
    _running.add(work)
    work.add_done_callback(_running.discard)
    async with heartbeating(lambda: call.tail or None):
        while not work.done():
            try:
                await asyncio.wait([work])
            except asyncio.CancelledError:
                if not cancel_requested():
                    await _leave(work, call)
                    raise
                call.stopping.set()
    return work.result()


async def _leave(work: asyncio.Task[ToolOutput], call: Call) -> None:
    if not call.runs_on:
        work.cancel()
    elif activity.is_worker_shutdown():
        await asyncio.wait([work], timeout=HAND_OVER_SECONDS)


async def _answer(services: Services, call: Call, request: RunTool) -> ToolOutput:
    async def recorded() -> ToolOutput:
        return await _recorded(await _find_body(services, call, request))

    return await fit_for_history(await _caught(recorded()), services.store, keep_value=bool(request.nested))


async def _recorded(body: "_Body") -> ToolOutput:
    if body.read_only:
        return await body.run()
    ctx, ledger = body.ctx, body.ctx.ledger
    if result := ledger.result():
        return result
    # The ledger is this host's alone, so it cannot speak for a call that another host took.
    if not await ctx.store.claim(ctx.session.session.id, ctx.key, ctx.folder.ledger_id()):
        return outcome_unknown()
    if body.resumable:
        output = await body.run()
        return output if ApprovalRequest.of(output) else await ledger.record(output)
    ctx.call.runs_on = True
    return await ledger.run_once(body.run, ctx.call.stopping)


@dataclass
class _Body:
    """A tool's function, ready for one call."""

    ctx: ToolContext
    function: Callable[..., Any]
    tool: Tool | None
    """None for a tool that was registered at run time."""
    arguments: JsonValue
    timeout_ms: int | None

    @property
    def read_only(self) -> bool:
        return self.tool is not None and self.tool.read_only

    @property
    def resumable(self) -> bool:
        return any(isinstance(mark, Resumable) for mark in marks_of(self.function))

    async def run(self) -> ToolOutput:
        if self.ctx.cancelled:
            return await self._wind_up(aborted(dispatched=False))
        task = asyncio.create_task(_caught(self._through_hooks()))
        stopping = asyncio.create_task(self.ctx.call.stopping.wait())
        seconds = None if self.timeout_ms is None else self.timeout_ms / 1000
        try:
            await asyncio.wait([task, stopping], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return _outcome(task) if task.done() else await self._stop(task)
        finally:
            stopping.cancel()
            task.cancel()

    async def _stop(self, task: asyncio.Task[ToolOutput]) -> ToolOutput:
        timed_out = not self.ctx.cancelled
        self.ctx.call.stopping.set()
        if inspect.iscoroutinefunction(self.function):
            task.cancel()
        await asyncio.wait([task], timeout=STOP_GRACE_SECONDS)
        if not task.done():
            return outcome_unknown()
        output = await self._wind_up(_outcome(task))
        cut_short = output.error and output.error.code in (ABORTED, ABORTED_BEFORE_DISPATCH)
        if timed_out and (cut_short or not self.resumable):
            return ToolOutput.failed(f"{self.ctx.name} timed out after {self.timeout_ms:,} ms.", TOOL_TIMEOUT)
        return output

    async def _wind_up(self, output: ToolOutput) -> ToolOutput:
        """Stop the call's command. A tool that can tell what became of its work is asked."""
        if self.read_only:
            return output
        if self._needs_workspace:
            await (await self.ctx.with_workspace()).workspace.process(self.ctx.key).stop()
        if not self.resumable:
            return output
        await self.ctx.ledger.bar()
        return await _caught(self._through_hooks())

    @property
    def _needs_workspace(self) -> bool:
        return self.tool is None or self.tool.place == "workspace"

    async def _through_hooks(self) -> ToolOutput:
        services = self.ctx.services
        require_ceilings(services.settings, services.registry, self.ctx.session.composition)
        ctx = await self.ctx.with_workspace() if self._needs_workspace else self.ctx
        await require_folder(ctx)
        ctx.call.arguments = self.arguments
        # Now, so that it knows a file which the call moves.
        await ctx.mask()

        async def call() -> ToolOutput:
            await self._refuse_placeholders(ctx)
            if self.tool is None:
                return output_of(await _invoke(self.function, ctx, ctx.name, self.arguments))
            return output_of(await _invoke(self.function, **self.tool.bind(self.arguments, ctx)))

        async def masked(work: Awaitable[ToolOutput]) -> ToolOutput:
            output = output_of(await _caught(work))
            return await _masked(ctx, output)

        # Inside the hooks, since one may cut or save the result, and outside, since one may add to it.
        return await masked(ctx.through(TOOL_BODY, lambda: masked(call())))

    async def _refuse_placeholders(self, ctx: ToolContext) -> None:
        """It would be written or sent in the value's place. The file tools put values back themselves."""
        if self.read_only or any(isinstance(mark, Unmasks) for mark in marks_of(self.function)):
            return
        if "[masked:" in (text := json.dumps(self.arguments)) and (
            found := (await ctx.mask()).placeholder_in(text)
        ):
            raise ToolError(
                f"{ctx.name} did not run: {found} only stands for a secret value. Change a file that has "
                "it with the edit tool, or let the command read the value from its file.",
                code=MASKED_VALUE,
            )


def _outcome(task: asyncio.Task[ToolOutput]) -> ToolOutput:
    return aborted(dispatched=True) if task.cancelled() else task.result()


async def _find_body(services: Services, call: Call, request: RunTool) -> _Body:
    ctx = await _context(services, call, request.head, request.plugin)
    arguments = request.arguments
    if request.blob:
        arguments = parse_arguments((await services.store.get_blob(request.blob.digest)).decode())
    for tool, function in _marked(ctx, Tool):
        if tool.name == call.name:
            return _Body(ctx, function, tool, arguments, request.timeout_ms or tool.timeout_ms)
    for _, function in _marked(ctx, DynamicTools):
        return _Body(ctx, function, None, arguments, request.timeout_ms)
    raise ToolError(f"the plugin {ctx.entry.plugin!r} no longer has the tool {call.name}", code=UNKNOWN_TOOL)


async def _context(
    services: Services, call: Call, head: Head, entry_id: str | None, session: str | None = None
) -> ToolContext:
    async with services.views.at(session or session_id(), head) as view:
        fold = view.fold
    composition = fold.session.composition
    entry_id = entry_id or next((spec.plugin for spec in composition.tools if spec.name == call.name), "")
    if (entry := composition.entry(entry_id)) is None:
        raise ToolError(f"no plugin of this session offers {call.name}", code=UNKNOWN_TOOL)
    return ToolContext(services, head, fold, entry, call)


def _marked(ctx: ToolContext, kind: type[M]) -> Sequence[tuple[M, Callable[..., Any]]]:
    return ctx.services.registry.require(ctx.entry, ctx.session.session.id).marked(kind)


async def _invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    if inspect.iscoroutinefunction(function):
        return await function(*arguments, **keywords)
    bound = partial(contextvars.copy_context().run, function, *arguments, **keywords)
    return await asyncio.get_running_loop().run_in_executor(_threads, bound)


async def _caught(work: Awaitable[ToolOutput]) -> ToolOutput:
    try:
        return await work
    except StoreUnavailable:
        raise
    except NeedsApproval as needed:
        return needed.request.as_output()
    except Exception as error:
        return output_of_error(error)
    except SystemExit as error:
        return ToolOutput.failed(f"the tool tried to exit the worker, with status {error.code}", "UNKNOWN")


async def _masked(ctx: ToolContext, record: R) -> R:
    """In a thread, since heartbeats must go on while a result of many megabytes is searched."""
    mask = await ctx.mask()
    return await asyncio.to_thread(mask.record, record) if mask else record
