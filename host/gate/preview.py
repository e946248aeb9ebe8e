"""Lets the owner's browser reach the servers in a session's network, as `http://PORT.NAME.localhost:DOOR`.

A program, which the sandbox plugin starts with its plan on standard input. It detaches, and ends with the
session's last command. Each port has a host name of its own, so its pages share no origin and no cookie
with Perdure's pages, or with anything else on `localhost`.
"""

import json
import os
import re
import socket
import sys
import threading
from contextlib import suppress

from . import LOOPBACK, pages
from .enclosures import Enclosure, Joined, Signed
from .peers import Peers, trusts_users
from .relay import Door, Relay, reach, read_head


class NoServer(pages.Refused):
    status = "502 Bad Gateway"


class Preview(Relay):
    def __init__(self, inside: Enclosure, peers: Peers | None, name: str) -> None:
        super().__init__(inside, peers)
        # Any port of the door, so that an SSH tunnel may use another.
        self._host = re.compile(rf"(\d{{1,5}})\.{name}\.localhost(:\d{{1,5}})?", re.IGNORECASE | re.ASCII)

    def connect(self, outer: socket.socket, door: Door) -> socket.socket:
        """A browser keeps a connection to one origin, so the rest passes as it is. So do WebSockets."""
        port = self._admit(opening := read_head(outer))
        with suppress(OSError):
            return reach(self.inside.new_socket(), (LOOPBACK, port), opening)
        if isinstance(self.inside, Joined):
            with suppress(OSError):
                return reach(socket.socket(socket.AF_INET6), ("::1", port), opening)
        raise NoServer(f"nothing in the session listens on port {port} now")

    def _admit(self, opening: bytes) -> int:
        method, headers = pages.read_request(opening)
        if (host := self._host.fullmatch(str(headers.get("host", "")))) is None or int(host[1]) > 65535:
            raise pages.Refused("a session's server answers only at the link that Perdure showed")
        origin = str(headers.get("origin", host[0])).removeprefix("http://")
        foreign = headers.get("sec-fetch-site") == "cross-site" and not pages.follows_a_link(method, headers)
        if foreign or not self._host.fullmatch(origin):
            raise pages.Refused("pages from other sites may not call a session's server")
        return int(host[1])


def run(*, name: str, listener: int, lifeline: int, network: int | None, secret: str) -> None:
    """The numbers are inherited descriptors. Without a `network`, the session's sockets are signed."""
    peers = None if trusts_users() else Peers()  # First, since it must see the machine's own network.
    inside = Signed(bytes.fromhex(secret)) if network is None else Joined(network)
    if os.fork():
        return
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    doors = [Door(socket.socket(fileno=listener), 0, for_browsers=True)]
    threading.Thread(target=Preview(inside, peers, name).serve, args=[doors], daemon=True).start()
    os.set_blocking(lifeline, True)
    os.read(lifeline, 1)


if __name__ == "__main__":
    try:
        run(**json.load(sys.stdin))
    except OSError as error:
        sys.exit(str(error))
    os._exit(0)
