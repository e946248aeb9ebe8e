"""Finding the messages that were discarded before the model read them, to send them again."""

from ..core import events as ev
from ..core.errors import PerdureError
from ..core.records import digest_of
from ..core.segments import Head
from ..core.wire import Prompt
from ..store.base import Store
from .sessions import newest_first


async def find(store: Store, head: Head, at: int | None) -> list[Prompt]:
    """The messages of the event `at`, or else of the latest discard that has any.

    Only what a person wrote counts. The ids are new but steady, so sending them twice does no harm.
    """
    events = newest_first(store, head) if at is None else store.read(head, start=max(at, 0), stop=at + 1)
    async for event in events:
        messages = event.body.messages if isinstance(event.body, ev.MessagesDiscarded) else ()
        if typed := [message for message in messages if message.source.kind == "user"]:
            return [
                Prompt.of(message).replace(id="m-" + digest_of(f"{event.seq} {message.id}".encode())[:16])
                for message in typed
            ]
    where = "in this session" if at is None else f"at event {at}"
    raise PerdureError(f"no message of yours was discarded {where}", code="NOTHING_DISCARDED")
