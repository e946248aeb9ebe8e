"""Reminds a model that keeps making the same call. It never blocks one."""

import json

from pydantic import PositiveInt

from ...plugin import Folded, Plugin, Typed, digest_of, hook, hooks, parse_arguments, shorten
from ...plugin import events as ev

QUOTED_CHARS = 500


class Config(Typed):
    at: tuple[PositiveInt, ...] = (3, 5, 8)
    """The numbers of identical calls in a row that earn a reminder."""


class Streak(Folded):
    call: str = ""
    """A digest of the last call."""
    name: str = ""
    arguments: str = ""
    count: int = 0
    earlier: int = 0
    """The count when the last step began."""

    def apply(self, event: ev.Event) -> None:
        match event.body:
            case ev.ToolCalled(name=name, arguments=arguments, blob=blob):
                same = blob.digest if blob else parse_arguments(arguments)
                call = digest_of(json.dumps([name, same], sort_keys=True).encode())
                if call != self.call:
                    self.call, self.count, self.earlier = call, 0, 0
                    self.name, self.arguments = shorten(name, 100), shorten(arguments, QUOTED_CHARS)
                self.count += 1
            case ev.StepStart():
                self.earlier = self.count
            case ev.UserMessage(source=source) if source.kind == "user" and event.surface_op == "append":
                self.count = self.earlier = 0


class Repeat(Plugin):
    config: Config
    state: Streak

    @hook(hooks.PRE_STEP)
    async def remind(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        decision, streak = await next(), self.state
        due = any(streak.earlier < count <= streak.count for count in self.config.at)
        if not due or any(message.source.kind == "user" for message in step.messages):
            return decision
        text = self.text("reminder", count=streak.count, name=streak.name, arguments=streak.arguments)
        return step.add(decision, self.message(text))
