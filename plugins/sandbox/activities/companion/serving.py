"""Serving a command's connections. Other commands can reach its listeners, but get none of its grants."""

import json
import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Generator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from . import proxy, roll
from .proxy import Policy, Refused, Wanted

MAX_THREADS = 512
"""Two for each connection. Past that, new ones wait."""
MAX_WAIT_SECONDS = 7 * 86400
BETWEEN_CALLS_SECONDS = 30
"""A terminal or a job waits this long for the next call on it, which can then ask."""
POLL_SECONDS = 0.05
MAX_REMARKS = 20
_PROXY, _FORWARD = b"proxy", b"forward"


class Companion:
    """It runs in the command's folder."""

    def __init__(self, folder: str, plan: dict[str, Any], voice: int) -> None:
        self._command, self._plan, self._voice = roll.Living(folder), plan, voice
        self._hold = Hold(self._command, plan["control"])
        self._said: set[str] = set()

    def serve(self, lifeline: int, inbox: int, listeners: list[int]) -> None:
        """Until the command's last process has ended, or its supervisor stops it."""
        passed, doors = socket.socket(fileno=inbox), [socket.socket(fileno=one) for one in listeners]
        signal.signal(signal.SIGTERM, lambda *_: os.dup2(os.open(os.devnull, os.O_RDONLY), lifeline))
        try:
            while True:
                full = threading.active_count() > MAX_THREADS
                ready = select.select([lifeline, *(() if full else (passed, *doors))], [], [], full or None)[
                    0
                ]
                if lifeline in ready and not os.read(lifeline, 4096):
                    break
                for source in ready:
                    with suppress(OSError, IndexError, RuntimeError):
                        if source is passed:
                            kind, descriptors, _, _ = socket.recv_fds(passed, 16, 1)
                            self._start(socket.socket(fileno=descriptors[0]), kind)
                        elif source in doors:
                            self._route(source.accept()[0], _PROXY if source is doors[0] else _FORWARD)
        finally:
            self._hold.thaw()
        # What is queued at a port that several commands have may be another's.
        for door in doors[1:]:
            with door, suppress(OSError):
                door.setblocking(False)
                while True:
                    self._route(door.accept()[0], _FORWARD)

    def _route(self, client: socket.socket, kind: bytes) -> None:
        """A connection is served by the companion of the command that made it, whichever accepted it."""
        # Seatbelt lets a command reach no proxy but its own.
        if sys.platform != "linux" or _made_by(self._command, client):
            self._start(client, kind)
            return
        with client, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as post:
            others = roll.living(str(Path(self._command.folder).parents[1]))
            if owner := next((other for other in others if _made_by(other, client)), None):
                post.settimeout(proxy.SECONDS)
                post.connect(f"../{Path(owner.folder).name}/inbox")
                socket.send_fds(post, [kind], [client.fileno()])

    def _start(self, client: socket.socket, kind: bytes) -> None:
        def relay() -> None:
            with client, suppress(OSError):
                self._relay(client, kind)

        threading.Thread(target=relay, daemon=True).start()

    def _relay(self, client: socket.socket, kind: bytes) -> None:
        client.settimeout(proxy.SECONDS)
        try:
            upstream = self._open(client) if kind == _PROXY else self._forward(client.getsockname()[1])
        except (Refused, OSError, UnicodeError) as error:
            self._remark(str(error))
            if kind == _PROXY:
                client.sendall(proxy.refusal(error))
            return
        with upstream:
            proxy.relay(client, upstream)

    def _forward(self, port: int) -> socket.socket:
        try:
            return proxy.connect("localhost", port, _policy(), {})[0]
        except Wanted:
            raise Refused(f"port {port} of this machine is open only to another command") from None
        except ConnectionRefusedError:
            raise OSError(f"nothing listens on port {port} of this machine") from None

    def _open(self, client: socket.socket) -> socket.socket:
        request = proxy.Request(client)
        # The command goes on only once its answer is there, so that it does not find its time up.
        with ExitStack() as held:
            while True:
                policy = _policy()
                try:
                    return request.open(policy, self._plan["proxies"])
                except Wanted as wanted:
                    self._wait(wanted, policy, held)

    def _wait(self, wanted: Wanted, policy: Policy, held: ExitStack) -> None:
        """Until the worker has answered. Raises `Refused` if nobody will."""
        if wanted.line in policy["answers"]:
            raise Refused(policy["answers"][wanted.line] or str(wanted))
        held.enter_context(self._hold.held())
        began, patience = time.monotonic(), BETWEEN_CALLS_SECONDS if self._plan["patient"] else 0
        while True:
            # In this order, since the worker answers and then leaves.
            limit = MAX_WAIT_SECONDS if Path("attended").exists() else patience
            if wanted.line in (policy := _policy())["answers"]:
                return
            if time.monotonic() - began >= limit:
                break
            with Path("wants").open("a+") as wants:
                wants.seek(0)
                if f"{wanted.line}\n" not in wants.readlines():
                    wants.write(f"{wanted.line}\n")
            self._hold.keep(freeze=policy["asking"])
            time.sleep(POLL_SECONDS)
        if patience:
            Path("wants").unlink(missing_ok=True)
        advice = f'. To ask for it, run the command with sandbox_permissions="host:{wanted.pattern}"'
        raise Refused(f"{wanted}{advice if policy['askable'] else ''}")

    def _remark(self, text: str) -> None:
        """In the command's output, since few programs show why a proxy refused them."""
        if text not in self._said and len(self._said) < MAX_REMARKS:
            self._said.add(text)
            os.write(self._voice, f"[Sandbox: {text}.]\n".encode())


class Hold:
    """While a person is asked, the command's processes stand still and its time limit does not run."""

    def __init__(self, command: roll.Living, control: str) -> None:
        self._command, self._control = command, control
        self._lock = threading.Lock()
        self._holders, self._paid_until = 0, 0.0
        self._frozen: list[int] = []

    @contextmanager
    def held(self) -> Generator[None]:
        with self._lock:
            self._paid_until = self._paid_until if self._holders else time.monotonic()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self.thaw()

    def keep(self, *, freeze: bool) -> None:
        with self._lock:
            if (seconds := int(time.monotonic() + 2 - self._paid_until)) > 0:
                self._paid_until += seconds
                with (
                    suppress(OSError),
                    os.fdopen(os.open(self._control, os.O_WRONLY | os.O_NONBLOCK), "wb") as fifo,
                ):
                    fifo.write(b"w" * seconds)
            if freeze and not self._frozen:
                self._frozen = [pid for pid, state in self._command.processes().items() if state != b"T"]
                _signal(self._frozen, signal.SIGSTOP)

    def thaw(self) -> None:
        # Children first, so that no shell sees one of its jobs stopped.
        frozen, self._frozen = self._frozen, []
        _signal(frozen[::-1], signal.SIGCONT)


def _signal(pids: list[int], number: int) -> None:
    for pid in pids:
        with suppress(OSError):
            os.kill(pid, number)


def _policy() -> Policy:
    return json.loads(Path("policy").read_bytes())


def _made_by(command: roll.Living, client: socket.socket) -> bool:
    ends = [(proxy.plain(ip_address(end[0])), end[1]) for end in (client.getpeername(), client.getsockname())]
    # The kernel may skip a line of a table that changes while it is read.
    return any([_end(row[1]), _end(row[2])] == ends for _ in range(2) for row in command.sockets())


def _end(text: str) -> tuple[proxy.Address, int]:
    """As /proc/net/tcp spells it: words in the machine's byte order."""
    address, _, port = text.partition(":")
    words = (int(address[at : at + 8], 16).to_bytes(4, sys.byteorder) for at in range(0, len(address), 8))
    return proxy.plain(ip_address(b"".join(words))), int(port, 16)
