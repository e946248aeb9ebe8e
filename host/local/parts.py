"""Detached processes that a later command can recognise and stop."""

import os
import shutil
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from ...core.records import Record, one_line

LOG_BYTES = 5 * 2**20
_LATCH = ("/bin/sh", "-c", 'read -r _ && exec "$@" </dev/null', "perdure")

_children: dict[int, subprocess.Popen[bytes]] = {}
"""Those that this process started, and so must reap."""


class Part(Record):
    pid: int
    started: float
    """Tells it from a later process with the same id."""
    ready: bool = False
    """A command has seen it serve."""

    @classmethod
    def spawn(
        cls, command: Sequence[str], environ: Mapping[str, str], log: Path, inherit: Sequence[int] = ()
    ) -> Self:
        """The command runs only after `release`, so that a part nobody recorded never runs at all."""
        with log.open("ab") as output:
            child = subprocess.Popen(
                [*_LATCH, *command],
                env=environ,
                cwd=log.parent,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                bufsize=0,
                pass_fds=inherit,
                start_new_session=True,
            )
        _children[child.pid] = child
        return cls(pid=child.pid, started=_start_time(psutil.Process(child.pid)))

    def release(self) -> None:
        latch = _children[self.pid].stdin
        assert latch is not None
        with latch, suppress(BrokenPipeError):
            latch.write(b"\n")

    def process(self) -> psutil.Process | None:
        if self.pid in _children:
            _children[self.pid].poll()
        with suppress(psutil.Error):
            process = psutil.Process(self.pid)
            if abs(_start_time(process) - self.started) < 0.005 and not _has_ended(process):
                return process
        return None

    @property
    def alive(self) -> bool:
        return self.process() is not None

    @property
    def gave_up(self) -> bool:
        """It ended of its own accord, not by a signal. Only the process that started it can tell."""
        code = _children[self.pid].poll() if self.pid in _children else None
        return code is not None and code >= 0

    def environment(self) -> dict[str, str]:
        with suppress(psutil.Error):
            if process := self.process():
                return process.environ()
        return {}

    def stop(self, grace: float) -> None:
        if not self.alive or self.pid == os.getpid():
            return
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGTERM)
        self._wait(grace)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._wait(30)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.alive and time.monotonic() < deadline:
            time.sleep(0.01)


def _start_time(process: psutil.Process) -> float:
    """Linux counts from a boot time that moves whenever the clock is set, so that is taken off again."""
    origin = psutil.boot_time() if psutil.LINUX else 0
    return process.create_time() - origin


def _has_ended(process: psutil.Process) -> bool:
    """A killed process shows as a zombie while its other threads still hold its ports."""
    return process.status() == psutil.STATUS_ZOMBIE and (not psutil.LINUX or process.num_threads() <= 1)


def last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 4096))
        lines = file.read().decode(errors="replace").strip().splitlines()
    return one_line(lines[-1], 1000).removeprefix("perdure: ") if lines else "it printed nothing"


def trim(log: Path) -> None:
    """Keep one earlier generation. The writer appends, so it goes on at the start of the emptied file."""
    with suppress(FileNotFoundError):
        if log.stat().st_size > LOG_BYTES:
            shutil.copyfile(log, f"{log}.1")
            os.truncate(log, 0)
