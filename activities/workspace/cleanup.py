"""Removing what sessions no longer need from the workspace's host."""

import asyncio
import shutil
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from ...core import paths
from ...core.logs import warn
from ...store.base import Store
from .folders import SessionFolder, remove_folder
from .processes import SupervisedProcess

KEEP_SECONDS = 7 * 86400
CLEANUP_SECONDS = 6 * 3600


async def discard_all(home: Path) -> None:
    """For a home that is about to be deleted: also remove what its sessions keep outside it."""
    folders = SessionFolder.all(home)
    await asyncio.gather(*map(_discard, folders))
    for folder in folders:
        with suppress(OSError):  # Another home's sessions are in it too.
            folder.scratch.parent.rmdir()


async def sweep(store: Store, *, older_than: float = KEEP_SECONDS) -> None:
    """Delete old ledger entries, output and spill files, and all that a removed session left.

    A session that the store never had is left alone: it may be opening, or belong to another store.
    """
    for folder in await asyncio.to_thread(SessionFolder.all, paths.home()):
        # Another worker on this host may be sweeping too.
        with suppress(FileNotFoundError):
            if stored := await store.session(folder.session):
                await asyncio.to_thread(_trim, folder, older_than, busy=stored.status.busy)
            elif await store.was_removed(folder.session):
                await _discard(folder)


@asynccontextmanager
async def cleaning_up(store: Store) -> AsyncGenerator[None]:
    """While the block runs, regularly delete what no session needs any more."""

    async def clean_up() -> None:
        await asyncio.sleep(60)
        while True:
            try:
                await store.collect_garbage()
                await sweep(store)
            except Exception:
                warn("cleaning up failed", exc_info=True)
            await asyncio.sleep(CLEANUP_SECONDS)

    task = asyncio.create_task(clean_up())
    try:
        yield
    finally:
        task.cancel()


async def _discard(folder: SessionFolder) -> None:
    processes = map(SupervisedProcess, folder.processes.glob("*"))
    await asyncio.gather(*(process.stop() for process in processes if process.alive))
    for path in (folder.scratch, folder.path):
        await asyncio.to_thread(remove_folder, path)


def _trim(folder: SessionFolder, older_than: float, *, busy: bool) -> None:
    records = [*folder.ledger.glob("*"), *folder.processes.glob("*"), *folder.scratch.glob("spill/*")]
    changed = {path: path.lstat().st_mtime for path in records}
    # A busy session may have been parked in mid-call for weeks, so its clock stopped at its last record.
    now = max(changed.values(), default=0) if busy else time.time()
    for path in (path for path in records if changed[path] < now - older_than):
        if path.parent != folder.processes:
            path.unlink()
        elif not SupervisedProcess(path).alive:
            shutil.rmtree(path)
