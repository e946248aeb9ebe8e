"""Keeping the local stack out of the tree of processes that an editor kills when it closes."""

import os
import socket
import stat

from ...core.errors import SetupError

SERVED = b"."


def detach() -> socket.socket:
    """Go on as an orphan, since this process may start the stack. Call it before any thread runs.

    The process that the editor started stays, with the other end of the returned socket. It succeeds if
    it is sent `SERVED`.
    """
    if not all(stat.S_IFMT(os.fstat(stream).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK) for stream in (0, 1)):
        raise SetupError("acp talks to an editor through pipes. Put `perdure acp` in the editor's settings")
    ours, theirs = socket.socketpair()
    if child := os.fork():
        ours.close()
        os.waitpid(child, 0)
        os._exit(theirs.recv(1) != SERVED)
    theirs.close()
    os.setsid()
    if os.fork():
        os._exit(0)
    return ours
