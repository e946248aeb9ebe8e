"""The worker's side of a supervised command. All that it knows is on disk, so any worker can attach."""

import asyncio
import errno
import marshal
import math
import os
import shutil
import time
from collections.abc import Generator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from ...core.errors import ToolError
from ...core.private_files import make_folder, write_once
from ...core.records import one_line
from .base import Command, Exit
from .folders import file_name
from .launching import launcher_for, split_program

STOP_SECONDS = 10
"""Longer than a supervisor takes to end a tree, so only a paused one is given up on."""
LOOK_SECONDS = 1
"""The longest time between two looks at a command. A supervisor need not have the FIFO `running`."""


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
        with self._news_of_the_end() as news:
            while (ended := self._exit()) is None and (now := time.monotonic()) < deadline:
                pause = min(max((now - self._since) / 10, 0.01), LOOK_SECONDS, deadline - now)
                await (asyncio.sleep(pause) if news.done() else asyncio.wait([news], timeout=pause))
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
        loaded, argv = split_program(command.argv)
        plain = vars(command) | {
            "folder": os.fsencode(self.folder),
            "module": loaded[1] if loaded else None,
            "argv": [os.fsencode(argument) for argument in argv],
            "cwd": os.fsencode(command.cwd),
            "writes": None,
            "env": {os.fsencode(name): os.fsencode(value) for name, value in variables.items()},
        }
        order, launcher, cause = marshal.dumps(plain), None, ""
        # The claim lets only one of the tries run the command.
        for _ in range(2):
            launcher = launcher_for(loaded, failed=launcher)
            cause = launcher.launch(order)
            if self._link("claim") is not None:
                return
        raise ToolError(f"the command could not be started: {one_line(cause, 300) or 'its supervisor died'}")

    @contextmanager
    def _news_of_the_end(self) -> Generator[asyncio.Future[None]]:
        """Only a hint, which saves the wait for the next look."""
        loop = asyncio.get_running_loop()
        news: asyncio.Future[None] = loop.create_future()
        try:
            running = os.open(self.folder / "running", os.O_RDONLY | os.O_NONBLOCK)
        except FileNotFoundError:
            yield news
            return
        loop.add_reader(running, lambda: (loop.remove_reader(running), news.set_result(None)))
        try:
            yield news
        finally:
            loop.remove_reader(running)
            os.close(running)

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
