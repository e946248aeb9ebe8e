"""Given a plan and a command, runs the server. Given only the name of an enclosure, tries that."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from typing import NoReturn

from .enclosures import ENCLOSURES
from .peers import Peers
from .relay import Door, Relay

_SENTINEL = ("/bin/sh", "-c", "read -r _; kill -s KILL 0")
"""Ends the process group when its input closes, so that no server outlives a gate that was killed."""
_TRIAL = (
    "import socket as s; s.create_connection((kept := s.create_server(('127.0.0.1', 0))).getsockname(), 30)"
)


def run(
    command: list[str], *, enclosure: str, check_users: bool, frontend: list[int], ui: list[int]
) -> NoReturn:
    """`frontend` and `ui` are each an inherited listener and the server's port behind it."""
    if os.getpgrp() != os.getpid():
        os.setsid()
    _sentinel = subprocess.Popen(_SENTINEL, stdin=subprocess.PIPE)
    peers = Peers() if check_users else None  # First, since it must see the machine's own network.
    inside = ENCLOSURES[enclosure]()
    server = inside.start(command)
    signal.signal(signal.SIGTERM, lambda *_: server.terminate())
    doors = [
        Door(socket.socket(fileno=frontend[0]), frontend[1], for_browsers=False),
        Door(socket.socket(fileno=ui[0]), ui[1], for_browsers=True),
    ]
    threading.Thread(target=Relay(inside, peers).serve, args=[doors], daemon=True).start()
    # The keeper tells a server that gave up from one that was killed, so end as it did.
    if (code := server.wait()) < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    os._exit(code)


def attempt(enclosure: str) -> int:
    try:
        Peers().close()
        return ENCLOSURES[enclosure]().start([sys.executable, "-I", "-S", "-c", _TRIAL]).wait()
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        sys.exit(attempt(sys.argv[1]))
    run(sys.argv[2:], **json.loads(sys.argv[1]))
