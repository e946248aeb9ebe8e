"""The protocol's methods, by the names that its library calls."""

import asyncio
import dataclasses
import functools
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from importlib.metadata import version
from typing import Any, ParamSpec, TypeVar

import acp
from acp import schema

from ...core.errors import SetupError, UnknownSession
from ...core.wire import Status
from ..agents import AgentClient
from ..cli.exits import explain_error
from ..cli.flags import SessionFlags
from ..starting import session_id
from .asking import Editor
from .controls import modes
from .feed import Feed
from .listing import page_of
from .prompts import Part
from .servers import Server, hand_over
from .session import Session
from .unused import Unused

_FAILED, _NOT_FOUND = -32603, -32002

P = ParamSpec("P")
T = TypeVar("T")


def _explained(method: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Editors show an error's message, which the library would make `Internal error`."""

    @functools.wraps(method)
    async def run(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return await method(*args, **kwargs)
        except Exception as error:
            if (known := explain_error(error)) is None:
                raise
            code = _NOT_FOUND if isinstance(error, UnknownSession) else _FAILED
            raise acp.RequestError(code, known[0]) from None

    return run


class Agent:
    """It does not offer `session/close`, which would have to stop the agent."""

    def __init__(self, flags: SessionFlags) -> None:
        self._flags = flags
        self._sessions: dict[str, Session] = {}
        self._unused = Unused()
        self._client: AgentClient | None = None
        self._connecting = asyncio.Lock()
        self._clients = AsyncExitStack()

    def on_connect(self, conn: acp.Client) -> None:
        self._editor = Editor(conn, has_forms=False)

    async def aclose(self) -> None:
        for session in self._sessions.values():
            await session.feed.close()
        await self.delete_unused()
        await self._clients.aclose()

    async def delete_unused(self) -> None:
        if self._client:
            await self._unused.delete(self._client)

    async def initialize(
        self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any
    ) -> schema.InitializeResponse:
        asks = client_capabilities and client_capabilities.elicitation
        self._editor = dataclasses.replace(self._editor, has_forms=bool(asks and asks.form))
        abilities = schema.AgentCapabilities(
            load_session=True,
            prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
            mcp_capabilities=schema.McpCapabilities(http=True),
            session_capabilities=schema.SessionCapabilities(
                list=schema.SessionListCapabilities(),
                additional_directories=schema.SessionAdditionalDirectoriesCapabilities(),
            ),
        )
        return schema.InitializeResponse(
            protocol_version=acp.PROTOCOL_VERSION,
            agent_capabilities=abilities,
            auth_methods=[],
            agent_info=schema.Implementation(name="perdure", title="Perdure", version=version("perdure")),
        )

    @_explained
    async def new_session(
        self,
        cwd: str,
        mcp_servers: Sequence[Server] | None = None,
        additional_directories: Sequence[str] | None = None,
        **_: Any,
    ) -> schema.NewSessionResponse:
        id, flags = session_id(None), self._flags
        if not flags.workspace:
            added = [*(flags.add_dir or ()), *(additional_directories or ())]
            flags = dataclasses.replace(flags, cwd=flags.cwd or cwd, add_dir=added)
        options = await flags.settle(id)
        client = await self._connected()
        unused = await hand_over(client, id, mcp_servers or ())
        await client.start(id=id, options=options)
        if not flags.worktree:
            self._unused.add(id)
        status = await client.wait_until_open(id)
        await self._open(client, status, cwd, unused, replay=False)
        return schema.NewSessionResponse(session_id=id, modes=modes(status))

    @_explained
    async def load_session(
        self, session_id: str, cwd: str, mcp_servers: Sequence[Server] | None = None, **_: Any
    ) -> schema.LoadSessionResponse:
        """Only looking at a session does not resume it."""
        client = await self._connected()
        await self._unused.keep(session_id)
        status = await client.status(session_id)
        unused = await hand_over(client, session_id, mcp_servers or ())
        waiting = [f"Not read yet: {queued.text}" for queued in status.inbox if queued.source == "user"]
        await self._open(client, status, cwd, [*unused, *waiting], replay=True)
        return schema.LoadSessionResponse(modes=modes(status))

    @_explained
    async def list_sessions(
        self, cwd: str | None = None, cursor: str | None = None, **_: Any
    ) -> schema.ListSessionsResponse:
        return page_of(await (await self._connected()).store.sessions(), cwd, cursor)

    @_explained
    async def prompt(self, session_id: str, prompt: Sequence[Part], **_: Any) -> schema.PromptResponse:
        return schema.PromptResponse(stop_reason=await (await self._session(session_id)).prompt(prompt))

    @_explained
    async def cancel(self, session_id: str, **_: Any) -> None:
        await (await self._session(session_id)).cancel()

    @_explained
    async def set_session_mode(self, session_id: str, mode_id: str, **_: Any) -> None:
        await (await self._session(session_id)).set_mode(mode_id)

    async def _open(
        self, client: AgentClient, status: Status, cwd: str, notes: Sequence[str], *, replay: bool
    ) -> None:
        if earlier := self._sessions.pop(status.id, None):
            await earlier.feed.close()
        feed = Feed(self._editor, client, status)
        if replay:
            await feed.replay()
        self._sessions[status.id] = Session(feed, cwd)
        feed.follow(client, after=asyncio.current_task(), notes=notes)

    async def _session(self, id: str) -> Session:
        if (session := self._sessions.get(id)) is None:
            raise UnknownSession(f"the session {id!r} is not open in this editor; load it first")
        self._unused.use(id)
        if session.feed.failure:
            client = await self._connected()
            if session.feed.failure:
                session.feed.follow(client)
        return session

    async def _connected(self) -> AgentClient:
        """An editor stays open for days, so it may outlive the local stack that it first reached."""
        async with self._connecting:
            try:
                if self._client and self._client.connection:
                    await self._client.connection.revive()
                    return self._client
            except SetupError:
                pass
            self._client = await self._clients.enter_async_context(await AgentClient.connect())
            return self._client
