"""Cancellation. It is cooperative: work is told to stop, and is then awaited."""

from collections.abc import Callable, Generator
from contextlib import contextmanager, suppress

from temporalio import workflow

from ..core.wire import Cancel


class Cancelled(Exception):
    """Raised at the next safe point after a cancel."""


class Scope:
    """The cancel scope of a turn, a tool call or a maintenance job."""

    def __init__(self) -> None:
        self.request: Cancel | None = None
        """The first cancel that the scope was given."""
        self._listeners: list[Callable[[], object]] = []

    @property
    def cancelled(self) -> bool:
        return self.request is not None

    def cancel(self, request: Cancel | None = None) -> None:
        if self.request is None:
            self.request = request or Cancel()
            for listener in list(self._listeners):
                listener()

    def check(self) -> None:
        if self.cancelled:
            raise Cancelled("cancelled")

    @contextmanager
    def on_cancel(self, listener: Callable[[], object]) -> Generator[None]:
        if self.cancelled:
            listener()
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def wait(self, condition: Callable[[], object]) -> None:
        """Wait for a condition. Raises `Cancelled` if the scope is cancelled first."""
        if not (condition() or self.cancelled):
            await workflow.wait_condition(lambda: bool(condition()) or self.cancelled)
        self.check()

    async def sleep(self, seconds: float, *, summary: str | None = None) -> None:
        """Sleep on a durable timer. Raises `Cancelled` if the scope is cancelled first."""
        if seconds > 0 and not self.cancelled:
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self.cancelled, timeout=seconds, timeout_summary=summary
                )
        self.check()
