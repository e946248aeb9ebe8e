"""The worker's side of a session's network: what each command's companion is told, and how it is started."""

import json
import marshal
import os
import re
import socket
import stat
import struct
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Literal
from urllib.parse import parse_qs, urlsplit

import psutil
from temporalio import activity

from ....plugin import (
    SessionFolder,
    WriteLog,
    file_name,
    python_program,
    read_if_there,
    without_credentials,
    write_once,
)
from ..records import split_host
from .companion.proxy import Endpoint, Policy, is_forbidden

Kind = Literal["namespace", "signed", "machine"]
"""`companion/enter.py` explains them."""

_DIRECT = "localhost,.localhost,127.0.0.1,::1,0.0.0.0"
VARIABLES = {"NO_PROXY": _DIRECT, "no_proxy": _DIRECT, "NODE_USE_ENV_PROXY": "1"}
"""The session's own servers, and the granted ports of this machine, are reached with no proxy."""
_ENTER = python_program(Path(__file__).parent, "companion.enter", "companion.watcher", "relink", "restrict")
_OUR_PROGRAMS = re.compile(r"(.*/)?(temporal|temporal-server|perdure(\.[\w.]+)?)")


@dataclass(frozen=True)
class Reach:
    """What a sandbox has to leave open for a command with a companion."""

    kind: Kind
    ports: Sequence[int] = ()
    """Those of this machine."""
    granted: bool = False
    """The command was given a host, so it should rather fail than run with no network."""
    maker: str = ""
    """The bubblewrap that makes a namespace."""

    @property
    def can_watch(self) -> bool:
        """Under seccomp, a bubblewrap that is setuid would lose the rights that it needs."""
        known = sys.platform == "linux" and os.uname().machine in ("x86_64", "aarch64")
        return known and not (self.maker and Path(self.maker).stat().st_mode & stat.S_ISUID)


@dataclass(frozen=True)
class Network:
    """One session's. `companion/__init__.py` lists what is in its folder."""

    folder: Path

    @classmethod
    def of(cls, session: SessionFolder) -> "Network":
        return cls(session.path / "network")

    def command(self, key: str) -> Path:
        return self.folder / "commands" / file_name(key)

    def secret(self) -> bytes:
        path = self.folder / "secret"
        return read_if_there(path) or write_once(path, os.urandom(32))

    def prepare(
        self,
        key: str,
        reach: Reach,
        policy: Policy,
        *,
        control: Path | None = None,
        proxies: Mapping[str, str] | None = None,
        speaks: bool = False,
        hosted: bool = False,
        patient: bool = False,
        writes: WriteLog | None = None,
    ) -> list[str]:
        """The words to put before the sandbox's.

        With `speaks`, refusals are told in the command's output. A `hosted` command has a terminal's host
        between itself and its supervisor. A `patient` one that wants a host waits a while for a later call.
        """
        plan = {
            "network": reach.kind,
            "maker": reach.maker,
            "ports": list(reach.ports),
            "signature": signature(self.secret()) if reach.kind == "signed" else b"",
            "control": str(control or os.devnull),
            "proxies": dict(proxies or {}),
            "speaks": speaks,
            "hosted": hosted,
            "patient": patient,
            "writes": vars(writes) if writes and reach.can_watch else None,
        }
        folder = self.command(key)
        for level in (self.folder, folder.parent, folder):
            level.mkdir(0o700, exist_ok=True)
        put(folder / "key", key.encode())
        if not (folder / "policy").exists():
            put(folder / "policy", json.dumps(policy).encode())
        put(folder / "plan", marshal.dumps(plan))
        return [*_ENTER, str(folder)]


def put(path: Path, data: bytes) -> None:
    """Whole or not at all. Nothing here outlasts the machine, and no folder that is gone is made again."""
    draft = path.with_name(f".{os.urandom(4).hex()}")
    draft.write_bytes(data)
    draft.replace(path)


def signature(secret: bytes) -> bytes:
    """The value of TCP_MD5SIG_EXT that asks every address for this key."""
    return struct.pack("H126xBBHi80s", socket.AF_INET, 1, 0, len(secret), 0, secret)


def policy_for(hosts: Sequence[str], *, askable: bool = False) -> Policy:
    allowed = [split_host(host) for host in hosts]
    held = _held_by_us({port for _, port in allowed if port})
    forbidden = [*_configured_services(), *(("localhost", port) for port in held)]
    return Policy(allowed=allowed, forbidden=forbidden, askable=askable, asking=False, answers={})


def open_ports(ports: Iterable[int], policy: Policy) -> list[int]:
    return [port for port in ports if not is_forbidden(ip_address("127.0.0.1"), port, policy["forbidden"])]


def company_proxies(environment: Mapping[str, str]) -> dict[str, str]:
    """Those of the user's shell, or else the worker's. The worker's also has the login, if it is the same."""
    shell, own = _proxies_in(environment), _proxies_in(os.environ)
    same = {kind: url for kind, url in own.items() if without_credentials(url) == shell.get(kind)}
    return shell | same if shell.keys() - {"no"} else own


def _proxies_in(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        kind: value
        for kind in ("http", "https", "all", "no")
        if (value := environment.get(f"{kind}_proxy") or environment.get(f"{kind.upper()}_PROXY"))
    }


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
