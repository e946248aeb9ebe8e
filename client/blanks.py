"""A chat or an editor's panel opens a session before anything is said. An unused one is not left behind."""

from .agents import AgentClient
from .drafts import Drafts


async def delete_if_blank(client: AgentClient, id: str) -> bool:
    """The run is asked, because another client may have sent something that is not logged yet."""
    status, drafts = await client.status(id), Drafts(client.store)
    if status.turn or status.queued or status.busy or status.title or drafts.of(id):
        return False
    drafts.spare_inputs(id)
    await client.delete(id)
    return True
