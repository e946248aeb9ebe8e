"""Setting an agent to work again after a stop or a failure."""

from ..core.errors import PerdureError
from ..core.wire import Prompt
from .agents import AgentClient


async def go_on(agents: AgentClient, id: str) -> None:
    """Send the paused messages or, with none, have the model take up the turn that broke off."""
    status = await agents.status(id)
    if status.phase == "running":
        return
    if paused := next((queued for queued in status.inbox if queued.source == "user"), None):
        # Moving a message to where it is changes nothing, and wakes the agent.
        await agents.replace(id, paused.id, target=paused.target)
    elif status.last_reason and status.last_reason.kind != "completed":
        # Asking twice for the same turn says it once.
        await agents.followup(id, Prompt(id=f"go-on-{status.turn}", text="Continue."))
    else:
        raise PerdureError("no message is paused, and no turn broke off", code="NOTHING_TO_CONTINUE")
