"""Writes logs straight into a store, as a workflow would."""

import itertools

from perdure.core.events import Event, SessionHeader, UserMessage
from perdure.core.messages import Message
from perdure.core.segments import Segment, Writer
from perdure.core.wire import Status

_clock = itertools.count(1)


class StoredLog:
    """Set `head` to branch from an earlier point, or pass another session's to fork."""

    def __init__(self, store, id="a", head=None):
        self.store, self.id, self.head = store, id, head
        self.run, self.history_length = "run-1", 0

    async def say(self, *items, blobs=None):
        """Append one segment, with an event for each text, message or event body."""
        first = self.head.seq + 1 if self.head else 0
        events = [Event.of(_body(item), seq, next(_clock), "append") for seq, item in enumerate(items, first)]
        self.history_length += 1
        self.last_append = (
            SessionHeader(id=self.id, created_at=1, cwd="/private/folder"),
            Segment(parent=self.head and self.head.digest, events=events),
            Writer(run_id=self.run, history_length=self.history_length, signals_applied=0),
            Status(id=self.id, title=str(items[-1])[:50]),
            blobs or {},
        )
        self.head = await self.store.append(*self.last_append)
        return self.head


def _body(item):
    item = Message.of(item) if isinstance(item, str) else item
    return UserMessage.wrap(item) if type(item) is Message else item


async def texts(store, head, **bounds):
    return [event.message.text async for event in store.read(head, **bounds)]
