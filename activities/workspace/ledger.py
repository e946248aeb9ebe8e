"""The call ledger, which makes an effectful call happen at most once.

Attempts of one call can overlap, and any of them can be paused or killed at any instant. So every
record is written once, by whoever comes first, and the others abide by it.
"""

import asyncio
import fcntl
import os
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from ...core.private_files import make_folder, read_if_there, write_once
from ...core.tools import ToolOutput, aborted, outcome_unknown
from .folders import SessionFolder, file_name

TICK_SECONDS = 0.05
PATIENCE_SECONDS = 10.0
"""How long the attempt that holds a call may show no sign of life before its outcome counts as lost."""
PATIENCE_TO_STOP_SECONDS = 1.0

_NEVER = b"never"


class LedgerEntry:
    def __init__(self, folder: SessionFolder, key: str) -> None:
        self._base = folder.ledger / file_name(key)

    def result(self) -> ToolOutput | None:
        data = read_if_there(self._path("result"))
        return None if data is None else ToolOutput.model_validate_json(data)

    async def record(self, output: ToolOutput) -> ToolOutput:
        """Returns the result that stands, which is another attempt's if that came first."""
        data = output.to_json()
        try:
            kept = await asyncio.to_thread(write_once, self._path("result"), data)
        except OSError:
            # The call may be what filled the disk. Its intent still keeps it from running again.
            return output
        return output if kept == data else ToolOutput.model_validate_json(kept)

    async def intend(self, plan: Callable[[], Awaitable[bytes]]) -> bytes | None:
        """The call's intent, which `plan` makes if it has none yet. None if the call was barred."""
        if (intent := read_if_there(self._path("intent"))) is None:
            try:
                intent = await asyncio.to_thread(write_once, self._path("intent"), await plan())
            except Exception:
                # The plan may have failed just because another attempt has done the work meanwhile.
                if (intent := read_if_there(self._path("intent"))) is None:
                    raise
        return None if intent == _NEVER else intent

    async def bar(self) -> None:
        """Keep the call from starting, if it has not."""
        await asyncio.to_thread(write_once, self._path("intent"), _NEVER)

    async def run_once(
        self, body: Callable[[], Awaitable[ToolOutput]], stopping: asyncio.Event
    ) -> ToolOutput:
        """Run a body that cannot be resumed, or get the result of the attempt that did."""
        make_folder(self._base.parent)
        name = os.urandom(8).hex()
        with self._path(f"lock-{name}").open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            claim = _NEVER if stopping.is_set() else name.encode()
            holder = await asyncio.to_thread(write_once, self._path("intent"), claim)
            if holder == _NEVER:
                return aborted(dispatched=False)
            if holder.decode() != name:
                return await self._follow(self._path(f"lock-{holder.decode()}"), stopping)
            ticking = asyncio.create_task(self._tick(lock.fileno(), stopping))
            try:
                return self.result() or await self.record(await body())
            finally:
                ticking.cancel()

    async def _tick(self, lock: int, stopping: asyncio.Event) -> None:
        """Show that this attempt lives, and hear when another one stops the call or gives up on it."""
        while True:
            os.utime(lock)
            if self._path("stop").exists() or self._path("result").exists():
                stopping.set()
            await asyncio.sleep(TICK_SECONDS)

    async def _follow(self, lock: Path, stopping: asyncio.Event) -> ToolOutput:
        last_tick, heard_at = None, time.monotonic()
        while (result := self.result()) is None:
            if stopping.is_set():
                self._path("stop").touch()
            if (tick := _last_tick(lock)) != last_tick:
                last_tick, heard_at = tick, time.monotonic()
            patience = PATIENCE_TO_STOP_SECONDS if stopping.is_set() else PATIENCE_SECONDS
            if tick is None or time.monotonic() - heard_at > patience:
                return await self.record(aborted(dispatched=True) if stopping.is_set() else outcome_unknown())
            await asyncio.sleep(TICK_SECONDS)
        return result

    def _path(self, kind: str) -> Path:
        return self._base.with_suffix(f".{kind}")


def _last_tick(lock: Path) -> int | None:
    """None once its holder is gone."""
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return lock.stat().st_mtime_ns
    except FileNotFoundError:
        pass
    return None
