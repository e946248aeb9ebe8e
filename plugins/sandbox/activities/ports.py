"""Noticing the ports on which a session's commands listen, and opening them to the owner's browser."""

import asyncio
import errno
import fcntl
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from ....plugin import Nothing, SetupError, ToolContext, implements, one_line, read_if_there, write_once
from ..records import STOP_COMMANDS, WATCH_PORTS, Ports, Seen
from .companion import roll
from .network import Network, put
from .wants import MAX_QUESTIONS, unsettled

WATCH_SECONDS = 300
SETTLE_SECONDS = 1
"""How long a port must be open. One that a test opens for a moment gets no link."""
START_SECONDS = 60
"""How long a command that was prepared may take to register."""
MAX_LINKS = 20
_PREVIEW = (sys.executable, "-P", "-m", "perdure.host.gate.preview")


@implements(WATCH_PORTS)
async def watch_ports(ctx: ToolContext, known: Seen) -> Ports:
    """Until a link is new, other hosts are wanted or no command is left, or for `WATCH_SECONDS`."""
    network, began, since = Network.of(ctx.folder), time.monotonic(), dict[int, float]()
    while (waited := time.monotonic() - began) < WATCH_SECONDS:
        if (ports := await asyncio.to_thread(_listening, network)) is None:
            return Ports(running=False)
        if (wants := _wants(network)) != known.wants:
            return Ports(running=True, wants=wants)
        since = {port: since.get(port, waited) for port in ports}
        steady = sorted(port for port in ports if waited - since[port] >= SETTLE_SECONDS)[:MAX_LINKS]
        if steady and (door := await asyncio.to_thread(_open_door, network)):
            links = {port: f"http://{port}.{door}/" for port in steady}
            if new := {port: url for port, url in links.items() if url not in known.urls}:
                return Ports(running=True, links=new, wants=wants)
        await asyncio.sleep(min(max(waited / 10, 0.2), 2))
    return Ports(running=True, wants=known.wants)


@implements(STOP_COMMANDS)
async def stop_commands(ctx: ToolContext, request: Nothing) -> Nothing:
    keys = []
    for path in Network.of(ctx.folder).folder.glob("commands/*/key"):
        with suppress(FileNotFoundError):
            keys.append(path.read_text())
    await asyncio.gather(*(ctx.workspace.process(key).stop() for key in keys))
    return Nothing()


def _listening(network: Network) -> set[int] | None:
    """None if no command is left."""
    # In this order, since a command registers and then removes its plan.
    starting = any(map(_is_recent, network.folder.glob("commands/*/plan")))
    if not (commands := roll.living(str(network.folder))) and not starting:
        return None
    # What a call still waits for, such as a test suite, is gone before a person could look at it.
    left = (command for command in commands if not Path(command.folder, "attended").exists())
    return {port for command in left for port in command.ports()}


def _wants(network: Network) -> tuple[str, ...]:
    found = []
    for folder in sorted(path.parent for path in network.folder.glob("commands/*/wants")):
        with suppress(FileNotFoundError):
            if not (folder / "attended").exists():
                found += [
                    f"{(folder / 'key').read_text()} {line}" for line in unsettled(folder)[:MAX_QUESTIONS]
                ]
    return tuple(found)


def _is_recent(path: Path) -> bool:
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime < START_SECONDS
    return False


def _open_door(network: Network) -> str | None:
    """Its host and port, which stay the same while the port is free. None if the network has just ended."""
    folder = network.folder
    name = (
        read_if_there(folder / "name") or write_once(folder / "name", os.urandom(6).hex().encode())
    ).decode()
    with (folder / "lock").open("wb") as lock, (folder / "door").open("wb") as held:
        fcntl.flock(lock, fcntl.LOCK_EX)
        port = int(read_if_there(folder / "port") or 0)
        try:
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return f"{name}.localhost:{port}"
        if not (commands := roll.living(str(folder))):
            return None
        with ExitStack() as stack:
            inside = next((found for one in commands if (found := one.open_network()) is not None), None)
            lifeline = os.open(folder / "alive", os.O_RDONLY | os.O_NONBLOCK)
            passed = [lifeline] if inside is None else [lifeline, inside]
            for descriptor in passed:
                stack.callback(os.close, descriptor)
            listeners = [stack.enter_context(one) for one in _listen(port) or _listen(0) or _listen(0)]
            port = listeners[0].getsockname()[1]
            put(folder / "port", str(port).encode())
            plan = {"name": name, "listener": listeners[0].fileno(), "lifeline": lifeline, "network": inside}
            _start(
                plan | {"secret": network.secret().hex()},
                [*passed, *(one.fileno() for one in (held, *listeners))],
            )
    return f"{name}.localhost:{port}"


def _listen(port: int) -> list[socket.socket]:
    """Browsers try ::1 first, so the port is held there too, where another user could else listen."""
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError:
        return []
    held = [listener]
    try:
        held.append(socket.socket(socket.AF_INET6))
        held[1].bind(("::1", listener.getsockname()[1]))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            for one in held:
                one.close()
            return []
    return held


def _start(plan: Mapping[str, object], descriptors: list[int]) -> None:
    needed = ("PYTHON", "HOME", "LD_", "PERDURE_TRUST_USERS")
    done = subprocess.run(
        _PREVIEW,
        input=json.dumps(plan).encode(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        cwd="/",
        env={name: value for name, value in os.environ.items() if name.startswith(needed)},
        pass_fds=descriptors,
        start_new_session=True,
    )
    if done.returncode:
        raise SetupError(one_line(done.stderr.decode(errors="replace"), 300))
