"""Stops the agent at its budget of steps, tokens, money or time, and goes on when that is raised."""

from contextlib import suppress
from typing import NoReturn

from pydantic import JsonValue, ValidationError
from temporalio import workflow

from ...plugin import (
    Adjustable,
    Message,
    PerdureError,
    Plugin,
    Price,
    Subagents,
    command,
    explain,
    hook,
    hooks,
    now_ms,
)
from ...plugin import events as ev
from .records import BUDGET, TICK_MS, Delegating, Meter, Spending, Tick, meters, why_stopped

RESUME_SECONDS = 2
"""A message that follows the raising of a budget this closely opens the next turn itself."""
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


class Budget(Plugin):
    state: Spending

    def start(self) -> None:
        self._unread: list[Message] = []
        self.agent.spawn(self._keep_time())
        self.agent.spawn(self._follow_subagents())
        self.agent.spawn(self._resume_when_raised())

    def busy(self) -> bool:
        return self._raised

    def report(self) -> JsonValue:
        """As of the last event, so that the same log gives the same status."""
        found = meters(self.agent.state, self.state.worked_ms)
        return {m.name: {"spent": m.spent, "limit": m.limit} for m in found if m.limit is not None} or None

    @hook(hooks.PRE_STEP)
    async def stop_before_the_step(
        self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]
    ) -> hooks.Decision:
        if (step.messages or step.owed) and (reason := await self._obstacle(step)):
            self._put_back()
            return hooks.Reject(reason, code=BUDGET)
        return await next()

    @hook(hooks.CLAIMED)
    def hold(self, message: Message, turn: int) -> None:
        self._unread.append(message)

    @hook(hooks.EVENT)
    def release(self, event: ev.Event) -> None:
        read = isinstance(event.body, ev.UserMessage) and event.surface_op == "append"
        if read or isinstance(event.body, ev.StepEnd | ev.TurnEnd):
            self._unread = []

    @command("budget")
    def budget(self, args: str) -> str:
        """/budget: what is spent. /budget steps|tokens|cost|time AMOUNT|none: set a limit, as in time 8h."""
        if words := args.casefold().split():
            options = self.agent.state.options.adjusted(self._parse(words))
            self.agent.log.emit(ev.SessionConfigured(options=options))
        return "\n".join(map(str, self._meters()))

    def _parse(self, words: list[str]) -> Adjustable:
        known = {meter.name: meter.option for meter in self._meters()}
        if len(words) != 2 or words[0] not in known:
            raise PerdureError(f"use /budget {'|'.join(known)} AMOUNT|none")
        name, amount = words
        unit = _SECONDS.get(amount[-1]) if name == "time" else None
        try:
            value = None if amount == "none" else float(amount[:-1]) * unit if unit else float(amount)
            if value == float("inf"):
                value = None
            return Adjustable.model_validate({known[name]: value})
        except ValidationError as error:
            raise PerdureError(explain(error)) from None
        except ValueError:
            raise PerdureError(f"{amount!r} is not an amount") from None

    def _meters(self, price: Price | None = None) -> tuple[Meter, ...]:
        return meters(self.agent.state, self.state.worked_by(now_ms()), price)

    async def _obstacle(self, step: hooks.PreStep) -> str | None:
        state, price = self.agent.state, None
        if state.options.max_cost is not None:
            context = state.context
            if context is None or step.step == 1 or state.model_changed:
                context = (await self.agent.bind_model()).context
            if (price := context.price) is None:
                return self.text("unpriced", model=context.model)
        return next((why_stopped(meter) for meter in self._meters(price) if meter.used_up), None)

    def _put_back(self) -> None:
        """What was claimed for a step that will not run comes first in the next turn."""
        if unread := tuple(self._unread):
            self._unread = []
            self.agent.log.emit(ev.InboxSpliced(target="next-step", start=0, inserted=unread))

    @property
    def _timeout(self) -> float | None:
        """The limit, while there is work for it to cut short."""
        return self.agent.state.options.timeout if self._in_turn or self.state.delegating else None

    @property
    def _in_turn(self) -> bool:
        """Not before the turn's claim, since a sender hears only of a turn that claimed its message."""
        begun = self.state.in_turn and (self.agent.state.step > 0 or bool(self._unread))
        return begun and self.state.working and not self.agent.scope.cancelled

    @property
    def _delegation(self) -> tuple[bool, bool]:
        """Whether a subagent works, and whether all open calls are for subagents that only wait."""
        if self.agent.state.options.timeout is None or (team := self.agent.plugin(Subagents)) is None:
            return False, False
        children = [child for id in team.state.working if not (child := team.state.children[id]).stopped]
        if any(not child.paused for child in children):
            return True, False
        awaited = sum(child.mode in ("foreground", "scripted") for child in children)
        return False, 0 < len(self.agent.state.open_calls) <= awaited

    @property
    def _delegation_changed(self) -> bool:
        return self._delegation != (self.state.delegating, self.state.awaiting)

    async def _follow_subagents(self) -> NoReturn:
        """Otherwise an agent could work for ever, through one subagent in the background after another."""
        while True:
            await workflow.wait_condition(lambda: self._delegation_changed)
            self._note_delegating()

    def _note_delegating(self) -> None:
        if self._delegation_changed:
            active, awaiting = self._delegation
            self.agent.log.emit(Delegating(active=active, awaiting=awaiting or None))

    async def _keep_time(self) -> NoReturn:
        while True:
            await workflow.wait_condition(lambda: self._timeout is not None)
            if (limit := self._timeout) is None:
                continue
            *_, clock = self._meters()
            quiet_ms = now_ms() - self.state.last_time
            if clock.used_up:
                self._interrupt(clock)
            elif quiet_ms >= TICK_MS:
                self.agent.log.emit(Tick())
            else:
                with suppress(TimeoutError):
                    await workflow.wait_condition(
                        lambda limit=limit: self._timeout != limit,
                        timeout=max(min(clock.left or 0, (TICK_MS - quiet_ms) / 1000), 0.01),
                        timeout_summary="time budget",
                    )

    def _interrupt(self, clock: Meter) -> None:
        if self._in_turn:
            self._put_back()
            self.agent.cancel(reason=why_stopped(clock), code=BUDGET, keep_inbox=True)
        if team := self.agent.plugin(Subagents):
            team.cancel_all(None)
        self._note_delegating()

    @property
    def _raised(self) -> bool:
        at_rest = self.agent.phase == "idle" and not self.agent.closing
        if not (at_rest and self.state.stopped and self.state.reconfigured):
            return False
        return not any(meter.used_up for meter in self._meters())

    async def _resume_when_raised(self) -> NoReturn:
        while True:
            await workflow.wait_condition(lambda: self._raised)
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: not self._raised, timeout=RESUME_SECONDS, timeout_summary="budget raised"
                )
            if self._raised:
                self.agent.steer(self.message(self.text("raised")))
