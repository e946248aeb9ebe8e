"""The inbox: two lists of messages, changed only through the log."""

from collections.abc import Container

from ..core.blobs import INLINE_BYTES
from ..core.errors import PerdureError
from ..core.events import Cause, InboxSpliced, MessagesDiscarded, Target
from ..core.messages import Message
from ..core.wire import MAX_PENDING_MESSAGES
from . import hooks
from .changes import changed
from .log import Log

# The inbox is part of the state that a run must load, so a long queue keeps its text in blobs.
_BACKLOG = 16
_BACKLOG_BYTES = 2000
UNREAD = "unread"
NOTICES = "notices-outlast-a-cancel"


class DuplicateMessage(PerdureError):
    code = "DUPLICATE_MESSAGE"


class Inbox:
    def __init__(self, log: Log, listeners: hooks.Hooks) -> None:
        self._log = log
        self._state = log.fold.session
        self._hooks = listeners

    @property
    def next_step(self) -> list[Message]:
        return self._state.inbox["next-step"]

    @property
    def next_turn(self) -> list[Message]:
        return self._state.inbox["next-turn"]

    def __len__(self) -> int:
        return len(self.next_step) + len(self.next_turn)

    def insert(self, message: Message, target: Target) -> Message:
        if len(self) >= MAX_PENDING_MESSAGES:
            raise PerdureError(f"the inbox is full at {MAX_PENDING_MESSAGES:,} messages", code="INBOX_FULL")
        if message.id:
            self._require_new(message.id)
        message = self._log.fit(message, _BACKLOG_BYTES if len(self) >= _BACKLOG else INLINE_BYTES)
        self._splice(target, len(self._state.inbox[target]), 0, message)
        return message

    def replace(self, id: str, message: Message) -> bool:
        """Edit a queued message in place. It keeps its id unless the new one has its own."""
        if not (found := self.find(id)):
            return False
        if message.id not in ("", id):
            self._require_new(message.id)
        self._splice(*found, 1, self._log.fit(message.replace(id=message.id or id)))
        return True

    def move(self, id: str, target: Target) -> bool:
        """Move a queued message to the end of the other list."""
        if not (found := self.find(id)):
            return False
        if found[0] != target:
            message = self._state.inbox[found[0]][found[1]]
            self._splice(*found, 1)
            self._splice(target, len(self._state.inbox[target]), 0, message)
        return True

    def remove(self, id: str) -> bool:
        if found := self.find(id):
            self._splice(*found, 1)
        return found is not None

    def clear(self, cause: Cause, reason: str | None = None) -> None:
        """Discard all that the model has not been given, claimed or not, except plugins' notices.

        Those start no work, and say what the model must still learn: that a job ended, or a file was undone.
        """
        claimed = [message for target, message in self._state.claimed.values() if target == "next-step"]
        notices = {message.id for message in (*claimed, *self.next_step) if message.source.kind == "plugin"}
        if notices and not changed(NOTICES, self._state):
            notices.clear()
        queued = [message for message in self._state.pending if message.id not in notices]
        end = len(self.next_step)
        for kept in reversed([-1, *(at for at, one in enumerate(self.next_step) if one.id in notices)]):
            self._splice("next-step", kept + 1, end - kept - 1)
            end = kept
        self._splice("next-turn", 0, len(self.next_turn))
        self._discard(cause, reason, queued, notices)

    def discard_claimed(self, reason: str | None = None) -> None:
        """For what a hook rejected, or left out of its step."""
        self._discard("hook", reason, [])

    def claim(self, *, opens_turn: bool) -> tuple[Message, ...]:
        """Take all of next-step and, for a turn's first step, one message of next-turn."""
        claimed: list[Message] = []
        counts: dict[Target, int] = {"next-step": len(self.next_step), "next-turn": int(opens_turn)}
        for target, count in counts.items():
            if taken := self._state.inbox[target][:count]:
                self._log.emit(InboxSpliced(target=target, start=0, removed_count=len(taken)))
                claimed += taken
        for message in claimed:
            self._hooks.emit(hooks.CLAIMED, message, self._state.turn)
        return tuple(claimed)

    def find(self, id: str) -> tuple[Target, int] | None:
        for target, messages in self._state.inbox.items():
            for index, message in enumerate(messages):
                if message.id == id:
                    return target, index
        return None

    def _discard(
        self, cause: Cause, reason: str | None, queued: list[Message], kept: Container[str] = ()
    ) -> None:
        claimed = [message for _, message in self._state.claimed.values() if message.id not in kept]
        if (claimed or queued) and changed(UNREAD, self._state):
            self._log.emit(MessagesDiscarded(cause=cause, reason=reason, messages=(*claimed, *queued)))
            for message in claimed:
                self._hooks.emit(hooks.DISCARDED, message)

    def _require_new(self, id: str) -> None:
        if id in self._state.recent_ids or self.find(id):
            raise DuplicateMessage(f"the message {id!r} was already delivered")

    def _splice(self, target: Target, start: int, count: int, *inserted: Message) -> None:
        removed = self._state.inbox[target][start : start + count]
        if not (removed or inserted):
            return
        self._log.emit(
            InboxSpliced(
                target=target,
                start=start,
                removed_count=len(removed) or None,
                inserted=inserted,
                outcome="canceled" if removed else None,
            )
        )
        for message in removed:
            self._hooks.emit(hooks.DISCARDED, message)
        for message in inserted:
            self._hooks.emit(hooks.INSERTED, message)


def return_claimed(log: Log, *, time: int | None = None) -> None:
    """What was claimed for a step that will not run goes back to the head of its list, and wakes nobody."""
    state = log.fold.session
    if state.claimed and changed(UNREAD, state):
        for target in state.inbox:
            if unread := tuple(message for origin, message in state.claimed.values() if origin == target):
                log.emit(InboxSpliced(target=target, start=0, inserted=unread), time=time)
