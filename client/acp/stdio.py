"""Serving one editor on standard input and output, until it hangs up."""

import asyncio
import os
import socket
from contextlib import aclosing, suppress

import acp

from ..cli.flags import SessionFlags
from .agent import Agent
from .detaching import SERVED

_BUFFER_BYTES = 2**20


async def serve(flags: SessionFlags, starter: socket.socket) -> None:
    """It also ends with `starter`, the process that the editor knows."""
    reader, writer = await acp.stdio_streams(_BUFFER_BYTES)
    # The protocol has copies of both. Whatever else prints or reads, here or in a child, cannot touch it.
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    loop = asyncio.get_running_loop()
    starter.setblocking(False)
    async with aclosing(Agent(flags)) as agent:
        serving = asyncio.create_task(acp.run_agent(agent, writer, reader))  # pyright: ignore[reportArgumentType]
        killed = asyncio.create_task(loop.sock_recv(starter, 1))
        await asyncio.wait([serving, killed], return_when=asyncio.FIRST_COMPLETED)
        if killed.done():
            try:
                await agent.delete_unused()
            finally:
                os._exit(1)  # Requests under way are left as they are, with nobody to answer.
        killed.cancel()
        serving.result()
    with suppress(ConnectionError):
        starter.send(SERVED)
