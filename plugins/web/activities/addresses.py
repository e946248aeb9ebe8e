"""Which addresses a model may have the worker connect to."""

import asyncio
import socket
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address

from ....plugin import ToolError

Address = IPv4Address | IPv6Address
Network = IPv4Network | IPv6Network

_NAT64 = IPv6Network("64:ff9b::/96")
_GLOBAL_UNICAST = IPv6Network("2000::/3")
_NOT_PUBLIC = (
    IPv4Network("168.63.129.16/32"),  # Azure's host agent, which has a public address.
    IPv4Network("192.0.0.0/24"),  # Python releases differ on this range.
    IPv6Network("2002::/16"),  # 6to4 tunnels, which can lead to any IPv4 address.
)


def is_allowed(address: Address, exceptions: Sequence[Network] = ()) -> bool:
    """Whether an address is public, or in a network that the worker's config opens."""
    if isinstance(address, IPv6Address) and (address.ipv4_mapped or address in _NAT64):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in exceptions):
        return True
    if address.is_multicast or any(address in network for network in _NOT_PUBLIC):
        return False
    return address.is_global and (address.version == 4 or address in _GLOBAL_UNICAST)


async def allowed_addresses(host: str, exceptions: Sequence[Network]) -> list[Address]:
    """Look a name up once. Connect to these and never to the name, which could resolve differently."""
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"could not look up {host}: {error}", code="WEB_UNREACHABLE") from None
    addresses = list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))
    if allowed := [address for address in addresses if is_allowed(address, exceptions)]:
        return allowed
    raise ToolError(
        f"{host} is not a public address. Only the user can open it, with allow_networks "
        "under [worker.web] in the worker's config.",
        code="WEB_ADDRESS_REFUSED",
    )
