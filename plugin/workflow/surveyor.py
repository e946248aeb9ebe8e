"""The base of plugins that tell the model what is on the disk."""

from dataclasses import replace
from typing import ClassVar

from ...core.activity_types import Nothing
from ...core.events import Notice, UserMessage
from ...core.extension import hook
from ...core.messages import Message, Source
from ...core.survey import SURVEY, Found
from ...workflows import hooks
from ...workflows.activities import ActivityFailed
from ...workflows.plugin import Plugin


class Surveyor(Plugin):
    """Its state is `Surveyed`. The session's first such plugin runs the survey for all of them."""

    leads: ClassVar[bool] = True
    """False for one that only takes part in the survey of another."""
    _surveyed_turn: int | None = None

    def briefing(self) -> str | None:
        """What the model should know of the finding. It is sent when it changes or is compacted away."""
        return None

    def refresh(self) -> None:
        """Called when the finding has changed."""

    def screen(self, messages: tuple[Message, ...]) -> tuple[Message, ...]:
        """A chance to leave messages out of a step."""
        return messages

    @hook(hooks.PRE_STEP)
    async def brief(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        if step.step == 1 and step.messages and self._leader() is self:
            await self.survey()
        decision = await next()
        if isinstance(decision, hooks.Enter):
            decision = replace(decision, messages=self.screen(decision.messages))
        return step.add(decision, *self._news())

    @hook(hooks.REQUEST_ERROR)
    async def brief_again(self, _: hooks.RequestError, next: hooks.Next[str | None]) -> str | None:
        """A retry has no pre-step, and an overflow may have compacted the briefing away."""
        answer, log = await next(), self.agent.log
        if answer == "retry":
            for message in self._news():
                log.emit(UserMessage.wrap(log.fit(message)))
        return answer

    def _news(self) -> list[Message]:
        version, shown = self.state.version, self.agent.state.mark_of(self.entry.id)
        if not version or shown == version:
            return []
        text = self.briefing()
        if text is None and shown not in (None, "gone"):
            text, version = self.text("gone"), "gone"
        source = Source(kind="plugin", name=self.entry.id, mark=version)
        return [] if text is None else [Message.of(text, source=source)]

    def _leader(self) -> "Surveyor | None":
        return next(
            (one for one in self.agent.plugins.values() if isinstance(one, Surveyor) and one.leads), None
        )

    async def survey(self, *, again: bool = False) -> bool:
        """Run this turn's survey now, for a plugin that needs it before the tools are assembled.

        Returns whether the findings are up to date.
        """
        agent, leader = self.agent, self._leader() or self
        if leader._surveyed_turn == agent.state.turn and not again:
            return True
        try:
            changes = await self.run(SURVEY, Nothing(), scope=agent.scope, summary="instructions and skills")
        except ActivityFailed as error:
            agent.log.emit(Notice(source=self.entry.id, text=f"Could not look at the project: {error}"))
            return False
        leader._surveyed_turn = agent.state.turn
        for found in changes.found:
            for plugin in agent.plugins.values():
                if isinstance(plugin, Surveyor) and plugin.entry.plugin == found.plugin:
                    plugin._accept(found)
        return True

    def _accept(self, found: Found) -> None:
        log, known = self.agent.log, self.state.finding.problems
        log.emit(found)
        for problem in self.state.finding.problems:
            if problem not in known:
                log.emit(Notice(source=self.entry.id, text=problem))
        self.refresh()
