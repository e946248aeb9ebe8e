"""The worker's side of a terminal. The host keeps all of its state, so any worker can go on with it."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import Awaitable, Callable, Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ....core.errors import ToolError
from ....core.masks import Mask
from ....core.records import one_line
from ..base import Command
from ..folders import SessionFolder
from ..processes import SupervisedProcess
from .base import Picture, Screen
from .text import screen_of

_TAKE_CONTROL = """
import fcntl, os, signal, sys, termios
try:
    if os.getsid(0) != os.getpid():
        os.setsid()
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
except OSError as error:
    sys.exit(f"This sandbox lets no program control a terminal ({error.strerror}). That needs full access.")
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
try:
    os.execvp(sys.argv[1], sys.argv[1:])
except OSError as error:
    sys.exit(f"could not run {sys.argv[1]}: {error}")
"""
"""It runs inside the sandbox, so that Ctrl-C reaches the program and not the sandbox around it."""
_VARIABLES = {"TERM": "xterm-256color", "NCURSES_NO_UTF8_ACS": "1"}
_OF_ANOTHER_TERMINAL = ("COLUMNS", "LINES", "TERM_PROGRAM", "TMUX", "STY")


def in_terminal(command: Command, rows: int, columns: int) -> Command:
    """The command on a pseudo-terminal of its own. Start it, and then use `Workspace.terminal`."""
    argv = [sys.executable, "-I", "-S", "-c", _TAKE_CONTROL, *command.argv]
    return replace(command, argv=argv, env={**_VARIABLES, **command.env}, terminal=(rows, columns))


class HostedTerminal:
    def __init__(self, process: SupervisedProcess, session: SessionFolder) -> None:
        self._process, self._session = process, session

    async def start(self, command: Command, environment: Mapping[str, str]) -> None:
        """The host is not confined, so it gets neither the session's variables nor its folder."""
        rows, columns = command.terminal or (24, 80)
        inherited = {name: value for name, value in environment.items() if name not in _OF_ANOTHER_TERMINAL}
        order = {"argv": [*command.argv], "cwd": str(command.cwd), "rows": rows, "columns": columns}
        order |= {
            "env": {**inherited, **command.env, "PWD": str(command.cwd)},
            "session": str(self._session.path),
        }
        own = {
            name: value
            for name, value in os.environ.items()
            if name.startswith(("PYTHON", "LC_"))
            or name.endswith("_LIBRARY_PATH")
            or name in ("HOME", "LANG")
        }
        argv, folder = [sys.executable, "-P", "-m", f"{__package__}.host"], self._process.folder
        await self._process.start(Command(argv, folder, timeout=command.timeout, input=_json(order)), own)

    async def type(self, key: str, parts: Sequence[str]) -> None:
        await self._ask("type", key=key, parts=parts)

    async def screen(
        self, mask: Callable[[], Awaitable[Mask]], *, after: Screen | None = None, patience: float = 0
    ) -> Screen:
        reply = await self._ask("screen", after=after.version if after else -1, patience=patience)
        if after and after.version == reply["version"]:
            return replace(after, quiet=reply["quiet"])
        return await asyncio.to_thread(screen_of, reply, await mask())

    async def hold(self, holder: str) -> bytes:
        return bytes.fromhex(await self._ask("hold", holder=holder))

    async def picture(self, holder: str, *, after: int = -1, patience: float = 0) -> Picture:
        return Picture(**await self._ask("picture", holder=holder, after=after, patience=patience))

    async def press(self, holder: str, offset: int, keys: str) -> None:
        await self._ask("press", holder=holder, offset=offset, keys=keys)

    async def release(self, holder: str) -> bool:
        return await self._ask("release", holder=holder)

    async def _ask(self, name: str, **arguments: object) -> Any:
        """Each request is safe to repeat, so it is made until the host has started or is gone."""
        while self._process.alive:
            with suppress(FileNotFoundError, ConnectionError, json.JSONDecodeError):
                reply = json.loads(await self._exchange(_json([name, arguments])))
                if refusal := reply.get("refusal"):
                    raise ToolError(refusal[1], code=refusal[0])
                return reply["result"]
            await asyncio.sleep(0.02)
        cause = (await self._process.read(0, 65536)).decode(errors="replace").strip().rpartition("\n")[2]
        message = f"the terminal is gone: {one_line(cause, 300) or 'it was closed, or its machine restarted'}"
        raise ToolError(message, code="TERMINAL_GONE")

    async def _exchange(self, request: bytes) -> bytes:
        with _short_name(self._process.folder) as folder:
            reader, writer = await asyncio.open_unix_connection(str(folder / "socket"))
        try:
            writer.write(request + b"\n")
            return await reader.read()
        finally:
            writer.close()


def _json(data: object) -> bytes:
    return json.dumps(data).encode()


@contextmanager
def _short_name(folder: Path) -> Generator[Path]:
    """The address of a socket holds about 100 bytes."""
    if sys.platform == "linux":
        descriptor = os.open(folder, os.O_PATH)
        try:
            yield Path(f"/proc/self/fd/{descriptor}")
        finally:
            os.close(descriptor)
    else:
        with tempfile.TemporaryDirectory() as temporary:
            (link := Path(temporary, "t")).symlink_to(folder)
            yield link
