"""Which of a session's commands live, and which processes and sockets are theirs."""

# Importing pathlib and contextlib would double the start-up time of every command.
# ruff: noqa: PTH106, PTH108, PTH115, PTH123, PTH208

import fcntl
import os
import sys

from . import PROCESS_NAME

_SCAFFOLDING = (b"bwrap", PROCESS_NAME.encode())
_LISTENING = "0A"


class Living:
    """A command whose companion has registered it. Raises `OSError` if that has not happened."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        with open(f"{folder}/here", "rb") as file:
            self._supervisor, self._parent, self._companion, self._network = map(int, file.read().split())

    def lives(self) -> bool:
        try:
            with open(f"{self.folder}/here", "rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def open_network(self) -> int | None:
        """Its network namespace, if it has one."""
        try:
            descriptor = os.open(f"/proc/{self._companion}/fd/{self._network}", os.O_RDONLY)
        except OSError:
            return None
        # Asked afterwards: the pid of a companion that has ended may be another process's.
        if self.lives():
            return descriptor
        os.close(descriptor)
        return None

    def processes(self) -> dict[int, bytes]:
        """The state of each of the command's own processes, parents first. Only Linux tells."""
        children: dict[int, list[tuple[int, bytes, bytes]]] = {}
        for pid in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
            try:
                name, state, parent = status_of(int(pid))
            except (OSError, ValueError):
                continue
            children.setdefault(parent, []).append((int(pid), name, state))
        found = children.pop(self._supervisor, [])
        for pid, _, _ in found:
            found += children.pop(pid, [])
        own = ((pid, state) for pid, name, state in found if name not in _SCAFFOLDING and pid != self._parent)
        return {pid: state for pid, state in own if state != b"Z"}

    def sockets(self) -> list[list[str]]:
        """The lines of the kernel's TCP tables for the sockets that its processes hold."""
        held: set[str] = set()
        lines: list[str] = []
        for pid in self.processes():
            if sockets := [name for name in _open_files(pid) if name.startswith("socket:")]:
                held.update(sockets)
                lines = lines or _tcp_tables(pid)
        return [row for row in map(str.split, lines) if f"socket:[{row[9]}]" in held]

    def ports(self) -> set[int]:
        """Those on which it listens."""
        return {int(row[1][-4:], 16) for row in self.sockets() if row[3] == _LISTENING}


def living(folder: str, *, tidy: bool = False) -> list[Living]:
    """With `tidy`, it also removes what killed companions left."""
    try:
        names = os.listdir(f"{folder}/commands")
    except FileNotFoundError:
        return []
    found = []
    for name in names:
        try:
            command = Living(f"{folder}/commands/{name}")
        except (OSError, ValueError):
            continue
        if command.lives():
            found.append(command)
        elif tidy:
            forget(command.folder)
    return found


def status_of(pid: int) -> tuple[bytes, bytes, int]:
    """A process's name, state and parent."""
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        name, _, rest = file.read(512).partition(b"(")[2].rpartition(b")")
    state, parent = rest.split()[:2]
    return name, state, int(parent)


def forget(folder: str) -> None:
    try:
        for name in sorted(os.listdir(folder), key="here".__eq__):
            os.unlink(f"{folder}/{name}")
        os.rmdir(folder)
    except OSError:
        pass


def _open_files(pid: int) -> list[str]:
    found = []
    try:
        for name in os.listdir(f"/proc/{pid}/fd"):
            try:
                found.append(os.readlink(f"/proc/{pid}/fd/{name}"))
            except FileNotFoundError:
                continue
    except OSError:
        pass
    return found


def _tcp_tables(pid: int) -> list[str]:
    lines = []
    for table in ("tcp", "tcp6"):
        try:
            with open(f"/proc/{pid}/net/{table}", "rb") as file:
                lines += file.read().decode().splitlines()[1:]
        except OSError:
            pass
    return lines
