"""Tells the model when the output cap cut off its tool calls."""

from ...plugin import Folded, Plugin, hook, hooks
from ...plugin import events as ev


class Dropped(Folded):
    calls: tuple[str, ...] = ()

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.AssistantMessage(dropped_calls=calls):
                self.calls = calls or ()
            case ev.UserMessage():
                self.calls = ()


class Truncation(Plugin):
    state: Dropped

    @hook(hooks.PRE_STEP)
    async def explain(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        names = ", ".join(name or "(unnamed)" for name in self.state.calls)
        decision = await next()
        return step.add(decision, self.message(self.text("notice", names=names))) if names else decision
