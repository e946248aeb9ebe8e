"""A command's only way to the network: an HTTP proxy that lives as long as the command does.

A script, `python -I -S proxy.py MODE POLICY COMMAND...`, which sets up and then becomes the command:

    beside    listen on this machine's loopback, and serve from a process of its own
    outside   serve from a process of its own, on the socket that `inside` sends
    inside    in a network namespace: listen on its loopback, and send that socket out

The command inherits one end of a socket pair. When the last copy of it closes, the proxy ends.
"""

import json
import os
import re
import select
import signal
import socket
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import NoReturn

Address = IPv4Address | IPv6Address
Endpoint = tuple[str, int | None]

LIFELINE = 198
MAX_HEAD_BYTES = 64 * 1024
MAX_CONNECTIONS = 256
SECONDS = 30
"""For a request's head to arrive, and for a connection to be made."""
NAT64 = ip_network("64:ff9b::/96")
METADATA = {ip_address(text) for text in ("168.63.129.16", "100.100.100.200", "fd00:ec2::254")}
"""Clouds that give out credentials at an address which is not link-local."""
_REQUEST = re.compile(
    r"(?:CONNECT |(?P<method>[A-Z]+) http://)(?P<authority>(?P<host>[\w.-]+|\[[0-9a-fA-F:.]+\])"
    r"(?::(?P<port>\d{1,5}))?)(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])",
    re.ASCII,
)
_OF_THIS_HOP = ("proxy-", "connection:", "keep-alive:", "host:")


class Refused(Exception):
    pass


def plain(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else None
        return address.ipv4_mapped or address.sixtofour or translated or address
    return address


def matches(host: str, port: int, allowed: Sequence[Endpoint]) -> list[Endpoint]:
    return [
        (name, named_port)
        for name, named_port in allowed
        if named_port in (None, port) and (host.endswith(name[1:]) if name[0] == "*" else host == name)
    ]


def check_address(host: str, port: int, address: Address, grants: Sequence[Endpoint], *, own: bool) -> None:
    """Any grant opens public addresses, a name also private ones, and a name with a port the rest."""
    address = plain(address)
    if own or address.is_loopback or address.is_unspecified or address.is_link_local or address in METADATA:
        if (host, port) not in grants:
            raise Refused(f"{host} is local to this machine. Only --allow-host {host}:{port} opens it")
    elif (address.is_multicast or not address.is_global) and all(name == "*" for name, _ in grants):
        raise Refused(f"{host} has a private address. Only --allow-host {host} opens it")


def is_own(address: Address) -> bool:
    """Only an address of this machine can be bound."""
    address = plain(address)
    with (
        suppress(OSError),
        socket.socket(socket.AF_INET6 if address.version == 6 else socket.AF_INET) as probe,
    ):
        probe.bind((str(address), 0))
        return True
    return False


def resolve(host: str) -> list[Address]:
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [ip_address(entry[4][0]) for entry in found]


def is_forbidden(address: Address, port: int, forbidden: Sequence[Endpoint]) -> bool:
    """A service on this machine is closed at every one of the machine's addresses."""
    for name, service_port in forbidden:
        if service_port in (None, port):
            with suppress(OSError, UnicodeError):
                theirs = [plain(one) for one in resolve(name)]
                if plain(address) in theirs or (is_own(address) and any(map(is_own, theirs))):
                    return True
    return False


def connect(host: str, port: int, policy: dict[str, list[Endpoint]]) -> socket.socket:
    """To an address that was checked, so that a second answer from DNS cannot lead elsewhere."""
    # Before the lookup, which would itself carry the name out.
    if not (grants := matches(host, port, policy["allowed"])):
        raise Refused(f"{host}:{port} is not among the hosts that this command may reach")
    addresses, failure = resolve(host), OSError("it has no address")
    for address in addresses:
        if is_forbidden(address, port, policy["forbidden"]):
            raise Refused(f"{host}:{port} is one of Perdure's own services, which no grant opens")
        check_address(host, port, address, grants, own=is_own(address))
    for address in addresses:
        try:
            return socket.create_connection((str(address), port), SECONDS)
        except OSError as error:
            failure = error
    raise failure


def read_head(client: socket.socket) -> tuple[list[str], bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > MAX_HEAD_BYTES or not (more := client.recv(MAX_HEAD_BYTES)):
            raise Refused("the request's head is cut off or too long")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.decode("latin-1").split("\r\n"), rest


def open_upstream(client: socket.socket, policy: dict[str, list[Endpoint]]) -> socket.socket:
    (line, *headers), rest = read_head(client)
    if (request := _REQUEST.fullmatch(line)) is None or not 0 < (port := int(request["port"] or 80)) < 65536:
        raise Refused("this proxy takes only CONNECT and http:// requests")
    upstream = connect(request["host"].strip("[]").lower().removesuffix("."), port, policy)
    if request["method"]:
        # One request a connection, since the next may be meant for another host.
        start = f"{request['method']} /{(request['path'] or '').removeprefix('/')} {request['version']}"
        kept = [header for header in headers if not header.lower().startswith(_OF_THIS_HOP)]
        lines = [start, f"Host: {request['authority']}", *kept, "Connection: close", "", ""]
        rest = "\r\n".join(lines).encode("latin-1") + rest
    else:
        client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
    upstream.sendall(rest)
    return upstream


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(256 * 1024):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def attend(client: socket.socket, policy: dict[str, list[Endpoint]], slots: threading.Semaphore) -> None:
    try:
        client.settimeout(SECONDS)
        with open_upstream(client, policy) as upstream:
            client.settimeout(None)
            upstream.settimeout(None)
            sending = threading.Thread(target=copy, args=(client, upstream), daemon=True)
            sending.start()
            copy(upstream, client)
            sending.join(SECONDS)
    except (Refused, OSError, UnicodeError) as error:
        # In the status line too, which is all that most clients show.
        text = f"Perdure sandbox: {error}"
        head = f"HTTP/1.1 {403 if isinstance(error, Refused) else 502} {text}\r\nConnection: close\r\n\r\n"
        with suppress(OSError):
            client.sendall(f"{head}{text}\n".encode())
    finally:
        client.close()
        slots.release()


def serve(listener: socket.socket, lifeline: socket.socket, policy: dict[str, list[Endpoint]]) -> None:
    slots = threading.Semaphore(MAX_CONNECTIONS)
    while True:
        free = slots.acquire(timeout=1)
        ready, _, _ = select.select([lifeline, listener], [], [], None if free else 0)
        if lifeline in ready and not lifeline.recv(4096):
            return
        if free and listener in ready:
            threading.Thread(target=attend, args=(listener.accept()[0], policy, slots), daemon=True).start()
        elif free:
            slots.release()


def start_serving(listener: socket.socket | None, policy: str) -> None:
    """In a grandchild, so that the command has no child that it does not know of."""
    ours, theirs = socket.socketpair()
    if (child := os.fork()) == 0:
        try:
            if os.fork() == 0:
                theirs.close()
                null = os.open(os.devnull, os.O_RDWR)
                for stream in (0, 1, 2):
                    os.dup2(null, stream)
                listener = listener or socket.socket(fileno=socket.recv_fds(ours, 1, 1)[1][0])
                serve(listener, ours, json.loads(policy))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    os.dup2(theirs.fileno(), LIFELINE)


def listen(*, every_address: bool) -> socket.socket:
    listener = socket.socket()
    if every_address:
        # Still on loopback alone, and now no other server there can have the port that Landlock opens.
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
    listener.bind(("" if every_address else "127.0.0.1", 0))
    listener.listen(MAX_CONNECTIONS)
    port = listener.getsockname()[1]
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        os.environ[name] = os.environ[name.upper()] = f"http://127.0.0.1:{port}"
    java = " ".join(f"-D{kind}.proxyHost=127.0.0.1 -D{kind}.proxyPort={port}" for kind in ("http", "https"))
    for name in ("MAVEN_OPTS", "GRADLE_OPTS"):
        os.environ[name] = f"{os.environ.get(name, '')} {java}".strip()
    return listener


def main() -> NoReturn:
    _, mode, policy, *command = sys.argv
    listener = (
        None if mode == "outside" else listen(every_address=mode == "beside" and sys.platform == "linux")
    )
    if listener and mode == "inside":
        socket.send_fds(socket.socket(fileno=os.dup(LIFELINE)), [b"."], [listener.fileno()])
    else:
        start_serving(listener, policy)
        if listener:
            command[command.index("PROXY_PORT=0")] = f"PROXY_PORT={listener.getsockname()[1]}"
    # Python ignores these, and a command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(command[0], command)
    except OSError as error:
        print(f"could not run {command[0]}: {error}", file=sys.stderr)
        sys.exit(127)


if __name__ == "__main__":
    main()
