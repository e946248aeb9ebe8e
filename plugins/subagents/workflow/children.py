"""What a parent does to its children: starts them, gives them more work, and stops them."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import JsonValue
from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from ....plugin import (
    INVALID_ARGS,
    WORKFLOW_TYPE,
    Adjustable,
    AgentInput,
    Cancel,
    EndReason,
    Failure,
    Fork,
    Options,
    Parent,
    Prompt,
    Record,
    Relocate,
    Source,
    ToolError,
    digest_of,
    explain,
    one_line,
    pack,
)
from ...budget.records import remaining
from ...claude_code.records import ROLE, AgentType
from ...sandbox.records import inherited, lower
from .. import records as shared
from ..records import Child, Ending, Mode, Ticket

if TYPE_CHECKING:
    from . import Subagents

STOP_SECONDS = 30
"""How long a parent waits for a child to stop. The child keeps the order, however long it takes."""
_TASK_TIMEOUT = timedelta(seconds=5)


@dataclass(frozen=True)
class Task:
    prompt: str
    label: str = ""
    model: str | None = None
    preset: str | None = None
    output_schema: dict[str, JsonValue] | None = None
    fork: bool = False
    role: AgentType | None = None


async def tell(id: str, signal: str, argument: Record | dict[str, Any] | None = None) -> bool:
    """Signal another agent. False if it has no open run."""
    data = pack(argument) if isinstance(argument, Record) else argument
    try:
        await workflow.get_external_workflow_handle(id).signal(signal, data)
    except FailureError:
        return False
    return True


class Children:
    def __init__(self, plugin: "Subagents") -> None:
        self.launching: set[str] = set()
        """Those that are logged as working, and may have no run yet."""
        self.on_run_end: Callable[[str], object] = lambda _: None
        self.on_failure: Callable[[Child, Ending], object] = lambda *_: None
        self._plugin, self._agent, self._family = plugin, plugin.agent, plugin.state
        self._depth = self._agent.state.session.delegation_depth or 0

    def id_of(self, key: str) -> str:
        return "sub-" + digest_of(f"{self._agent.id}\n{key}".encode())[:12]

    def start(self, key: str, task: Task, mode: Mode) -> str:
        id, config = self.id_of(key), self._plugin.config
        if id in self._family.children:
            return id
        if not task.prompt.strip():
            raise ToolError("a subagent needs a prompt", code=INVALID_ARGS)
        if self._depth >= config.max_depth:
            raise ToolError(f"subagents can be nested only {config.max_depth} deep. Do the work yourself.")
        self._require_room()
        budget, role = remaining(self._agent.log.fold), task.role
        permission = None if role and role.read_only else inherited(self._agent.log.fold).permission
        if role and role.max_steps:
            budget = budget.replace(max_steps=min(role.max_steps, budget.max_steps or role.max_steps))
        started = shared.Started(
            id=id,
            label=one_line(task.label.strip() or task.prompt.strip(), 60),
            mode=mode,
            permission=permission or "read-only",
            model=task.model or config.model,
            preset=task.preset or config.preset,
            read_only=True if role and role.read_only else None,
        )
        self._agent.log.emit(started)
        self.launching.add(id)
        self._agent.spawn(self._launch(self._family.children[id], task, budget), hold=True)
        return id

    async def ask(self, child: Child, text: str, key: str) -> None:
        """It is logged once delivered, so that a parent never waits on a message that was not sent."""
        if child.id not in self._family.working:
            self._require_room()
        await self.launched(child.id)
        ticket = Ticket(number=self._agent.state.next_seq, continuable=True, label=key[-100:])
        budget, prompt = self._renewed_budget(child), self._prompt(ticket, text)
        options = self._options(child).adjusted(budget)
        # A budget that was lifted is null here, which start input cannot say.
        limits = _access(options).to_data() | budget.model_dump(mode="json", exclude_unset=True)
        while True:
            resumed = await self._run(child, self._input(options, prompt), first=False)
            if self._agent.state.moved:
                await tell(child.id, "relocate", self._place())
            await tell(child.id, "configure", limits)
            if resumed or await tell(child.id, "followup", prompt):
                break
        permission = options.permission or "read-only"
        self._agent.log.emit(shared.Asked(id=child.id, number=ticket.number, permission=permission))
        if self._agent.scope.request and not self._agent.scope.request.keep_inbox:
            self.stop(child.id)

    def stop(self, *ids: str) -> None:
        for id in ids:
            if id in self._family.working:
                self._agent.log.emit(shared.Stopped(id=id))
                self._signal(id, "cancel", Cancel(cause="parent"))

    def drop(self, id: str) -> None:
        if (child := self._family.children.get(id)) and child.mode != "dropped":
            self.stop(id)
            self._agent.log.emit(shared.Released(id=id, mode="dropped"))

    def restrict(self) -> None:
        """What the parent gives up, its working children give up too."""
        options = inherited(self._agent.log.fold)
        for id in self._family.working:
            permission = lower(self._family.children[id].permission, options.permission or "read-only")
            self._signal(id, "configure", _access(options).replace(permission=permission))

    def relocate(self) -> None:
        """Those that rest hear of the new place when they are next asked."""
        for id in self._family.working:
            self._signal(id, "relocate", self._place())

    async def close(self) -> None:
        working = list(self._family.working)
        self.stop(*working)
        for id in working:
            self._signal(id, "close")
        await self.ended(*working)

    async def launched(self, id: str | None = None) -> None:
        """Wait until one child, or every child, can be reached."""
        if self.launching:
            await workflow.wait_condition(lambda: id not in self.launching if id else not self.launching)

    async def ended(self, *ids: str) -> None:
        working = self._family.working.keys()
        if not working.isdisjoint(ids):
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: working.isdisjoint(ids),
                    timeout=STOP_SECONDS,
                    timeout_summary="waiting for subagents to stop",
                )

    def over_budget(self) -> bool:
        try:
            remaining(self._agent.log.fold)
        except ToolError:
            return True
        return False

    def _renewed_budget(self, child: Child) -> Adjustable:
        """A child's budget counts what it has spent already. Only it knows its time, so that gets all."""
        left, spent = remaining(self._agent.log.fold), child.spent
        return Adjustable(
            max_steps=left.max_steps and left.max_steps + spent.steps,
            max_tokens=left.max_tokens and left.max_tokens + spent.usage.total_tokens,
            max_cost=left.max_cost and left.max_cost + (spent.cost or 0),
            timeout=self._agent.state.options.timeout,
        )

    def _place(self) -> Relocate:
        return Relocate(cwd=self._agent.state.session.cwd or "")

    def _require_room(self) -> None:
        if len(self._family.working) >= (limit := self._plugin.config.max_working):
            raise ToolError(
                f"{limit} subagents are working, which is the limit. Wait until one has finished."
            )

    def _signal(self, id: str, name: str, argument: Record | None = None) -> None:
        async def send() -> None:
            await self.launched(id)
            await tell(id, name, argument)

        self._agent.spawn(send(), hold=True)

    async def _launch(self, child: Child, task: Task, budget: Adjustable) -> None:
        agent, at = self._agent, self._family.last_turn_end if task.fork else None
        try:
            head = await agent.log.flush()
            options = self._options(child).adjusted(budget).replace(output_schema=task.output_schema)
            if child.preset:
                await self._plugin.run(shared.VET_PRESET, options)
            ticket = Ticket(number=child.asked, continuable=child.mode == "continuable", label=child.label)
            fork = None if at is None else Fork(session=agent.id, at=at, head=head)
            prompt = self._prompt(ticket, task.prompt, task.role and ROLE + task.role.name)
            input = self._input(options, prompt).replace(fork=fork)
            await self._run(child, input, first=True)
        except Exception as error:
            failure = Failure(message=explain(error), code=getattr(error, "code", "UNKNOWN"))
            self.on_failure(child, Ending(reason=EndReason(kind="error", failure=failure)))
        finally:
            self.launching.discard(child.id)

    async def _run(self, child: Child, input: AgentInput, *, first: bool) -> bool:
        """Start a run of the child. False if it has one, or for the first, ever had one."""
        reuse = WorkflowIDReusePolicy.REJECT_DUPLICATE if first else WorkflowIDReusePolicy.ALLOW_DUPLICATE
        try:
            handle = await workflow.start_child_workflow(
                WORKFLOW_TYPE,
                pack(input),
                id=child.id,
                id_reuse_policy=reuse,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                task_timeout=_TASK_TIMEOUT,
                static_summary=child.label,
            )
        except WorkflowAlreadyStartedError:
            return False

        def run_ended(run: asyncio.Future[Any]) -> None:
            """Only this run of the parent hears of it, so it is no more than a shortcut."""
            if not run.cancelled():
                run.exception()
                self.on_run_end(child.id)

        handle.add_done_callback(run_ended)
        return True

    def _options(self, child: Child) -> Options:
        state = self._agent.state
        options = inherited(self._agent.log.fold).replace(
            cwd=state.session.cwd,
            worktree=None,
            output_schema=None,
            preset=child.preset or state.composition.preset,
        )
        if child.read_only:
            options = options.replace(permission="read-only")
        if child.model:
            # A name with no provider means another model at the parent's endpoint.
            endpoint = None if "/" in child.model else options.base_url
            options = options.adjusted(Adjustable(model=child.model))
            options = options.replace(base_url=options.base_url or endpoint)
        return options

    def _input(self, options: Options, prompt: Prompt) -> AgentInput:
        parent = Parent(session=self._agent.id, depth=self._depth + 1)
        return AgentInput(**dict(options), prompt=prompt, once=True, parent=parent)

    def _prompt(self, ticket: Ticket, text: str, mark: str | None = None) -> Prompt:
        return Prompt(id=str(ticket), text=text, source=Source(kind="agent", name=self._agent.id, mark=mark))


def _access(options: Options) -> Adjustable:
    return Adjustable(
        permission=options.permission, add_dirs=options.add_dirs or (), allow_hosts=options.allow_hosts or ()
    )
