"""JSON-RPC with a command of the workspace. Importing pygls is slow, so this is loaded on first use."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any, cast

from lsprotocol import types
from pygls.client import JsonRPCClient
from pygls.exceptions import JsonRpcException
from pygls.io_ import run_async
from pygls.protocol import JsonRPCProtocol, default_converter

from ....plugin import MAX_OUTPUT_BYTES, Command, Process, ToolError, Workspace

UNAVAILABLE = "LSP_UNAVAILABLE"
LEASE_SECONDS = 30
"""A command outlives its worker. This one ends once the worker has sent it no input for so long."""
_ASK_AGAIN = (types.LSPErrorCodes.ContentModified, types.LSPErrorCodes.ServerCancelled)
_MARK = "\x01"
_ERRORS_LAST = f'{{ "$@" 2>&1 >&3 | tail -c 2000 | sed s/^/{_MARK}/; }} 3>&1'
"""A command's output and errors are one stream, so errors come once the server has ended, marked."""

# Its log lines quote whole messages, which hold the project's source.
logging.getLogger("pygls").setLevel(logging.CRITICAL)
_CONVERTER = default_converter()


class _Protocol(JsonRPCProtocol):
    """pygls's own protocol for LSP is a server's, and would obey an `exit` from the other side."""

    def get_message_type(self, method: str) -> type[Any] | None:
        return types.METHOD_TO_TYPES.get(method, (None, None))[0]

    def structure_message(self, data: dict[str, Any]) -> Any:
        if data.get("kind") == "" and "items" in data:  # As gopls reports a file's errors.
            data["kind"] = "full"
        return super().structure_message(data)

    def get_result_type(self, method: str) -> type[Any] | None:
        return types.METHOD_TO_TYPES.get(method, (None, None))[1]


class Connection:
    def __init__(self, name: str, handlers: Mapping[str, Callable[[Any], Any]]) -> None:
        self.name = name
        self.problem: str | None = None
        """Why it has ended."""
        self._client = JsonRPCClient(_Protocol, lambda: _CONVERTER)
        self._client.protocol.set_writer(self)
        for method, handler in handlers.items():
            self._client.feature(method)(lambda params, handler=handler: handler(params))
        self._unsent, self._wake, self._ids = bytearray(), asyncio.Event(), count(1)
        self._waiting: set[asyncio.Future[Any]] = set()
        self._heard_at = time.monotonic()

    def write(self, data: bytes) -> None:
        self._unsent += data
        self._wake.set()

    def close(self, problem: str = "was stopped.") -> None:
        self.problem = self.problem or problem
        self._wake.set()
        self._refuse_waiting(f"{self.name} {self.problem}")

    def notify(self, method: str, params: Any) -> None:
        self._client.protocol.notify(method, params)

    async def request(self, method: str, params: Any) -> Any:
        while True:
            self.require_alive()
            # pygls keeps both sides' requests in one table, and servers number theirs.
            id = f"perdure-{next(self._ids)}"
            answer = self._client.protocol.send_request_async(method, params, id)
            self._waiting.add(answer)
            try:
                return await answer
            except JsonRpcException as error:
                if error.code not in _ASK_AGAIN:
                    raise ToolError(f"{self.name} refused: {error.message}", code="LSP_REFUSED") from None
            finally:
                self._waiting.discard(answer)
                if answer.cancelled():
                    self.notify(types.CANCEL_REQUEST, types.CancelParams(id))
            await asyncio.sleep(0.1)

    def require_alive(self) -> None:
        if self.problem:
            raise ToolError(f"{self.name} {self.problem}", code=UNAVAILABLE)

    async def run(self, workspace: Workspace, key: str, command: Command) -> None:
        """Until the command ends, or `close` is called. Its `timeout` is the lease."""
        reader = asyncio.StreamReader(MAX_OUTPUT_BYTES)
        stop, source = threading.Event(), cast(Any, reader)
        parsing = asyncio.create_task(run_async(stop, source, self._client.protocol, None, self._garbled))
        argv = ["sh", "-c", _ERRORS_LAST, "sh", *command.argv]
        try:
            served = Command(
                argv, command.cwd, command.env, command.timeout, interactive=True, when_full="stop"
            )
            await self._pump(await workspace.start(key, served), reader, (command.timeout or 0) / 4)
        except Exception as error:
            self.close(f"could not be run: {error}")
        finally:
            self.close()
            parsing.cancel()
            await asyncio.gather(parsing, workspace.process(key).discard(), return_exceptions=True)

    async def _pump(self, process: Process, reader: asyncio.StreamReader, renew_seconds: float) -> None:
        offset, sends, sent_at = 0, count(), time.monotonic()
        while self.problem is None:
            self._wake.clear()
            if self._unsent or time.monotonic() - sent_at > renew_seconds:
                data, sent_at = bytes(self._unsent), time.monotonic()
                self._unsent.clear()
                self._heard_at = sent_at if data else self._heard_at
                await process.send(f"{next(sends):012}", data)
            ended = await process.wait(0)
            if data := await process.read(offset, await process.size() - offset):
                offset, self._heard_at = offset + len(data), time.monotonic()
                reader.feed_data(data)
            elif ended:
                last = (await process.read(max(offset - 4096, 0), 4096)).decode(errors="replace")
                words = last[last.find(_MARK) :].replace(_MARK, "").strip() if _MARK in last else ""
                self.close(f"has ended: {words}" if words else "has ended.")
            with suppress(TimeoutError):
                async with asyncio.timeout(min(max((time.monotonic() - self._heard_at) / 10, 0.005), 0.5)):
                    await self._wake.wait()

    def _garbled(self, error: Exception, source: object) -> None:
        """It may have been an answer, for which nobody should go on waiting."""
        self._refuse_waiting(f"{self.name} sent a message that does not follow the protocol.")

    def _refuse_waiting(self, message: str) -> None:
        for answer in self._waiting:
            if not answer.done():
                answer.set_exception(ToolError(message, code=UNAVAILABLE))
