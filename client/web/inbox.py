"""Queued messages in full. `Status` has only the start of their text."""

from ...core.errors import PerdureError
from ...core.events import InboxSpliced
from ...core.messages import Message
from ..sessions import SessionReader

_PAGE = 200


async def queued_message(reader: SessionReader, id: str, message_id: str) -> Message:
    stored = await reader.store.session(id)
    if stored and any(queued.id == message_id for queued in stored.status.inbox):
        for stop in range(stored.head.seq + 1, 0, -_PAGE):
            for event in reversed(
                await reader.events(id, start=max(0, stop - _PAGE), limit=min(stop, _PAGE))
            ):
                for message in event.body.inserted if isinstance(event.body, InboxSpliced) else ():
                    if message.id == message_id:
                        return await reader.in_full(message)
    raise PerdureError("that message is no longer in the queue", code="NOT_QUEUED")
