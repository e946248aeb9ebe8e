"""Choosing the session of a chat, and what is said on leaving it."""

import shlex

from ...core.errors import SetupError
from ...store import open_store
from ..agents import AgentClient
from ..cli.flags import SessionFlags
from ..cli.terminal import note
from ..starting import full_path, session_id
from .conversation import Conversation


async def open_chat(chosen: str | None, *, last: bool, flags: SessionFlags) -> None:
    """Only looking at a session does not resume it."""
    id = await _last_session(flags) if last else session_id(chosen)
    options = await flags.settle(id)
    async with await AgentClient.connect() as client:
        stored = await client.store.session(id)
        if stored is None or flags != SessionFlags():
            await client.start(id=id, options=options)
        conversation = Conversation(client, stored.status if stored else await client.wait_until_open(id))
        await conversation.run(new=stored is None)
        if not (chosen or last or flags.worktree or conversation.used) and await _is_blank(client, id):
            await client.delete(id)
        else:
            working = "The agent goes on working. " if conversation.working else ""
            note(f"{working}To come back: perdure chat {shlex.quote(id)}", color="dim")


async def _last_session(flags: SessionFlags) -> str:
    folder = flags.cwd if flags.workspace else full_path(flags.cwd or ".")
    async with await open_store() as store:
        sessions = await store.sessions()
    for stored in sessions:
        status = stored.status
        here = status.workspace == flags.workspace and folder in (None, status.cwd)
        if here and status.turn and stored.header.origin != "subagent":
            return stored.header.id
    raise SetupError(f"no session has run in {folder or flags.workspace}; `perdure ls` lists the others")


async def _is_blank(client: AgentClient, id: str) -> bool:
    """The run is asked, because another client may have sent something that is not logged yet."""
    status = await client.status(id)
    return not (status.turn or status.queued or status.busy or status.title)
