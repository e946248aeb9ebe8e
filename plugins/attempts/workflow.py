"""Has several forks try one task, checks each, and brings the best one's work to the session's folder."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from pydantic import JsonValue
from temporalio import workflow

from ...plugin import (
    ActivityFailed,
    AgentInput,
    Cancel,
    Cancelled,
    CancelLike,
    EndReason,
    Failure,
    Fork,
    Notice,
    PerdureError,
    Plugin,
    Scope,
    command,
    fact,
    new_id,
    one_line,
    shorten,
    signal,
)
from ...plugin.events import SessionTitled, UsageAdded
from ..budget.records import BUDGET
from . import effects
from . import records as shared
from .records import Attempt, Compare, Comparing, Comparison, Ending, Progressed, Stage, Staged, Verdict
from .shares import left_for, share_of

T = TypeVar("T")


class Attempts(Plugin):
    """Each step follows from the folded state and is safe to repeat, so any run can take the next one."""

    state: Comparing

    def start(self) -> None:
        self._halt = Scope()
        self.agent.spawn(self._drive())

    async def stop(self) -> None:
        if self.busy():
            self.cancel(None)
            await workflow.wait_condition(lambda: not self.busy())

    def busy(self) -> bool:
        return bool(self.state.comparison and self.state.comparison.busy)

    def report(self) -> JsonValue:
        return self.state.comparison.report() if self.state.comparison else None

    def describe(self) -> str | None:
        return self.state.comparison.summary() if self.state.comparison else None

    @fact
    def role(self) -> str | None:
        if (comparison := self.state.attempt_in) is None:
            return None
        check = f" {self.text('check', check=comparison.check)}" if comparison.check else ""
        return self.text("attempt", folder=comparison.folder) + check

    @signal(shared.SIGNAL, Compare)
    def compare(self, request: Compare) -> None:
        agent, last = self.agent, self.state.comparison
        if last and last.id == request.id:
            return
        if last and not last.over:
            raise PerdureError(f"the last attempts are still open. See: perdure attempts {agent.id}")
        if agent.phase != "idle":
            raise PerdureError("the agent is at work. Wait for it, or cancel it first")
        if not any(entry.plugin == "worktree" for entry in agent.state.composition.entries):
            raise PerdureError("attempts need the plugin `worktree`, which this session's preset lacks")
        task, models = request.prompt.to_message().text, request.models or (None,)
        if len(models) > request.count:
            raise PerdureError(f"{len(models)} models are too many for {request.count} attempts")
        share = share_of(agent.log.fold, request.count)
        name = f"{shorten(agent.id, 40).rstrip('…')}-{new_id()[-4:]}"
        attempts = tuple(
            Attempt(number=index + 1, session=f"{name}-{index + 1}", model=models[index % len(models)])
            for index in range(request.count)
        )
        comparison = Comparison(
            id=request.id or new_id(),
            task=shorten(task, 1000),
            folder=agent.state.session.cwd or "",
            turn=agent.state.turn,
            check=request.check and shorten(request.check, 500),
            attempts=attempts,
        )
        if not agent.state.title and task.strip():
            agent.log.emit(SessionTitled(title=one_line(task, 80)))
        self._halt = Scope()
        agent.log.emit(shared.Started(request=request, comparison=comparison, share=share))

    @signal("cancel", CancelLike | None)
    def cancel(self, request: Cancel | None) -> None:
        """A cancel that keeps the inbox is about one turn."""
        now = self.state.comparison
        if now and now.stage in ("preparing", "running") and not (request and request.keep_inbox):
            self._enter(now.stage, halted=True)

    @command("attempts")
    def attempts(self, args: str) -> str:
        """/attempts: compare the attempts. /attempts pick N: apply one. /attempts discard: apply none."""
        if (now := self.state.comparison) is None:
            raise PerdureError(
                f"there are no attempts. Start some: perdure run --id {self.agent.id} --attempts 3"
            )
        match args.casefold().split():
            case []:
                return "\n".join([*map(_line, now.attempts), now.summary()])
            case ["pick", number] if number.isdecimal():
                self._decide(int(number[:9]))
            case ["discard"]:
                self._decide(None)
            case _:
                raise PerdureError("the forms are /attempts, /attempts pick N and /attempts discard")
        return self._now.summary()

    @property
    def _now(self) -> Comparison:
        assert self.state.comparison
        return self.state.comparison

    @property
    def _request(self) -> Compare:
        assert self.state.request
        return self.state.request

    def _decide(self, picked: int | None) -> None:
        now = self._now
        if now.over or now.stage in ("applying", "clearing") or (now.busy and now.by_person):
            raise PerdureError(f"that is decided already. {now.summary()}")
        if picked is not None and not 1 <= picked <= len(now.attempts):
            raise PerdureError(f"the attempts are numbered 1 to {len(now.attempts)}")
        if picked and not now.attempts[picked - 1].verdict:
            raise PerdureError(f"attempt {picked} is not done yet")
        following = now.stage if now.busy else "applying" if picked else "clearing"
        self._enter(following, picked=picked, by_person=True, halted=now.busy, problem=None)

    def _enter(self, stage: Stage, **changes: object) -> None:
        new = self._now.replace(stage=stage, **changes)
        fields = new.model_dump(include=set(Staged.model_fields))
        self.agent.log.emit(Staged(**fields, summary=None if new.busy else new.summary()))
        if new.halted:
            self._halt.cancel()

    async def _drive(self) -> NoReturn:
        steps = {"preparing": self._prepare, "running": self._run, "applying": self._apply}
        while True:
            await workflow.wait_condition(self.busy)
            stage = self._now.stage
            try:
                await steps.get(stage, self._clear)()
            except PerdureError as error:
                problem = shorten(str(error), 2000).rstrip(".") + "."
                if stage == "clearing":
                    ending = "applied" if self._now.picked else "discarded"
                    self._enter(ending, problem=f"Not every attempt could be removed: {problem}")
                elif stage == "preparing":
                    self._enter("failed", problem=problem)
                else:
                    problem = f"Attempt {self._now.picked} cannot be applied: {problem}"
                    self._enter("undecided", picked=None, by_person=False, problem=problem)

    async def _prepare(self) -> None:
        ids = tuple(each.session for each in self._now.attempts)
        made = (await self.run(effects.REPLICATE, effects.Sessions(ids=ids))).made
        for attempt, replica in zip(self._now.attempts, made, strict=True):
            self.agent.log.emit(Progressed(attempt=attempt.replace(replica=replica)))
        if left_out := made[0].left_out:
            text = f"The attempts do without these, which are too large to copy: {', '.join(left_out)}"
            self.agent.log.emit(Notice(source=self.entry.id, text=text))
        self._enter("running")

    async def _run(self) -> None:
        await asyncio.gather(*(self._follow(each) for each in self._now.attempts if not each.verdict))
        now = self._now
        if now.by_person:
            self._enter("applying" if now.picked else "clearing")
        elif now.best and self._request.pick == "smallest" and not now.halted:
            self._enter("applying", picked=now.best.number)
        else:
            self._enter("undecided")

    async def _follow(self, attempt: Attempt) -> None:
        if (ending := attempt.ending) is None:
            ending = await self._work(attempt)
            if ending.steps or ending.usage.total_tokens:
                spent = UsageAdded(
                    source=attempt.session, usage=ending.usage, cost=ending.cost, steps=ending.steps
                )
                self.agent.log.emit(spent)
            attempt = attempt.replace(ending=ending, model=attempt.model or ending.model)
            self.agent.log.emit(Progressed(attempt=attempt))
        self.agent.log.emit(Progressed(attempt=attempt.replace(verdict=await self._judge(attempt))))

    async def _work(self, attempt: Attempt) -> Ending:
        def run(scope: Scope | None) -> Awaitable[Ending]:
            launch = effects.Launch(session=attempt.session, input=scope and self._input(attempt))
            return self.run(effects.ATTEMPT, launch, scope=scope, summary=attempt.session)

        try:
            return await self._unless_halted(run)
        except PerdureError as error:
            return Ending(
                reason=EndReason(kind="error", failure=Failure(message=str(error), code=error.code))
            )

    def _input(self, attempt: Attempt) -> AgentInput:
        state, model = self.agent.state, attempt.model
        # A name with no provider means another model at the session's endpoint.
        endpoint = state.options.base_url if model and "/" not in model else None
        return AgentInput(
            **self.state.share.to_data(),
            fork=Fork(session=self.agent.id, at=self.state.started_at),
            cwd=self._now.folder,
            worktree=True,
            add_dirs=attempt.replica and attempt.replica.add_dirs,
            model=model,
            base_url=endpoint,
            prompt=self._request.prompt,
            once=True,
        )

    async def _judge(self, attempt: Attempt) -> Verdict:
        request, replica = self._request, attempt.replica
        assert replica

        check, limit = None, request.check_timeout_seconds
        if request.check:
            check = shared.Check(
                session=attempt.session, key="check", command=request.check, timeout_seconds=limit
            )

        def run(scope: Scope | None) -> Awaitable[Verdict]:
            judge = effects.Judge(replica=replica, check=check, stop=scope is None)
            return self.run(effects.JUDGE, judge, scope=scope, summary=attempt.session)

        try:
            return await self._unless_halted(run)
        except ActivityFailed as error:
            return Verdict(flags=(f"it could not be judged: {one_line(str(error), 300)}",))

    async def _unless_halted(self, run: Callable[[Scope | None], Awaitable[T]]) -> T:
        """Once the attempts are to stop, `run` is called without a scope, and then only winds up."""
        if not self._now.halted:
            with suppress(Cancelled):
                return await run(self._halt)
        return await run(None)

    async def _apply(self) -> None:
        winner = self._now.winner
        assert winner and winner.replica and winner.verdict and winner.ending
        request = effects.Apply(
            replica=winner.replica, expect=None if self._now.by_person else winner.verdict.tree
        )
        await self.agent.when_idle()
        applied = await self.agent.run_maintenance(lambda _: self.run(effects.APPLY, request))
        news = self.text("applied", task=self._now.task, files=applied.files, answer=winner.ending.answer)
        self.agent.inject(self.message(news))
        self._enter("clearing")

    async def _clear(self) -> None:
        now = self._now
        ids, kept = [each.session for each in now.attempts], now.winner if self._request.keep_winner else None
        await self.run(effects.CLOSE, effects.Sessions(ids=tuple(ids)))
        replicas = tuple(each.replica for each in now.attempts if each.replica)
        await self.run(effects.DISCARD, effects.Discard(replicas=replicas))
        release = effects.Release(losers=tuple(id for id in ids if not kept or id != kept.session))
        if kept and kept.ending:
            # Raising the budget of one that ran out would set it to work again.
            budget = (
                {}
                if kept.ending.reason.code == BUDGET
                else left_for(self.agent.log.fold, kept.ending).to_data()
            )
            input = AgentInput(**budget, add_dirs=self.agent.state.options.add_dirs)
            release = release.replace(winner=kept.session, input=input)
        await self.run(effects.RELEASE, release)
        self._enter("applied" if now.picked else "discarded")


def _line(attempt: Attempt) -> str:
    verdict = attempt.verdict
    size = f", +{verdict.added} -{verdict.removed}" if verdict else ""
    return "\n   ".join([f"{attempt.number}. {attempt.result}{size}", *(verdict.flags if verdict else ())])
