"""A proxy in front of a forge, which can lose the reply to a request that the forge has carried out."""

import asyncio
import re
import socket
from contextlib import suppress


class ForgeProxy:
    """`await meddle(request line, reply)` runs for each write, as soon as the forge is getting it.

    `reply` is a task that ends with the forge's whole answer. It is passed on only if `meddle` returns true.
    """

    def __init__(self, meddle):
        self._meddle, self._socket, self._tasks = meddle, socket.create_server(("127.0.0.1", 0)), set()
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.pushes = []
        """The old commit, new commit and ref of each push that was asked for."""

    async def start(self, forge_port):
        self._forge_port = forge_port
        self._server = await asyncio.start_server(self._serve, sock=self._socket)

    def close(self):
        self._server.close()
        for task in self._tasks:
            task.cancel()

    async def _serve(self, reader, writer):
        self._tasks.add(task := asyncio.current_task())
        try:
            with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)\r\ncontent-length: (\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                line = head.decode().partition(" HTTP/")[0]
                if line.endswith("git-receive-pack") and line.startswith("POST"):
                    self.pushes += re.findall(
                        r"([0-9a-f]{40}) ([0-9a-f]{40}) (refs/[^\0\s]+)", body.decode("latin-1")
                    )
                head = re.sub(rb"(?i)\r\nconnection: [^\r]*", b"", head[:-2]) + b"Connection: close\r\n\r\n"
                reply = asyncio.create_task(self._forward(head + body))
                reads = line.startswith("GET") or line.endswith("git-upload-pack")
                if reads or await self._meddle(line, reply):
                    writer.write(await reply)
                    await writer.drain()
        finally:
            writer.close()
            self._tasks.discard(task)

    async def _forward(self, request):
        """Empty while the forge is down."""
        with suppress(OSError):
            reader, writer = await asyncio.open_connection("127.0.0.1", self._forge_port)
            try:
                writer.write(request)
                return await reader.read()
            finally:
                writer.close()
        return b""
