"""Asking Linux whose socket is at the other end of a loopback connection."""

import errno
import os
import socket
import struct
import sys
from contextlib import suppress

from . import LOOPBACK

TRUST_VARIABLE = "PERDURE_TRUST_USERS"

Address = tuple[str, int]

_NETLINK_SOCK_DIAG, _BY_FAMILY, _IS_A_REQUEST = 4, 20, 1
_ANY = 0xFFFFFFFF
_LISTENING = 10
_FOUND = struct.Struct("4xH10xxB2x60xII")
"""A reply's type, and the socket's state, user and inode."""


def trusts_users() -> bool:
    """Whether the owner has chosen to let in every user of the machine."""
    return os.environ.get(TRUST_VARIABLE, "").strip() == "1"


class Peers:
    """Raises `OSError` where the system cannot tell. It sees the network that it was made in."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "only Linux names the user at the other end of a connection")
        self._own = {os.geteuid(), 0}
        self._kernel = socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG)
        with (
            socket.create_server((LOOPBACK, 0)) as listener,
            socket.create_connection(listener.getsockname()) as own,
        ):
            if not self.is_own(own.getsockname(), listener.getsockname()):
                self.close()
                raise OSError(errno.ENOSYS, "the kernel does not name the user of a socket")

    def is_own(self, peer: Address, local: Address) -> bool:
        """Whether the peer is this user, or root, from whom nothing can be kept."""
        ends = struct.pack("!HH16s16s", peer[1], local[1], *map(socket.inet_aton, (peer[0], local[0])))
        query = struct.pack("BB2xI36sIII", socket.AF_INET, socket.IPPROTO_TCP, _ANY, ends, 0, _ANY, _ANY)
        with suppress(OSError, struct.error):
            self._kernel.send(struct.pack("IHH8x", 16 + len(query), _BY_FAMILY, _IS_A_REQUEST) + query)
            kind, state, user, inode = _FOUND.unpack_from(self._kernel.recv(8192))
            # A socket that was closed has no inode, and reads as root's. With no match, a listener answers.
            return kind == _BY_FAMILY and state != _LISTENING and inode != 0 and user in self._own
        return False

    def close(self) -> None:
        self._kernel.close()
