"""The stack's ports on loopback, and keeping other users from taking one over."""

import socket
import sys
from contextlib import suppress
from functools import cache

import psutil

from ...core.errors import SetupError
from ..gate import LOOPBACK

_CAN_SHARE = sys.platform == "linux"
"""There, only sockets of one user can share a port."""


def listen(preferred: int) -> socket.socket:
    """A listener on the preferred port if that is free or only reserved, and else on any."""
    with suppress(OSError):
        return _listener(preferred)
    with suppress(OSError, psutil.Error):
        if _CAN_SHARE and not _is_served(preferred):
            return socket.create_server((LOOPBACK, preferred), reuse_port=True)
    return _listener(0)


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


def _is_served(port: int) -> bool:
    return any(
        c.status == psutil.CONN_LISTEN and c.laddr[1:] == (port,) for c in psutil.net_connections("tcp")
    )
