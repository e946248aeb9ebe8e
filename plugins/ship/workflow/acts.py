"""Carrying out a job's decisions. Each act returns what the job remembers after it."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from temporalio import workflow

from ....plugin import (
    ActivityFailed,
    Effect,
    Head,
    Nothing,
    Prompt,
    Record,
    Source,
    one_line,
    perform,
    run_effect,
)
from ...attempts.records import RUN_ATTEMPTS, RUN_CHECK, Check, Compare, Run
from ...worktree.records import FURNISH
from .. import deciding as steps
from .. import job
from ..forge import Pull
from ..job import Memory, Order, Seen, Work
from ..records import ENTRY, Stage
from ..wording import inert

In = TypeVar("In", bound=Record)
Out = TypeVar("Out", bound=Record)

TIDY_PAUSES = (1, 4, 15, 60, 240)
"""Between the tries to clean up while the forge is out of reach."""


@dataclass(frozen=True)
class Acts:
    memory: Memory
    seen: Seen
    show: Callable[[Stage, str], Awaitable[None]]

    async def take(self, step: steps.Act) -> Memory:
        """Raises `ActivityFailed`, and the step is then decided on again."""
        memory = self.memory
        match step:
            case steps.Attempt():
                return await self._attempt()
            case steps.Send(order, counts):
                return await self._send(order, counts=counts)
            case steps.Gather(cause, update, prod):
                return await self._gather(cause, update=update, prod=prod)
            case steps.Verify(work):
                return await self._verify(work)
            case steps.Publish(work):
                return await self._publish(work)
            case steps.Open():
                pull = await self._run(job.OPEN_PULL, job.Where(**self._where))
                return memory.replace(pull=pull.number)
            case steps.Reply(comment):
                await self._run(job.POST, job.Post(**self._where, kind="reply", key=comment))
                return memory.adding("answered", comment).replace(owed=memory.owed[1:])
            case steps.Say(key, text):
                post = job.Post(**self._where, kind="note" if text else "report", key=key, text=text or "")
                await self._run(job.POST, post)
                return memory.adding("tried", key)
            case steps.Land(commit):
                result = await perform(job.MERGE, job.Merge(**self._where, commit=commit), summary=commit)
                # Also after a merge, in case the forge is slow to show it.
                return memory.replace(
                    refusal=one_line(result.reason or result.outcome, 200),
                    refused_at=workflow.time(),
                    behind=result.outcome == "behind",
                )

    async def _attempt(self) -> Memory:
        """With no winner the step fails, and is taken again until the user has picked or discarded."""
        memory, session = self.memory, self.memory.plan.session
        if memory.status.stage != "stopped":
            await self.show("working", f"on {memory.input.attempts} attempts")
        compare = Compare(
            id=ENTRY,
            prompt=Prompt(text=memory.brief, source=Source(kind="plugin", name=ENTRY)),
            count=memory.input.attempts,
            models=memory.input.models,
            check=memory.check or None,
            keep_winner=False,
        )
        comparison = await perform(RUN_ATTEMPTS, Run(session=session, request=compare))
        if not comparison.over:
            raise ActivityFailed(f"{comparison.summary()} Choose: perdure attempts {session}")
        return memory.replace(attempted=comparison.stage == "applied")

    async def _send(self, order: Order, *, counts: bool) -> Memory:
        memory = self.memory
        order = order.replace(id=f"ship-{workflow.uuid4().hex[:12]}", at=memory.head)
        brief = memory.brief if order.task else ""
        give = job.Give(
            **self._where, order=order, brief=brief, check=memory.check, attempted=bool(memory.attempted)
        )
        await self._run(job.GIVE, give)
        failures = (steps.failure_key(memory.head, check.name) for check in order.checks)
        return memory.adding("tried", *failures).replace(
            tasked=True,
            order=order,
            rounds=memory.rounds + counts,
            questions=memory.questions + 1,
            owed=order.comments or memory.owed,
            failed=memory.work.commit if memory.work and order.failure is not None else memory.failed,
            work=None,
            news=(),
        )

    async def _gather(self, cause: str | None, *, update: bool, prod: bool) -> Memory:
        memory, look, turn = self.memory, self.seen.look, self.seen.session.turn
        request = job.Prepare(
            plan=memory.plan,
            base=look.pull.base if look else memory.plan.base,
            turn=turn,
            message=_subject(memory),
            tip=memory.tip,
            update=update,
            prod=prod,
        )
        work = await self._run(job.PREPARE, request)
        if turn == 0 and not memory.tasked:
            await self._furnish()
        memory = memory.adding("tried", cause) if cause else memory
        memory = memory.replace(doubted_since=None, prodded=memory.prodded or prod)
        return memory.replace(
            work=work, turn=turn, tip=work.tip, expects_checks=memory.expects_checks or work.has_ci
        )

    async def _furnish(self) -> None:
        """What the user's clone ignores, the base may not. So the copies are noted as not to be committed."""
        session, head = self.memory.plan.session, self.seen.session.head
        with suppress(ActivityFailed):
            await run_effect(FURNISH, Nothing(), session=session, head=head, plugin="worktree")
        await self._run(job.NOTE_LITTER, job.Litter(turn=0))

    async def _verify(self, work: Work) -> Memory:
        memory = self.memory
        await self.show("checking", one_line(memory.check, 200))
        check = Check(session=memory.plan.session, key=f"ship-{workflow.uuid4().hex}", command=memory.check)
        checked = await perform(RUN_CHECK, check, summary=one_line(memory.check, 100))
        with suppress(ActivityFailed):
            await self._run(job.NOTE_LITTER, job.Litter(turn=self.seen.session.turn))
        output = "" if checked.passed else checked.output
        return memory.replace(work=work.replace(passed=checked.passed, output=output))

    async def _publish(self, work: Work) -> Memory:
        memory, commit = self.memory, work.commit
        push = job.Push(plan=memory.plan, commit=commit, tip=work.tip)
        if not (await perform(job.PUSH, push, summary=commit)).done:
            return memory.replace(work=None, turn=None)
        memory = memory.replace(unchecked=commit if work.passed is False else None)
        return memory.replace(work=None, tip=commit, head=commit, head_since=None, refusal=None, behind=False)

    @property
    def _where(self) -> dict[str, Any]:
        return {"plan": self.memory.plan, "pull": self.memory.pull}

    async def _run(self, effect: Effect[In, Out], request: In) -> Out:
        return await _in_session(self.memory, self.seen.session.head, effect, request)


async def wind_up(memory: Memory, pull: Pull | None) -> tuple[str, str | None]:
    """Stop the agent, and remove what holds no work. Returns what stays, and the session's new folder."""
    plan = memory.plan
    await perform(job.SHOW, job.Show(session=plan.session, close=True))
    if pull is None:
        return f"its work stays on the branch {plan.branch}", None
    head = (await perform(job.LOOK, job.Where(plan=plan))).session.head
    try:
        found = await _in_session(
            memory, head, job.SURVEY, job.Survey(plan=plan, pushed=memory.tip or pull.head)
        )
        worktree = None if found.unpushed else found.worktree
        stays = f"{found.worktree} stays, since it has work that was not pushed" if found.unpushed else ""
    except ActivityFailed as error:
        worktree, stays = None, f"the worktree stays: {error}"
    for pause in (*TIDY_PAUSES, None):
        try:
            await perform(job.TIDY, job.Tidy(plan=plan, pull=pull, worktree=worktree))
            break
        except ActivityFailed as error:
            if pause is None or error.code not in job.PASSING:
                stays = "; ".join(filter(None, [stays, f"cleaning up failed: {error}"]))
                break
            await workflow.sleep(pause, summary="cleaning up")
    return one_line(stays, 500), plan.home if worktree else None


async def _in_session(memory: Memory, head: Head, effect: Effect[In, Out], request: In) -> Out:
    return await run_effect(effect, request, session=memory.plan.session, head=head, plugin=ENTRY)


def _subject(memory: Memory) -> str:
    order = memory.order or Order()
    if memory.tip is None:
        return inert(memory.plan.title)
    if order.comments:
        return "Address review comments"
    return "Fix the failing check" if order.checks or order.failure is not None else "Revise the change"
