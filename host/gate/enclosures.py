"""Ways to run a server so that only this process can connect to it. Temporal's dev server has no login."""

import errno
import fcntl
import os
import socket
import struct
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Literal

from .libc import call
from .seccomp import start_supplied

EnclosureName = Literal["namespace", "signed", "none"]

_CLONE_NEWUSER, _CLONE_NEWNET = 0x10000000, 0x40000000
_SIOCSIFFLAGS, _IFF_UP, _NS_GET_USERNS = 0x8914, 1, 0xB701
_TCP_MD5SIG_EXT, _FOR_A_PREFIX = 32, 1


class Enclosure:
    """As it stands it encloses nothing: the server's own ports are open to every program on the machine."""

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        return subprocess.Popen(command)

    def new_socket(self) -> socket.socket:
        """One that can reach the server's ports."""
        return socket.socket()


class Namespace(Enclosure):
    """Moves this process to an empty network. The sockets that it has already stay in the machine's."""

    def __init__(self) -> None:
        user, group = os.geteuid(), os.getegid()
        try:
            call("unshare", _CLONE_NEWNET)
        except PermissionError:
            call("unshare", _CLONE_NEWUSER | _CLONE_NEWNET)
            Path("/proc/self/setgroups").write_text("deny")
            Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
            Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
        with socket.socket() as handle:
            fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


class Joined(Enclosure):
    """Moves this process to a network that another one made. The sockets that it has already stay."""

    def __init__(self, network: int) -> None:
        with suppress(OSError):  # Not needed if this is the user namespace that owns it.
            call("setns", fcntl.ioctl(network, _NS_GET_USERNS), _CLONE_NEWUSER)
        call("setns", network, _CLONE_NEWNET)


class Signed(Enclosure):
    """Gives the server's sockets a secret key (RFC 2385). The kernel drops what is not signed with it."""

    def __init__(self, secret: bytes | None = None) -> None:
        # With a prefix of no bits, the key is asked of every address, and not just of 127.0.0.1.
        key = secret or os.urandom(32)
        self._option = struct.pack("H126xBBHi80s", socket.AF_INET, _FOR_A_PREFIX, 0, len(key), 0, key)

    def start(self, command: list[str]) -> subprocess.Popen[bytes]:
        return start_supplied(command, self.new_socket)

    def new_socket(self) -> socket.socket:
        signed = socket.socket()
        try:
            signed.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, self._option)
        except OSError:
            signed.close()
            raise OSError(errno.ENOPROTOOPT, "the kernel does not sign TCP segments") from None
        return signed


ENCLOSURES: dict[str, type[Enclosure]] = {"namespace": Namespace, "signed": Signed, "none": Enclosure}
