"""Carrying the owner's connections to the server. Each is checked once, and then only copied."""

import selectors
import socket
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from . import LOOPBACK, pages
from .enclosures import Enclosure
from .peers import Peers

CHUNK_BYTES = 64 * 1024
PATIENCE_SECONDS = 30
"""For a browser to send its request, and for the server to accept."""
_STRANGER = pages.Refused("this local stack belongs to another user").response()


@dataclass(frozen=True)
class Door:
    listener: socket.socket
    inner_port: int
    for_browsers: bool
    """The other door needs no check for pages: no browser speaks HTTP/2 without TLS."""


class Relay:
    def __init__(self, inside: Enclosure, peers: Peers | None) -> None:
        self.inside, self._peers = inside, peers

    def serve(self, doors: list[Door]) -> None:
        waiting = selectors.DefaultSelector()
        for door in doors:
            door.listener.setblocking(False)
            waiting.register(door.listener, selectors.EVENT_READ, door)
        while True:
            for ready, _ in waiting.select():
                try:
                    self._accept(ready.data)
                except (OSError, RuntimeError):  # Out of files or threads, until some connection ends.
                    time.sleep(0.01)

    def _accept(self, door: Door) -> None:
        outer, peer = door.listener.accept()
        if self._peers is None or self._peers.is_own(peer, outer.getsockname()):
            threading.Thread(target=self._carry, args=[outer, door], daemon=True).start()
            return
        # A stranger is never waited for, and so can tie nothing up.
        with outer, suppress(OSError):
            outer.setblocking(False)
            outer.send(_STRANGER)
            outer.recv(CHUNK_BYTES)

    def connect(self, outer: socket.socket, door: Door) -> socket.socket:
        """To the server, which has got whatever was read for a check. Raises `pages.Refused`."""
        opening = pages.admit(read_head(outer)) if door.for_browsers else b""
        return reach(self.inside.new_socket(), (LOOPBACK, door.inner_port), opening)

    def _carry(self, outer: socket.socket, door: Door) -> None:
        with suppress(OSError), outer, ExitStack() as opened:
            outer.settimeout(PATIENCE_SECONDS)
            try:
                inner = opened.enter_context(self.connect(outer, door))
            except pages.Refused as refusal:
                outer.sendall(refusal.response())
                return
            for end in (outer, inner):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                end.settimeout(None)
            inward = threading.Thread(target=_copy, args=[outer, inner], daemon=True)
            inward.start()
            _copy(inner, outer)
            inward.join()


def reach(inner: socket.socket, address: tuple[str, int], opening: bytes) -> socket.socket:
    try:
        inner.settimeout(PATIENCE_SECONDS)
        inner.connect(address)
        inner.sendall(opening)
    except OSError:
        inner.close()
        raise
    return inner


def read_head(source: socket.socket) -> bytes:
    received = b""
    while pages.END_OF_HEAD not in received and len(received) < pages.MAX_HEAD_BYTES:
        if not (chunk := source.recv(CHUNK_BYTES)):
            raise ConnectionResetError
        received += chunk
    return received


def _copy(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(CHUNK_BYTES))
    with suppress(OSError):
        while count := source.recv_into(buffer):
            sink.sendall(buffer[:count])
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
