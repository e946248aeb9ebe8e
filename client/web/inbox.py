"""Queued messages in full. `Status` has only the start of their text."""

from ...core.errors import PerdureError
from ...core.events import InboxSpliced
from ...core.messages import Message
from ..sessions import SessionReader, newest_first


async def queued_message(reader: SessionReader, id: str, message_id: str) -> Message:
    stored = await reader.store.session(id)
    if stored and any(queued.id == message_id for queued in stored.status.inbox):
        async for event in newest_first(reader.store, stored.head):
            for message in event.body.inserted if isinstance(event.body, InboxSpliced) else ():
                if message.id == message_id:
                    return await reader.in_full(message)
    raise PerdureError("that message is no longer in the queue", code="NOT_QUEUED")
