"""How a parent hears its children: each letter once and in order, whatever became of either side."""

from typing import TYPE_CHECKING, NoReturn

from temporalio import workflow

from ....plugin import ActivityFailed, Message, Nothing, Scope, Source, Text, text_of, warn
from ....plugin.events import UsageAdded
from .. import records as shared
from ..records import Child, Cursor, Ending, Finding, Heard, Letter, News
from .children import Children

if TYPE_CHECKING:
    from . import Subagents

_CHECKED_AT_ONCE = 200
_RETRY_SECONDS = 30


class Listener:
    def __init__(self, plugin: "Subagents", children: Children) -> None:
        self._plugin, self._agent, self._family = plugin, plugin.agent, plugin.state
        self._children = children
        self._suspects: dict[str, None] = {}
        self._checking = False
        self._open = Scope()
        children.on_run_end, children.on_failure = self._notice_run_end, self._presume_ended
        self._watching = self._agent.spawn(self._watch())

    def hear(self, news: News) -> None:
        if (child := self._family.children.get(news.child)) is None:
            return
        if added := news.spent.beyond(child.spent):
            self._agent.log.emit(UsageAdded(source=child.id, **dict(added)))
        if news.paused is not None and news.paused != child.paused:
            self._agent.log.emit(shared.Paused(id=child.id, paused=news.paused))
        for letter in news.letters:
            if letter.number == child.heard + 1 and child.id in self._family.children:
                self._read(child, letter)
        if news.told > child.heard:
            self._suspect(child.id)
        if added and self._children.over_budget():
            self._children.stop(*(id for id in self._family.working if not self._family.children[id].stopped))

    async def catch_up(self) -> None:
        """A resumed session has lost the calls that waited for children, and maybe their signals."""
        for child in list(self._family.children.values()):
            if child.mode == "scripted":
                self._children.drop(child.id)
            elif child.mode == "foreground":
                if child.ending:
                    self._announce(child, child.ending)
                self._agent.log.emit(shared.Released(id=child.id, mode="background"))
        self._suspect(*self._family.children)
        await workflow.wait_condition(lambda: not self._checking)

    async def close(self) -> None:
        self._open.cancel()
        await self._watching

    def _read(self, child: Child, letter: Letter) -> None:
        heard = Heard(id=child.id, number=letter.number, read_from=letter.seq + 1, working=True)
        if letter.reason is None:
            if letter.kind == "report":
                lead = self._plugin.text("report", id=child.id, label=child.label)
                self._pass_on(child, lead, letter.content)
            self._agent.log.emit(heard)
            return
        ending = Ending(reason=letter.reason, content=letter.content)
        heard = heard.replace(working=letter.answers < child.asked, answers=letter.answers)
        if letter.reason.kind == "interrupted" and child.id not in self._family.working:
            self._agent.log.emit(heard.replace(working=False))  # The parent had found that out by itself.
        else:
            self._end(child, ending, heard)

    def _presume_ended(self, child: Child, ending: Ending) -> None:
        heard = Heard(
            id=child.id, number=child.heard, read_from=child.read_from, working=False, answers=child.asked
        )
        self._end(child, ending, heard)

    def _end(self, child: Child, ending: Ending, heard: Heard) -> None:
        if child.mode in ("continuable", "background"):
            self._announce(child, ending)
        awaited = child.mode in ("foreground", "scripted")
        self._agent.log.emit(heard.replace(ending=ending if awaited else ending.replace(content=())))

    def _announce(self, child: Child, ending: Ending) -> None:
        prompt = "ended" if text_of(ending.content) else "ended-silently"
        lead = self._plugin.text(prompt, id=child.id, label=child.label, outcome=ending.outcome)
        self._pass_on(child, lead, ending.content, own_turn=self._agent.phase == "idle" and not child.stopped)

    def _pass_on(self, child: Child, lead: str, content: tuple[Text, ...], *, own_turn: bool = False) -> None:
        source = Source(kind="agent", name=child.id)
        # Steering would overtake what the same child has in the other list.
        behind = any(message.source == source for message in self._agent.inbox.next_turn)
        message = Message(content=(Text(text=f"{lead}\n\n" if content else lead), *content), source=source)
        # An agent whose children used up its budget wakes, so that it ends for that reason.
        wakeup = not child.stopped or self._children.over_budget()
        self._agent.send(message, "next-turn" if own_turn or behind else "next-step", wakeup=wakeup)

    async def _watch(self) -> NoReturn:
        """A terminated child says nothing, so one activity looks for such while any child works."""
        while True:
            await self._open.wait(lambda: self._family.working and not self._checking)
            try:
                self._suspect(*(await self._plugin.run(shared.WATCH, Nothing(), scope=self._open)).ids)
            except ActivityFailed as error:
                warn("subagents cannot be watched", session=self._agent.id, error=str(error))
                await self._open.sleep(_RETRY_SECONDS)

    def _notice_run_end(self, id: str) -> None:
        if id in self._family.working:
            self._suspect(id)

    def _suspect(self, *ids: str) -> None:
        self._suspects |= dict.fromkeys(ids)
        if self._suspects and not (self._checking or self._open.cancelled):
            self._checking = True
            self._agent.spawn(self._check_suspects(), hold=True)

    async def _check_suspects(self) -> None:
        try:
            while self._suspects:
                await self._children.launched()
                ids = list(self._suspects)[:_CHECKED_AT_ONCE]
                for id in ids:
                    del self._suspects[id]
                await self._check([self._family.children[i] for i in ids if i in self._family.children])
        finally:
            self._checking = False

    async def _check(self, children: list[Child]) -> None:
        if not children:
            return
        asked = [child.asked for child in children]
        cursors = tuple(
            Cursor(id=c.id, heard=c.heard, read_from=c.read_from, working=c.id in self._family.working)
            for c in children
        )
        found = (await self._plugin.run(shared.CHECK, shared.Check(cursors=cursors))).findings
        for child, number, finding in zip(children, asked, found, strict=False):
            self._weigh(child, finding, asked_since=child.asked != number)
        self._suspect(*(child.id for child in children[len(found) :]))

    def _weigh(self, child: Child, finding: Finding, *, asked_since: bool) -> None:
        self.hear(finding.news)
        outdated = asked_since or child.heard != finding.news.told
        if finding.more:
            self._suspect(child.id)
        elif finding.gone and child.id in self._family.working and not outdated:
            self._presume_ended(child, finding.gone)
