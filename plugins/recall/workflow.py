"""Lets the model search the project's other sessions, and tells it of those that the user mentions."""

from ...plugin import ActivityFailed, Message, Notice, Plugin, Source, hook, hooks
from ..attachments.records import typed_text
from .records import NAME, PREFIX, RECOUNT, Account, Accounts, Config, Granted, Mentioning


class Recall(Plugin):
    config: Config
    state: Granted

    @hook(hooks.PRE_STEP)
    async def recount(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        decision = await next()
        if not isinstance(decision, hooks.Enter):
            return decision
        if not (ids := tuple(message.id for message in decision.messages if _may_mention(message))):
            return decision
        try:
            found = await self.run(
                RECOUNT, Mentioning(ids=ids), scope=self.agent.scope, summary="mentioned sessions"
            )
        except ActivityFailed as error:
            found = Accounts(problems=(f"No mentioned session was read: {error}",))
        for problem in found.problems:
            self.agent.log.emit(Notice(source=self.entry.id, text=problem))
        return step.add(decision, *map(self._told, found.accounts), *map(self.message, found.problems))

    def _told(self, account: Account) -> Message:
        more = self.text("more") if self.agent.tools.get("read_session", nested=True) else ""
        text = self.text("account", account=account.text, more=more)
        return Message.of(text, source=Source(kind="plugin", name=NAME, mark=account.grant))


def _may_mention(message: Message) -> bool:
    """Replays depend on this answer, so the rest of the parsing is the activity's."""
    typed = typed_text(message)
    return typed is not None and bool(typed.blob or PREFIX in typed.text)
