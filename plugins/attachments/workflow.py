"""Attaches the files, folders and images that the user names as `@path`."""

import re

from ...plugin import (
    ActivityFailed,
    Body,
    Event,
    Message,
    ModelError,
    Notice,
    Plugin,
    Text,
    hook,
    hooks,
    new_id,
)
from ...plugin.events import UserMessage
from .records import ATTACH_FILES, START, Attach, Attached, Attachments, Config, typed_text

WINDOW_SHARE = 0.15
"""Compaction keeps a fifth of the window free."""
MIN_BYTES = 1000
_MENTION = re.compile(rf"{START}(?!session:)[^\s@]")


class Attacher(Plugin):
    config: Config

    def start(self) -> None:
        self._news: tuple[str, list[Body]] = ("", [])
        """What to tell the user once the message with this id is in the log."""

    @hook(hooks.PRE_STEP)
    async def attach(self, step: hooks.PreStep, next: hooks.Next[hooks.Decision]) -> hooks.Decision:
        decision = await next()
        if not isinstance(decision, hooks.Enter):
            return decision
        ids = tuple(message.id for message in decision.messages if _may_mention(message))
        if not ids or not ((found := await self._read(ids)).names or found.problems):
            return decision
        message = self.message(self.text("attached"), id=new_id())
        problems = [Text(text=f"\n[{problem}]") for problem in found.problems]
        warnings = [Notice(source=self.entry.id, text=problem) for problem in found.problems]
        self._news = message.id, [*([Attached(names=found.names)] if found.names else []), *warnings]
        return step.add(decision, message.replace(content=(*message.content, *found.content, *problems)))

    @hook(hooks.EVENT)
    def announce(self, event: Event) -> None:
        id, news = self._news
        if isinstance(event.body, UserMessage) and event.body.id == id:
            self._news = ("", [])
            self.agent.spawn(self._tell(news), hold=True)

    async def _tell(self, news: list[Body]) -> None:
        for body in news:
            self.agent.log.emit(body)

    async def _read(self, ids: tuple[str, ...]) -> Attachments:
        agent, room = self.agent, self.config.max_bytes
        try:
            model = (await agent.bind_model()).context
        except ModelError:
            return Attachments()  # The step fails in the same way, and its messages stay queued.
        if model.context_window:
            room = min(room, max(int(model.context_window * WINDOW_SHARE) * 4, MIN_BYTES))
        request = Attach(ids=ids, max_bytes=room, accepts_images=model.accepts_images is not False)
        try:
            return await self.run(ATTACH_FILES, request, scope=agent.scope, summary="files named with @")
        except ActivityFailed as error:
            return Attachments(problems=(f"No file was attached: {error}",))


def _may_mention(message: Message) -> bool:
    """Replays depend on this answer, so the rest of the parsing is the activity's."""
    typed = typed_text(message)
    return typed is not None and bool(typed.blob or _MENTION.search(typed.text))
