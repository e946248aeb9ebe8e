"""One attempt at a model request, for the loop or for a plugin."""

from temporalio import workflow

from ..core.activity_types import CALL_MODEL, Aside, CallModel
from ..core.errors import Failure
from ..core.messages import Message
from ..core.requests import Reply
from .activities import Activities, ActivityFailed
from .log import Log, new_id
from .scope import Scope


async def ask_model(
    log: Log, activities: Activities, scope: Scope, *, aside: Aside | None = None, summary: str | None
) -> Reply:
    """It logs nothing, and a failure is a reply too."""
    request = CallModel(head=await log.flush(scope), aside=aside)
    try:
        reply = await activities.run(CALL_MODEL, request, scope=scope, summary=summary)
    except ActivityFailed as error:
        nothing = Message(id=new_id(), role="assistant", content=())
        if scope.cancelled:
            return Reply(message=nothing, finish="aborted")
        return Reply(message=nothing, finish="error", failure=Failure(message=str(error), code=error.code))
    return reply if reply.sends is None or workflow.patched("sends") else reply.replace(sends=None)
