"""Has the model write the session's title, beside its first request."""

from ...plugin import Aside, CallConfig, Event, Plugin, Scope, hook, hooks
from ...plugin import events as ev
from .records import Config, Opening, is_private, title_in

MAX_TOKENS = 64


class AutoTitle(Plugin):
    config: Config
    state: Opening

    def start(self) -> None:
        self._scope = Scope()
        self._asking = False
        self._asked_in = 0

    async def stop(self) -> None:
        self._scope.cancel()

    @hook(hooks.EVENT)
    def watch(self, event: Event) -> None:
        """A first turn that gets no reply, as with a wrong key, leaves it to the next."""
        state = self.state
        due = not (state.answered or state.titled or self._asking or self._asked_in == self.agent.state.turn)
        if due and state.message and isinstance(event.body, ev.UserMessage):
            self._asking, self._asked_in = True, self.agent.state.turn
            # Nothing waits for it: a session that ends first keeps its first words as its title.
            self.agent.spawn(self._ask())

    async def _ask(self) -> None:
        agent = self.agent
        try:
            # The step has yet to log its header, which names the model.
            await self._scope.wait(lambda: not agent.state.in_step or self._has_header)
            if agent.state.header and self._has_header and self._may_ask(agent.state.header.config):
                await self._write()
        finally:
            self._asking = False

    @property
    def _has_header(self) -> bool:
        state = self.agent.state
        return state.header is not None and not (state.model_changed or state.reopened)

    def _may_ask(self, model: CallConfig) -> bool:
        local = model.provider in self.config.local_providers or is_private(model.base_url or "")
        return self.config.local or not local

    async def _write(self) -> None:
        agent, context = self.agent, self.agent.state.context
        instruction = self.message(self.text("instruction", message=self.state.message))
        aside = Aside(instruction=instruction, max_tokens=MAX_TOKENS)
        reply = await agent.call_model(aside, summary="title", scope=self._scope)
        if usage := reply.usage:
            # At the price of the model that was asked, which the session may have left meanwhile.
            cost = context.price.of(usage) if usage.cost is None and context and context.price else usage.cost
            agent.log.emit(ev.UsageAdded(source=self.entry.id, usage=usage, cost=cost))
        if reply.finish == "stop" and not self.state.titled and (title := title_in(reply.message.text)):
            agent.log.emit(ev.SessionTitled(title=title))
