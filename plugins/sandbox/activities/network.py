"""The worker's side of a network grant: what a command's proxy is told, and how it is started."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psutil
from temporalio import activity

from ..records import split_host

PORT_ARGUMENT = "PROXY_PORT=0"
"""In a sandbox's arguments, the proxy puts its port here."""
_TUNNEL = (sys.executable, "-I", "-S", str(Path(__file__).with_name("proxy.py")))
_OUR_PROGRAMS = re.compile(r"(.*/)?(temporal|temporal-server|perdure(\.[\w.]+)?)")

Endpoint = tuple[str, int | None]


@dataclass(frozen=True)
class Proxy:
    allowed: Sequence[Endpoint]
    forbidden: Sequence[Endpoint]
    """Perdure's own services, which no grant opens."""

    def around(self, command: Sequence[str]) -> list[str]:
        """For a sandbox that shares the machine's network."""
        return [*_TUNNEL, "beside", json.dumps(vars(self)), *command]

    def around_namespace(self, sandbox: Sequence[str], command: Sequence[str]) -> list[str]:
        return [*_TUNNEL, "outside", json.dumps(vars(self)), *sandbox, *_TUNNEL, "inside", "", *command]


def proxy_for(hosts: Sequence[str]) -> Proxy:
    allowed = [split_host(host) for host in hosts]
    ports = {port for _, port in allowed if port}
    return Proxy(allowed, [*_configured_services(), *(("localhost", port) for port in _held_by_us(ports))])


def proxy_variables(hosts: Sequence[str]) -> dict[str, str]:
    """A command's own servers are reached directly, unless the user named one of this machine's."""
    local = ("localhost", "127.0.0.1", "::1")
    named = {split_host(host)[0] for host in hosts}
    direct = ",".join(name for name in local if name not in named)
    return {"NO_PROXY": direct, "no_proxy": direct, "NODE_USE_ENV_PROXY": "1" if hosts else "0"}


def _configured_services() -> Iterator[Endpoint]:
    addresses = [os.environ.get(name, "") for name in ("TEMPORAL_ADDRESS", "PERDURE_UI_URL")]
    with suppress(RuntimeError):
        addresses.append(activity.client().service_client.config.target_host)
    for address in filter(None, addresses):
        with suppress(ValueError):
            url = urlsplit(address if "://" in address else f"//{address}")
            yield url.hostname or "localhost", url.port
    if (store := os.environ.get("PERDURE_STORE", "")).lower().startswith("postgres"):
        url = urlsplit(store)
        query = parse_qs(url.query)
        port = (query.get("port") or [os.environ.get("PGPORT") or "5432"])[0].partition(",")[0]
        hosts = [url.netloc.rpartition("@")[2], *query.get("host", []), os.environ.get("PGHOST", "")]
        for name, own_port in map(split_host, ",".join(hosts).split(",")):
            yield name or "localhost", own_port or int(port)


def _held_by_us(ports: set[int]) -> Iterator[int]:
    """The web UI and Temporal's other listeners have no address in any config, so processes are asked."""
    for process in psutil.process_iter() if ports else ():
        with suppress(psutil.Error):
            if any(map(_OUR_PROGRAMS.fullmatch, process.cmdline()[:4])):
                listening = (one for one in process.net_connections("tcp") if one.status == "LISTEN")
                yield from ports.intersection(one.laddr.port for one in listening)
