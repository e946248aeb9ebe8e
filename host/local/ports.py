"""The stack's ports on loopback, and keeping other users from taking one over."""

import errno
import socket
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Self

import psutil

from ...core.errors import SetupError
from ..gate import LOOPBACK

_CAN_SHARE = sys.platform == "linux"
"""There, only sockets of one user can share a port."""


@dataclass(frozen=True)
class Port:
    listener: socket.socket
    twin: socket.socket | None
    """Holds the same port of ::1, where nobody else may then answer as `localhost`."""

    @property
    def number(self) -> int:
        return self.listener.getsockname()[1]

    @property
    def sockets(self) -> list[socket.socket]:
        return [self.listener, self.twin] if self.twin else [self.listener]

    def close(self) -> None:
        for each in self.sockets:
            each.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def listen(preferred: int) -> Port:
    """On the preferred port if that is free or only reserved, and else on any."""
    with suppress(OSError):
        return _with_twin(_listener(preferred))
    with suppress(OSError, psutil.Error):
        if _CAN_SHARE and not _is_served(preferred):
            return _with_twin(socket.create_server((LOOPBACK, preferred), reuse_port=True))
    for _ in range(10):
        with suppress(OSError):
            return _with_twin(_listener(0))
    return _with_twin(_listener(0))


@cache
def reserve(port: int) -> socket.socket:
    """Hold the gate's port while this process lives.

    A client reconnects by itself. Another user who listened there while the gate was dead could send a
    worker its tasks.
    """
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # Past connections that are closing.
    try:
        holder.bind((LOOPBACK, port))
    except OSError:
        holder.close()
        raise SetupError(f"another program has taken the local server's port, {port}. Try again.") from None
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 0)
    return holder


def _listener(port: int) -> socket.socket:
    listener = socket.create_server((LOOPBACK, port))
    if _CAN_SHARE:  # Only now, or two homes that start at once would both get the port.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return listener


def _with_twin(listener: socket.socket) -> Port:
    twin = None
    try:
        if _CAN_SHARE:  # Elsewhere, a client would wait on it and not go on to 127.0.0.1.
            twin = socket.socket(socket.AF_INET6)
            twin.bind(("::1", listener.getsockname()[1]))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:  # Any other error means that the machine has no IPv6.
            Port(listener, twin).close()
            raise
    return Port(listener, twin)


def _is_served(port: int) -> bool:
    return any(
        c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in psutil.net_connections("tcp")
    )
