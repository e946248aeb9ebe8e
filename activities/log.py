"""Activities that write the log and read its state back."""

from ..core.activity_types import Append, Appended, Load, Nothing, Page, ReadPage
from ..core.events import AssistantAttempt, AssistantMessage
from ..core.logs import warn
from ..core.messages import Blob
from .context import Services, session_id
from .model.live import end_stream

PAGE_BYTES = 768 * 1024
"""Escaping can double a page, which must stay under Temporal's limit for a payload."""
_ENDS_A_STREAM = (AssistantMessage.event_type, AssistantAttempt.event_type)


async def append_log(services: Services, request: Append) -> Appended:
    blobs = {digest: text.encode() for digest, text in request.blobs.items()}
    head = await services.store.append(request.header, request.segment, request.writer, request.status, blobs)
    services.views.extend(request.header.id, request.segment, head)
    for event in request.segment.events:
        if event.type in _ENDS_A_STREAM:
            await end_stream(services, request.header.id, head, event)
    if request.differs_at is not None:
        warn("a replay gave other events than the log has", seq=request.differs_at)
    return Appended(
        digest=head.digest,
        seq=head.seq,
        crowded=request.crowded or None,
        faults=request.faults or None,
        differs_at=request.differs_at,
        content=request.segment.content,
    )


async def load_state(services: Services, request: Load) -> Blob:
    """Fold the log up to a head, and leave the result in the store for `read_page`."""
    async with services.views.at(session_id(), request.head) as view:
        snapshot = view.fold.snapshot() if view.head == request.head else None
    snapshot = snapshot or await services.views.refold(request.head)
    return await services.store.keep(snapshot.to_json())


async def read_page(services: Services, request: ReadPage) -> Page:
    data = await services.store.get_blob(request.blob.digest)
    # A character that the page's end cuts in two is left for the next page.
    text = data[request.offset : request.offset + PAGE_BYTES].decode(errors="ignore")
    return Page(text=text, next_offset=request.offset + len(text.encode()))


async def hand_over(services: Services, request: Nothing) -> Nothing:
    """Does nothing. Its result starts a workflow task in which a run can end cleanly."""
    return request
