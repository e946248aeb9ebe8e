"""A worker's connections to MCP servers. Importing `mcp` is slow, so this module is loaded on first use."""

import asyncio
import contextvars
import logging
import os
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from ....plugin import TOOL_OUTCOME_UNKNOWN, ToolError, explain, http, one_line, paths
from .confined import confined_client
from .servers import Target

T = TypeVar("T")

FIRST_DELAY_SECONDS = 0.5
MAX_DELAY_SECONDS = 30
RETRY_PATIENCE_SECONDS = 3
"""How long a turn waits for a server whose last start failed. The attempt goes on without it."""
IDLE_SECONDS = 30 * 60
MAX_PAGES = 100

# Their log lines quote URLs, which may hold a token. Failures are reported here instead.
for _library in ("mcp", "httpx2", "httpcore2"):
    logging.getLogger(_library).setLevel(logging.CRITICAL)


class Unavailable(ToolError):
    code = "MCP_UNAVAILABLE"


class Connection:
    """Connects when it is needed, and again after a loss. It is safe to share between sessions."""

    def __init__(self, target: Target) -> None:
        self.instructions: str | None = None
        """What the server said when it last connected."""
        self._target = target
        self._attempt: asyncio.Future[Client | None] | None = None
        self._closing = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failures = 0
        self._retry_at = 0.0
        self._problem = ""
        self._status = 0
        self._in_use = 0
        self._used_at = time.monotonic()

    async def tools(self) -> list[types.Tool]:
        seconds = (
            RETRY_PATIENCE_SECONDS if self._failures else self._target.server.start_timeout_ms * 2 / 1000
        )
        try:
            async with asyncio.timeout(seconds):
                return await self._repeatable(_all_tools)
        except TimeoutError:
            raise Unavailable(self._problem or "it did not list its tools in time") from None

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """A call that may have reached the server is never sent again."""
        if self._target.server.command:
            # A process that died while idle is noticed only by a request, so risk a harmless one first.
            await self._repeatable(lambda client: client.list_tools())
        try:
            with suppress(SessionNotFoundError):
                return await self._request(lambda client: client.call_tool(tool, arguments))
            return await self._request(lambda client: client.call_tool(tool, arguments))
        except ConnectionClosedError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise Unavailable(self.describe(error.__cause__)) from None
            raise ToolError(
                f"the connection to the MCP server {self._target.name} was lost during this call. It may or "
                "may not have taken effect: check before you repeat it.",
                code=TOOL_OUTCOME_UNKNOWN,
            ) from None
        except MCPError as error:
            raise ToolError(self.describe(error), code="MCP_ERROR") from None

    def describe(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        url, text = self._target.server.url, explain(error)
        if isinstance(error, OSError) and (command := self._target.server.command) and command not in text:
            text += f": {command}"  # uvloop's errors name no file.
        if isinstance(error, MCPError) and self._status >= 400:
            advice = ": check its `headers`. OAuth is not supported" if self._status in (401, 403) else ""
            text += f" (HTTP {self._status}{advice})"
        return one_line(self._target.redact(text.replace(url, "its URL") if url else text), 1000)

    @property
    def is_abandoned(self) -> bool:
        return not (self._tasks or self._in_use) and time.monotonic() - self._used_at >= IDLE_SECONDS

    async def _note_status(self, response: httpx2.Response) -> None:
        """The library's errors leave the status out."""
        if response.request.method == "POST":
            self._status = response.status_code

    async def _repeatable(self, request: Callable[[Client], Awaitable[T]]) -> T:
        try:
            with suppress(ConnectionClosedError, SessionNotFoundError):
                return await self._request(request)
            return await self._request(request)
        except MCPError as error:
            raise Unavailable(self.describe(error)) from None

    async def _request(self, request: Callable[[Client], Awaitable[T]]) -> T:
        attempt, closing = self._attempt or self._begin(), self._closing
        self._in_use += 1
        try:
            if (client := await asyncio.shield(attempt)) is None:
                raise Unavailable(self._problem)
            return await request(client)
        except (ConnectionClosedError, SessionNotFoundError):
            closing.set()
            self._forget(attempt)
            raise
        finally:
            self._in_use -= 1
            self._used_at = time.monotonic()

    def _begin(self) -> asyncio.Future[Client | None]:
        self._attempt, self._closing = asyncio.get_running_loop().create_future(), asyncio.Event()
        # A client must be entered and left by one task, which outlives the activity that started it.
        task = asyncio.create_task(self._hold(self._attempt, self._closing), context=contextvars.Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return self._attempt

    def _forget(self, attempt: asyncio.Future[Client | None]) -> None:
        if self._attempt is attempt:
            self._attempt = None

    async def _hold(self, attempt: asyncio.Future[Client | None], closing: asyncio.Event) -> None:
        try:
            await asyncio.sleep(self._retry_at - time.monotonic())
            self._status = 0
            starting = asyncio.timeout(self._target.server.start_timeout_ms / 1000)
            async with starting, _connected(self._target, self._note_status) as client:
                starting.reschedule(None)
                self._failures, self._problem, self.instructions = 0, "", client.instructions
                attempt.set_result(client)
                await self._until_idle(closing)
                self._forget(attempt)
        except Exception as error:
            if not attempt.done():
                self._note_failure(error)
        finally:
            self._forget(attempt)
            if not attempt.done():
                attempt.set_result(None)

    async def _until_idle(self, closing: asyncio.Event) -> None:
        while not closing.is_set() and (self._in_use or time.monotonic() - self._used_at < IDLE_SECONDS):
            with suppress(TimeoutError):
                await asyncio.wait_for(closing.wait(), 60)

    def _note_failure(self, error: Exception) -> None:
        cause = "it did not start in time" if isinstance(error, TimeoutError) else self.describe(error)
        self._problem = f"{cause} (see {_log_of(self._target)})" if self._target.server.command else cause
        if self._target.within:
            self._problem += ". It runs in the sandbox, where /allow-host gives it a host"
        delay = min(FIRST_DELAY_SECONDS * 2 ** min(self._failures, 10), MAX_DELAY_SECONDS)
        self._failures, self._retry_at = self._failures + 1, time.monotonic() + delay


_connections: dict[tuple[str, bytes, str | None], Connection] = {}


def connection_to(target: Target) -> Connection:
    key = (target.name, target.server.to_json(), target.within and target.within.key)
    if key not in _connections:
        # One in a sandbox belongs to a session, and would keep all of its state in memory.
        for old in [old for old, one in _connections.items() if one.is_abandoned]:
            del _connections[old]
        _connections[key] = Connection(target)
    return _connections[key]


@asynccontextmanager
async def _connected(
    target: Target, on_response: Callable[[httpx2.Response], Awaitable[None]]
) -> AsyncGenerator[Client]:
    server = target.server
    async with AsyncExitStack() as stack:
        if server.command:
            (path := _log_of(target)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            log = stack.enter_context(path.open("w"))
            command, cwd = (os.path.expanduser(text) for text in (server.command, server.cwd))  # noqa: PTH111
            process = StdioServerParameters(command=command, args=list(server.args), env=server.env, cwd=cwd)
            transport = (
                confined_client(target.within.workspace, server, log)
                if target.within
                else stdio_client(process, errlog=log)
            )
        else:
            web = http.client_of(
                httpx2,
                headers=server.headers,
                # Each call has its own deadline.
                timeout=httpx2.Timeout(30, read=None),
                event_hooks={"response": [on_response]},
            )
            await stack.enter_async_context(web)
            transport = streamable_http_client(
                server.url or "", http_client=web, keep_open_on_network_error=True
            )
        yield await stack.enter_async_context(Client(transport, cache=None, validate_tool_results=False))


def _log_of(target: Target) -> Path:
    return paths.home() / "logs" / f"mcp-{target.name}.log"


async def _all_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    if client.server_capabilities.tools is None:
        return tools
    for _ in range(MAX_PAGES):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            return tools
    raise Unavailable(f"its list of tools has more than {MAX_PAGES} pages")
