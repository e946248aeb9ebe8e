"""Choosing the session of a chat, and what is said on leaving it."""

import shlex

from ...core.errors import SetupError
from ...store import open_store
from ..agents import AgentClient
from ..blanks import delete_if_blank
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
        status = stored.status if stored else await client.wait_until_open(id)
        nameless = not (chosen or last or flags.worktree)
        conversation = Conversation(client, status, nameless=nameless)
        await conversation.run(new=stored is None)
        if (vacated := conversation.draft.vacated) and await client.store.session(vacated):
            await delete_if_blank(client, vacated)
        if nameless and not conversation.used and await delete_if_blank(client, id):
            return
        working = "The agent goes on working. " if conversation.working else ""
        paused = f"Paused messages: {conversation.paused}. " if conversation.paused else ""
        note(f"{working}{paused}To come back: perdure chat {shlex.quote(id)}", color="dim")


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
