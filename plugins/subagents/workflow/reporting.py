"""A child's side: telling its parent what it found, what it spent, and how it ended."""

import asyncio
from typing import TYPE_CHECKING, Literal, NoReturn

from temporalio import workflow

from ....plugin import Message, Text, hooks, is_working
from ....plugin import events as ev
from ...budget.records import clock_of
from ..records import INLINE_BYTES, NEWS_SIGNAL, Family, Letter, News, Role, Spent, Ticket
from .children import tell

if TYPE_CHECKING:
    from ....plugin import Agent

_GROWTH = 1.1
"""Spending is passed on when it has grown by this factor, so a long task sends few signals."""


class Reporter:
    def __init__(self, agent: "Agent", role: Role, family: Family) -> None:
        self._agent, self._role, self._family = agent, role, family
        self._in_order = asyncio.Lock()
        self._passed_on, self._said_paused = Spent(), False
        agent.hooks.on(hooks.INSERTED, self._take_title)
        agent.hooks.on(hooks.TURN_STARTING, self._announce_turn)
        agent.spawn(self._follow())
        if role.told:
            self._send()  # The last run may have ended between logging a letter and sending it.

    def report(self, text: str) -> None:
        self._write("report", (Text(text=text),))

    def settle(self) -> None:
        state = self._agent.state
        if self._role.owes_ending:
            reason = None if self._role.gave_up else state.last_reason
            self._write("ending", state.answer, reason or ev.EndReason(kind="aborted"))

    def _take_title(self, message: Message) -> None:
        agent, ticket = self._agent, Ticket.read(message.id)
        if ticket is None or self._role.told or agent.state.steps or agent.phase != "idle":
            return
        agent.log.emit(ev.SessionTitled(title=ticket.label))

    def _announce_turn(self, _: int) -> None:
        if not self._role.expected:
            self._write("woken")

    async def _follow(self) -> NoReturn:
        while True:
            await workflow.wait_condition(lambda: self._settled() or self._has_news())
            if self._settled():
                self.settle()
            elif self._has_news():
                self._send()

    def _settled(self) -> bool:
        return self._role.owes_ending and not (self._agent.closing or is_working(self._agent))

    def _has_news(self) -> bool:
        return self._spent_more() or self._paused() != self._said_paused

    def _paused(self) -> bool:
        """Only a time budget cares. It waits itself, or for children that do."""
        if self._agent.state.options.timeout is None or (clock := clock_of(self._agent.log.fold)).working:
            return False
        return clock.paused or any(self._family.children[id].paused for id in self._family.working)

    def _spent_more(self) -> bool:
        """Only while it waits on tools or children: after a last reply, the ending says it all."""
        state, before = self._agent.state, self._passed_on
        if self._agent.closing or not (state.open_calls or self._agent.phase == "idle"):
            return False
        tokens = state.usage.total_tokens
        grown = tokens > before.usage.total_tokens * _GROWTH or state.steps > before.steps * _GROWTH
        return grown and self._role.owes_ending

    def _write(
        self,
        kind: Literal["woken", "report", "ending"],
        content: tuple[Text, ...] = (),
        reason: ev.EndReason | None = None,
    ) -> None:
        role, seq = self._role, self._agent.state.next_seq
        letter = Letter(
            number=role.told + 1, seq=seq, kind=kind, content=content, reason=reason, answers=role.asked
        )
        self._agent.log.emit(letter)
        # A parent that is told of a letter and not given it reads it in the log.
        self._send(*([letter] if len(letter.to_json()) <= INLINE_BYTES else []))

    def _send(self, *letters: Letter) -> None:
        state = self._agent.state
        self._passed_on = Spent(usage=state.usage, cost=state.cost, steps=state.steps)
        news = News(child=self._agent.id, spent=self._passed_on, told=self._role.told, letters=letters)
        self._said_paused = self._paused()
        news = news.replace(paused=self._said_paused)

        async def deliver() -> None:
            async with self._in_order:
                await self._agent.log.flush()
                await tell(self._role.parent, NEWS_SIGNAL, news)

        # A run that continues sends a reminder, but one that ends has to deliver first.
        self._agent.spawn(deliver(), hold=not self._role.owes_ending)
