"""Reading and editing queued messages."""

import asyncio
from contextlib import aclosing, suppress

from ...core.errors import PerdureError
from ...core.events import Event, InboxSpliced, SignalRejected, Target
from ...core.messages import Message
from ...core.wire import MAX_PENDING_MESSAGES, Prompt
from ..agents import AgentClient
from ..sessions import SessionReader, newest_first

_VERDICT_SECONDS = 5


async def require_room(reader: SessionReader, id: str) -> None:
    """The agent would reject the message only after the page had let go of it."""
    if (stored := await reader.store.session(id)) and stored.status.queued >= MAX_PENDING_MESSAGES:
        raise PerdureError(f"the inbox is full at {MAX_PENDING_MESSAGES:,} messages", code="INBOX_FULL")


async def queued_message(reader: SessionReader, id: str, message_id: str) -> Message:
    """In full. `Status` has only the start of its text."""
    stored = await reader.store.session(id)
    if stored and any(queued.id == message_id for queued in stored.status.inbox):
        async for event in newest_first(reader.store, stored.head):
            for message in event.body.inserted if isinstance(event.body, InboxSpliced) else ():
                if message.id == message_id:
                    return await reader.in_full(message)
    raise PerdureError("that message is no longer in the queue", code="NOT_QUEUED")


async def rewrite(
    agents: AgentClient, id: str, message_id: str, prompt: Prompt, target: Target | None
) -> None:
    """Raises if the agent took the message first, so that the new text is not dropped in silence."""
    before = await agents.head(id)
    await agents.replace(id, message_id, prompt, target=target)
    with suppress(TimeoutError):  # With no worker, nothing takes the message before the edit.
        async with (
            asyncio.timeout(_VERDICT_SECONDS),
            aclosing(agents.follow(id, start=before or 0)) as updates,
        ):
            async for update in updates:
                match update.body if isinstance(update, Event) else None:
                    case InboxSpliced(inserted=(message,), outcome="canceled") if message.id == message_id:
                        return
                    case SignalRejected(signal="replace", message_id=rejected) if rejected == message_id:
                        raise PerdureError("that message is no longer in the queue", code="NOT_QUEUED")
