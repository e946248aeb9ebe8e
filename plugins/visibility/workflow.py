"""Shows an agent's phase, and whether it waits for a person, as search attributes."""

from typing import NoReturn

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from ...plugin import Plugin
from . import records

PHASE = SearchAttributeKey.for_keyword(records.PHASE)
WAITING = SearchAttributeKey.for_bool(records.WAITING)


class Visibility(Plugin):
    def start(self) -> None:
        inherited = workflow.info().typed_search_attributes
        self._shown = (inherited.get(PHASE), inherited.get(WAITING))
        self.agent.spawn(self._follow())

    async def _follow(self) -> NoReturn:
        while True:
            await workflow.wait_condition(lambda: self._current() != self._shown)
            if (current := self._current()) != self._shown:
                self._shown = phase, waiting = current
                workflow.upsert_search_attributes([PHASE.value_set(phase), WAITING.value_set(waiting)])

    def _current(self) -> tuple[str, bool]:
        agent = self.agent
        return "closed" if agent.closing else agent.phase, bool(agent.state.questions)
