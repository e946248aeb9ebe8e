"""A pool of connections, each with a thread of its own, so that the event loop never waits on one."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar

from ..core.errors import StoreUnavailable
from .database import T


class _Closable(Protocol):
    def close(self) -> None: ...


C = TypeVar("C", bound=_Closable)


class Pool(Generic[C]):
    """Threads start, and connections open, when they are first needed."""

    def __init__(self, size: int, connect: Callable[[], C]) -> None:
        self._connect = connect
        self._threads = ThreadPoolExecutor(size, "store")
        self._connections: dict[threading.Thread, C] = {}

    async def run(self, task: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self.submit(task))

    def submit(self, task: Callable[[], T]) -> Future[T]:
        try:
            return self._threads.submit(task)
        except RuntimeError:
            raise StoreUnavailable("the store is closed") from None

    def connection(self) -> C:
        """The calling thread's own."""
        thread = threading.current_thread()
        if thread not in self._connections:
            self._connections[thread] = self._connect()
        return self._connections[thread]

    def discard_connection(self) -> None:
        self._connections.pop(threading.current_thread()).close()

    def close(self) -> None:
        """Blocks until the tasks already given are done."""
        self._threads.shutdown()
        while self._connections:
            self._connections.popitem()[1].close()
