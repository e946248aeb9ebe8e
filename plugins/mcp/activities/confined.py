"""The stdio transport for a server that runs as a command of the workspace, and so in its sandbox."""

import asyncio
import os
import shlex
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any, TextIO

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from ....plugin import Command, Process, Workspace
from .servers import Server

LEASE_SECONDS = 30
"""A command outlives its worker. This one ends once the worker has sent it no input for so long."""
_START = r"""IFS= read -rd '' s; eval "$s"; { "$@" 2>&1 >&3 | tail -c 4000; } 3>&1"""
"""Variables come on the input, where neither `ps` nor the sandbox's own programs get them.

Output and errors are one stream, so errors come once the server has ended."""


@asynccontextmanager
async def confined_client(
    workspace: Workspace, server: Server, log: TextIO
) -> AsyncGenerator[tuple[Any, Any]]:
    argv = ["bash", "-c", _START, "bash", server.command or "", *server.args]
    command = Command(argv, Path(server.cwd), timeout=LEASE_SECONDS, interactive=True, when_full="stop")
    process = await workspace.start(f"mcp-server-{os.urandom(8).hex()}", command)
    heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, said = anyio.create_memory_object_stream[SessionMessage]()
    exports = "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in server.env.items())
    pipe = _Pipe(process)
    tasks = [asyncio.create_task(work) for work in (pipe.write(exports, said), pipe.read(heard, log))]
    try:
        with incoming, outgoing:
            yield incoming, outgoing
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, process.discard(), return_exceptions=True)


class _Pipe:
    def __init__(self, process: Process) -> None:
        self._process, self._sent, self._active_at = process, asyncio.Event(), time.monotonic()

    async def write(self, first: str, said: MemoryObjectReceiveStream[SessionMessage]) -> None:
        text = f"{first}\0"
        with said:
            for number in count():
                await self._process.send(f"{number:012}", text.encode())
                if text:
                    self._active_at = time.monotonic()
                    self._sent.set()
                text = ""
                with anyio.move_on_after(LEASE_SECONDS / 4):
                    message = (await said.receive()).message
                    text = message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"

    async def read(self, heard: MemoryObjectSendStream[SessionMessage | Exception], log: TextIO) -> None:
        process, offset, unfinished = self._process, 0, bytearray()
        with heard:
            while True:
                self._sent.clear()
                ended = await process.wait(0)
                if data := await process.read(offset, await process.size() - offset):
                    offset, self._active_at = offset + len(data), time.monotonic()
                    unfinished += data
                    if b"\n" in data:
                        *lines, unfinished = unfinished.split(b"\n")
                        for line in lines:
                            await _deliver(line, heard, log)
                elif ended:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(0.005 + (time.monotonic() - self._active_at) / 10, 1)):
                        await self._sent.wait()


async def _deliver(
    line: bytearray, heard: MemoryObjectSendStream[SessionMessage | Exception], log: TextIO
) -> None:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValueError:
        print(line.decode(errors="replace"), file=log, flush=True)
    else:
        await heard.send(SessionMessage(message))
