"""The worker's side of a supervised command. All that it knows is on disk, so any worker can attach."""

import asyncio
import errno
import marshal
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from ...core.errors import ToolError
from ...core.private_files import make_folder, write_once
from ...core.records import one_line
from .base import Command, Exit
from .folders import file_name

SUPERVISOR = Path(__file__).with_name("supervisor.py")
STOP_SECONDS = 10
"""Longer than a supervisor takes to end a tree, so only a paused one is given up on."""


class SupervisedProcess:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._since = time.monotonic()

    async def start(self, command: Command, environment: Mapping[str, str]) -> None:
        if not await self.started():
            await asyncio.to_thread(self._launch, command, environment)

    async def started(self) -> bool:
        return self._link("claim") is not None

    @property
    def alive(self) -> bool:
        """Whether the command, or something that it left in the background, still runs."""
        return self._tell(b"")

    async def wait(self, timeout: float | None = None) -> Exit | None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        while (ended := self._exit()) is None and (now := time.monotonic()) < deadline:
            # So an end is noticed within a small share of the command's time, and a long one costs little.
            await asyncio.sleep(min(max((now - self._since) / 25, 0.001), 0.1, deadline - now))
        return ended

    async def size(self) -> int:
        try:
            return (self.folder / "output").stat().st_size
        except FileNotFoundError:
            return 0

    async def read(self, offset: int, size: int) -> bytes:
        try:
            with (self.folder / "output").open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except FileNotFoundError:
            return b""

    async def send(self, key: str, data: bytes) -> None:
        await asyncio.to_thread(write_once, self.folder / "input" / file_name(key), data)
        self._tell(b"i")

    async def stop(self) -> Exit:
        make_folder(self.folder)
        with suppress(FileExistsError):
            (self.folder / "claim").symlink_to("never")
        self._tell(b"s")
        deadline = time.monotonic() + STOP_SECONDS
        while self.alive and time.monotonic() < deadline:
            await asyncio.sleep(0.003)
        return self._exit() or Exit("lost", size=await self.size())

    async def discard(self) -> None:
        await self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def _launch(self, command: Command, environment: Mapping[str, str]) -> None:
        make_folder(self.folder)
        variables = {**environment, **command.env, "PWD": str(command.cwd)}
        plain = vars(command) | {
            "argv": [os.fsencode(argument) for argument in command.argv],
            "cwd": os.fsencode(command.cwd),
            "writes": None,
            "env": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
        }
        # It returns once the supervisor has made its claim and detached.
        done = subprocess.run(
            [sys.executable, "-I", "-S", SUPERVISOR, self.folder],
            input=marshal.dumps(plain),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            env={name: value for name, value in os.environ.items() if name.endswith("_LIBRARY_PATH")},
            start_new_session=True,
        )
        if self._link("claim") is None:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(f"the command could not be started: {one_line(cause, 300) or done.returncode}")

    def _exit(self) -> Exit | None:
        claim = self._link("claim")
        if claim != "run":
            return Exit("unstarted") if claim else None
        # In this order, because a supervisor writes the status and then goes.
        alive = self.alive
        if status := self._link("exit"):
            reason, code, size = status.split()
            return Exit(cast(Any, reason), int(code), int(size))
        output = self.folder / "output"
        return None if alive else Exit("lost", size=output.stat().st_size if output.exists() else 0)

    def _link(self, name: str) -> str | None:
        try:
            return str((self.folder / name).readlink())
        except FileNotFoundError:
            return None

    def _tell(self, order: bytes) -> bool:
        """False if no supervisor listens."""
        try:
            control = os.open(self.folder / "control", os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno in (errno.ENXIO, errno.ENOENT):
                return False
            raise
        with suppress(BrokenPipeError, BlockingIOError):
            os.write(control, order)
        os.close(control)
        return True
