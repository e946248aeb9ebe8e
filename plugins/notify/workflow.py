"""Tells a command or a webhook when the agent waits for a person, finishes or fails."""

from ...plugin import Plugin, hook, hooks, one_line, shorten, text_of
from ...plugin import events as ev
from .records import NOTIFY, Config, Notification, Occasion


class Notify(Plugin):
    config: Config

    @hook(hooks.EVENT)
    def on_question(self, event: ev.Event) -> None:
        if isinstance(asked := event.body, ev.PersonAsked):
            question = ev.Question(**dict(asked)).replace(detail=asked.detail and shorten(asked.detail, 4000))
            self.agent.spawn(self._send("waiting", asked.id, asked.title, question=question), hold=True)

    @hook(hooks.STATUS)
    def on_rest(self, status: str) -> None:
        if status == "idle":
            self.agent.spawn(self._report_end(), hold=True)

    async def _report_end(self) -> None:
        """It runs after the other listeners, so an agent that they woke again has not finished."""
        agent, state = self.agent, self.agent.state
        reason, which = state.last_reason, f"turn-{state.turn}"
        if agent.phase == "running" or reason is None or reason.cause in ("user", "parent", "disposed"):
            return
        if reason.kind != "completed":
            text = reason.failure.message if reason.failure else reason.reason or reason.kind
            await self._send(
                "failed", which, text, code=reason.failure.code if reason.failure else reason.code
            )
        elif not any(plugin.busy() for plugin in agent.plugins.values()):
            await self._send("finished", which, text_of(state.answer))

    async def _send(
        self,
        event: Occasion,
        which: str,
        text: str,
        *,
        question: ev.Question | None = None,
        code: str | None = None,
    ) -> None:
        if event not in self.config.on:
            return
        agent = self.agent
        verb = {"waiting": "waits for you", "finished": "finished", "failed": "failed"}[event]
        notification = Notification(
            id=f"{agent.id}/{which}",
            event=event,
            session=agent.id,
            title=agent.state.title,
            cwd=agent.state.session.cwd,
            text=one_line(f"{agent.id} {verb}: {text}", 1000),
            question=question,
            code=code,
        )
        for problem in (await self.run(NOTIFY, notification, summary=event)).problems:
            agent.log.emit(
                ev.Notice(source=self.entry.id, text=f"A notification was not delivered: {problem}")
            )
