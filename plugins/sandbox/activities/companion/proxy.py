"""The HTTP proxy by which a command leaves the session's network, and the rules that it applies."""

import re
import socket
import threading
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import TypedDict
from urllib.parse import SplitResult, unquote, urlsplit

Address = IPv4Address | IPv6Address
Endpoint = tuple[str, int | None]

MAX_HEAD_BYTES = 64 * 1024
LOOPBACK = ("localhost", "127.0.0.1", "::1")
SECONDS = 30
"""For a request's head to arrive, and for a connection to be made."""
NAT64 = ip_network("64:ff9b::/96")
METADATA = {ip_address(text) for text in ("168.63.129.16", "100.100.100.200", "fd00:ec2::254")}
"""Clouds that give out credentials at an address which is not link-local."""
_REQUEST = re.compile(
    r"(?:CONNECT |(?P<method>[A-Z]+) http://)(?P<authority>(?P<host>[\w.-]{1,254}|\[[0-9a-fA-F:.]{2,45}\])"
    r"(?::(?P<port>\d{1,5}))?)(?P<path>[/?]\S*)? (?P<version>HTTP/1\.[01])",
    re.ASCII,
)
_ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"
_OF_THIS_HOP = ("proxy-", "connection:", "keep-alive:", "host:")


class Policy(TypedDict):
    allowed: list[Endpoint]
    forbidden: list[Endpoint]
    """Perdure's own services, which no grant opens."""
    askable: bool
    """The model may ask for more."""
    asking: bool
    """A person is being asked."""
    answers: dict[str, str]
    """For each line of `wants` that is settled, why it is refused. If empty, `allowed` decides."""


class Refused(Exception):
    pass


class Wanted(Refused):
    """A grant would open it: that of the host or, if `exact`, only that of the host with this port."""

    def __init__(self, why: str, host: str, port: int, *, exact: bool) -> None:
        super().__init__(why)
        name = f"[{host}]" if ":" in host else host
        self.pattern = f"{name}:{port}" if exact else name
        self.line = f"{name}:{port}" if exact else f"{name} {name}:{port}"
        """The patterns that would do, the usual one first."""


def plain(address: Address) -> Address:
    """The IPv4 address that an IPv6 one stands for, if it does."""
    if isinstance(address, IPv6Address):
        translated = IPv4Address(int(address) & 0xFFFFFFFF) if address in NAT64 else None
        return address.ipv4_mapped or address.sixtofour or translated or address
    return address


def matches(host: str, port: int, allowed: Sequence[Endpoint]) -> list[Endpoint]:
    """A port of this machine is one grant, by whichever of its usual names."""
    if host in LOOPBACK and any(name in LOOPBACK and named_port == port for name, named_port in allowed):
        return [(host, port)]
    return [
        (name, named_port)
        for name, named_port in allowed
        if named_port in (None, port) and (host.endswith(name[1:]) if name[0] == "*" else host == name)
    ]


def check_address(host: str, port: int, address: Address, grants: Sequence[Endpoint], *, own: bool) -> None:
    """Any grant opens public addresses, a name also private ones, and a name with a port this machine's."""
    address = plain(address)
    if address.is_link_local or address in METADATA:
        raise Refused(f"{host} has a link-local address or a cloud's metadata service, which no grant opens")
    if own or address.is_loopback or address.is_unspecified:
        if (host, port) not in grants:
            why = f"{host}:{port} is local to this machine, and is not granted"
            raise Wanted(why, host, port, exact=True)
    elif (address.is_multicast or not address.is_global) and all(name == "*" for name, _ in grants):
        raise Wanted(f"{host} has a private address, and is not granted by name", host, port, exact=False)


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


def is_spelled_out(host: str) -> bool:
    """Looking it up asks nobody."""
    with suppress(OSError, UnicodeError):
        return host == "localhost" or bool(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST))
    return False


def company_proxy(host: str, port: int, scheme: str, proxies: Mapping[str, str]) -> SplitResult | None:
    """The one that the user's environment names for this host, if it speaks plain HTTP."""
    if not (url := proxies.get(scheme) or proxies.get("all")):
        return None
    from urllib.request import proxy_bypass_environment  # pyright: ignore[reportAttributeAccessIssue]

    for entry in proxies.get("no", "").split(","):
        with suppress(ValueError):
            if ip_address(host) in ip_network(entry.strip(), strict=False):
                return None
    if proxy_bypass_environment(f"{host}:{port}", {"no": proxies.get("no", "").replace("*.", ".")}):
        return None
    try:
        found = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        return found if found.scheme == "http" and found.hostname and found.port != 0 else None
    except ValueError:
        raise OSError(f"the user's {scheme.upper()}_PROXY is not a usable proxy address") from None


def connect(
    host: str, port: int, policy: Policy, proxies: Mapping[str, str], scheme: str = "https"
) -> tuple[socket.socket, SplitResult | None]:
    """To an address that was checked, so that a second answer from DNS cannot lead elsewhere.

    Or else to the company's proxy, which is then returned too. Often it alone can look names up.
    """
    grants = matches(host, port, policy["allowed"])
    missing = Wanted(f"{host} is not among the hosts that this command may reach", host, port, exact=False)
    # Before the lookup, which would itself carry the name out.
    if not (grants or is_spelled_out(host)):
        raise missing
    company, addresses = company_proxy(host, port, scheme, proxies), []
    try:
        addresses = resolve(host)
    except socket.gaierror as error:
        if company is None:
            raise OSError(f"cannot find {host}: {error.strerror}") from None
    for address in addresses:
        if is_forbidden(address, port, policy["forbidden"]):
            raise Refused(f"{host}:{port} is one of Perdure's own services, which no grant opens")
        check_address(host, port, address, grants, own=is_own(address))
    if not grants:
        raise missing
    if company and not any(map(is_own, addresses)):
        # That proxy may run on this machine, and find another address for the name.
        if is_forbidden(ip_address("127.0.0.1"), port, policy["forbidden"]):
            raise Refused(f"{port} is a port of Perdure's own services, which no grant opens")
        try:
            return socket.create_connection((company.hostname, company.port or 80), SECONDS), company
        except OSError as error:
            raise OSError(f"cannot reach the user's proxy at {company.hostname}: {error}") from None
    failure = OSError("it has no address")
    for address in addresses:
        try:
            return socket.create_connection((str(address), port), SECONDS), None
        except OSError as error:
            failure = error
    raise type(failure)(f"cannot connect to {host}:{port}: {failure.strerror or failure}")


def read_head(client: socket.socket) -> tuple[list[str], bytes]:
    data = b""
    while b"\r\n\r\n" not in data:
        if len(data) > MAX_HEAD_BYTES or not (more := client.recv(MAX_HEAD_BYTES)):
            raise Refused("the request's head is cut off or too long")
        data += more
    head, _, rest = data.partition(b"\r\n\r\n")
    return head.decode("latin-1").split("\r\n"), rest


class Request:
    """The first request on a client's connection."""

    def __init__(self, client: socket.socket) -> None:
        (line, *headers), self._rest = read_head(client)
        if (found := _REQUEST.fullmatch(line)) is None or not 0 < int(found["port"] or 80) < 65536:
            raise Refused("this proxy takes only CONNECT and http:// requests")
        self._client, self._line = client, found
        self._headers = [header for header in headers if not header.lower().startswith(_OF_THIS_HOP)]

    def open(self, policy: Policy, proxies: Mapping[str, str]) -> socket.socket:
        """Connect, and pass the request on. What remains is to copy bytes."""
        method, authority, path, version = self._line.group("method", "authority", "path", "version")
        host, port = self._line["host"].strip("[]").lower().removesuffix("."), int(self._line["port"] or 80)
        upstream, company = connect(host, port, policy, proxies, "http" if method else "https")
        login = [f"Proxy-Authorization: Basic {_login(company)}"] if company and company.username else []
        if method:
            # One request a connection, since the next may be meant for another host.
            target = f"{f'http://{authority}' if company else ''}/{(path or '').removeprefix('/')}"
            fields = [f"Host: {authority}", *self._headers, *login, "Connection: close"]
            upstream.sendall(_head(f"{method} {target} {version}", *fields))
        elif company:
            target = f"{self._line['host']}:{port}"
            upstream.sendall(_head(f"CONNECT {target} HTTP/1.1", f"Host: {target}", *login))
            (status, *_), early = read_head(upstream)
            if not re.match(r"HTTP/1\.[01] 2", status):
                code = re.sub(r"[^ -~]", "", status.partition(" ")[2])[:80]
                raise OSError(f"the user's proxy at {company.hostname} answered for {target}: {code}")
            self._client.sendall(_ESTABLISHED + early)
        else:
            self._client.sendall(_ESTABLISHED)
        upstream.sendall(self._rest)
        return upstream


def _head(*lines: str) -> bytes:
    return "\r\n".join([*lines, "", ""]).encode("latin-1")


def _login(url: SplitResult) -> str:
    return b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()


def refusal(error: Exception) -> bytes:
    """With the reason in the status line too, which is all that most clients show."""
    text = f"Perdure sandbox: {error}"
    status = 403 if isinstance(error, Refused) else 502
    return f"HTTP/1.1 {status} {text}\r\nConnection: close\r\n\r\n{text}\n".encode()


def relay(client: socket.socket, upstream: socket.socket) -> None:
    for end in (client, upstream):
        end.settimeout(None)
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    sending = threading.Thread(target=copy, args=(client, upstream), daemon=True)
    sending.start()
    copy(upstream, client)
    sending.join(SECONDS)


def copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(256 * 1024):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
