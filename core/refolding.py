"""The state at a log head, for a replay whose recorded snapshot no longer fits the code.

A replay cannot add an activity to its history. It need not: the log up to a head never changes, so
folding it gives every replay the same state. The worker does that, and the workflow's thread waits.
"""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Any

from .fold import Snapshot
from .segments import Head

WAIT_SECONDS = 1
"""The SDK gives a workflow 2 s at a stretch."""
MAX_KEPT = 256

Refolder = Callable[[Head], Coroutine[Any, Any, Snapshot]]

_refolders: dict[str, tuple[Refolder, asyncio.AbstractEventLoop]] = {}
_begun: dict[Head, Future[Snapshot]] = {}
_lock = threading.Lock()


def offer(refolder: Refolder, task_queue: str) -> None:
    """Serve the workflows of a queue in this process, on the running event loop."""
    _refolders[task_queue] = refolder, asyncio.get_running_loop()


def refolded(head: Head, task_queue: str) -> Snapshot | None:
    """None where no worker runs. A long log fails this workflow task, and a later one finds it folded."""
    if task_queue not in _refolders:
        return None
    with _lock:
        if (folding := _begun.get(head)) is None:
            refolder, loop = _refolders[task_queue]
            folding = _begun[head] = asyncio.run_coroutine_threadsafe(refolder(head), loop)
            if len(_begun) > MAX_KEPT:
                del _begun[next(iter(_begun))]
    if not wait([folding], WAIT_SECONDS).done:
        raise RuntimeError("the session's state is being rebuilt from its log; the agent then goes on")
    with _lock, suppress(KeyError):
        del _begun[head]
    if error := folding.exception():
        raise RuntimeError("the session's state could not be rebuilt from its log") from error
    return folding.result()
