"""HTTP clients that follow the environment's proxy, except to this machine."""

import os
from types import ModuleType
from typing import Any
from urllib.request import getproxies

import httpx

from .errors import SetupError

_LOOPBACK = ("127.0.0.1", "0.0.0.0", "::1", "localhost")


def client(**options: Any) -> httpx.AsyncClient:
    """Takes the options of `httpx.AsyncClient`.

    While a proxy variable is unusable, a request to another machine raises a `SetupError` that names it.
    """
    return client_of(httpx, **options)


def client_of(library: ModuleType, **options: Any) -> Any:
    """The same, from a library with httpx's interface."""
    direct = {f"all://[{host}]" if ":" in host else f"all://{host}": None for host in _LOOPBACK}
    try:
        return library.AsyncClient(mounts=direct, **options)
    except (ValueError, library.InvalidURL):
        if (problem := _bad_variable(library)) is None:
            raise

    async def stay_local(request: httpx.Request) -> None:
        if request.url.host not in _LOOPBACK:
            raise SetupError(problem, code="BAD_PROXY")

    # A client with a transport of its own reads no proxy variable.
    shared = {name: options[name] for name in ("verify", "limits") if name in options}
    local = library.AsyncClient(transport=library.AsyncHTTPTransport(**shared), **options)
    local.event_hooks["request"].insert(0, stay_local)
    return local


def _bad_variable(library: ModuleType) -> str | None:
    """The value is not quoted, since it may hold a password."""
    proxies = getproxies()
    for kind in ("all", "https", "http"):
        try:
            if value := proxies.get(kind):
                library.Proxy(value if "://" in value else f"http://{value}")
        except (ValueError, library.InvalidURL):
            return (
                f"{_variable(kind, proxies)} is not a usable proxy address. Write it as http://HOST:PORT, "
                "https://HOST:PORT or socks5://HOST:PORT, or unset it."
            )
    if "no" in proxies:
        return f"{_variable('no', proxies)} has an entry that is not a host name or an IP address."
    return None


def _variable(kind: str, proxies: dict[str, str]) -> str:
    names = [
        name
        for name, value in os.environ.items()
        if (name.lower(), value) == (f"{kind}_proxy", proxies[kind])
    ]
    return " or ".join(sorted(names)) or "The system's proxy setting"
