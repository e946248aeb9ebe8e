"""Running a program whose TCP sockets this process makes for it. It takes Linux 5.14, and no privilege."""

import ctypes
import errno
import fcntl
import os
import socket
import struct
import subprocess
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from .libc import call

_MACHINES = {"x86_64": (0xC000003E, 41, 317), "aarch64": (0xC00000B7, 198, 277)}
"""The audit architecture, and the numbers of `socket` and `seccomp`."""
_NO_NEW_PRIVS, _SET_FILTER, _NEW_LISTENER = 38, 1, 8
_LOAD, _IF_EQUAL, _RETURN = 0x20, 0x15, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ASK, _FAIL = 0x7FFF0000, 0x7FC00000, 0x00050000
_RECEIVE, _ANSWER, _ADD_FILE = 0xC0502100, 0xC0182101, 0x40182103
_GO_ON, _AS_THE_ANSWER = 1, 2
_REQUEST = struct.Struct("Q32xQ32x")
"""A request's id, and the call's second argument."""
_KIND_BITS = 0xF

Supply = Callable[[], socket.socket]


def start_supplied(command: list[str], supply: Supply) -> subprocess.Popen[bytes]:
    """The program and its children get no IPv6, and no IPv4 socket at all once this process has gone."""
    with ThreadPoolExecutor(1) as thread:  # A filter binds only its own thread, and what that starts.
        requests, process = thread.submit(lambda: (_install_filter(), subprocess.Popen(command))).result()
    threading.Thread(target=_serve, args=[requests, supply], daemon=True).start()
    return process


def _install_filter() -> int:
    if (machine := os.uname().machine) not in _MACHINES:
        raise OSError(errno.ENOSYS, f"no seccomp filter is known for {machine}")
    architecture, socket_call, seccomp_call = _MACHINES[machine]
    steps = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 1, 0, architecture),
        (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_EQUAL, 0, 5, socket_call),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 0, 1, socket.AF_INET),
        (_RETURN, 0, 0, _ASK),
        (_IF_EQUAL, 0, 1, socket.AF_INET6),
        (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    call("prctl", _NO_NEW_PRIVS, 1, 0, 0, 0)
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    return call("syscall", seccomp_call, _SET_FILTER, _NEW_LISTENER, program)


def _serve(requests: int, supply: Supply) -> None:
    while True:
        # A signal makes the caller withdraw its request, and ask again.
        with suppress(FileNotFoundError, ProcessLookupError, InterruptedError):
            id, kind = _REQUEST.unpack(fcntl.ioctl(requests, _RECEIVE, bytes(_REQUEST.size)))
            if answer := _grant(requests, id, kind, supply):
                fcntl.ioctl(requests, _ANSWER, answer)


def _grant(requests: int, id: int, kind: int, supply: Supply) -> bytes | None:
    """The answer to send, unless a socket went as the answer."""
    if kind & _KIND_BITS != socket.SOCK_STREAM:
        return struct.pack("QqiI", id, 0, 0, _GO_ON)
    try:
        with supply() as made:
            made.setblocking(not kind & os.O_NONBLOCK)
            gift = struct.pack("QIIII", id, _AS_THE_ANSWER, made.fileno(), 0, kind & os.O_CLOEXEC)
            fcntl.ioctl(requests, _ADD_FILE, gift)
    except OSError as error:
        return struct.pack("QqiI", id, 0, -(error.errno or errno.EIO), 0)
    return None
