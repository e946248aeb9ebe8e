"""The phases: what wakes an agent, what stops it, and which turn runs next."""

from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from pydantic import BaseModel, JsonValue
from temporalio import workflow

from ..core.errors import PerdureError
from ..core.events import Answer
from ..core.wire import Cancel
from . import hooks
from .inbox import Inbox
from .scope import Scope
from .tasks import Tasks

T = TypeVar("T")
Phase = Literal["idle", "maintenance", "running"]


class Progress(BaseModel):
    """What the log does not say about the turn at hand."""

    owed: bool = False
    """The model called tools, and is owed another step."""
    hit_output_cap: bool = False
    lost_folder: str | None = None
    """The working folder, once a call has found it gone."""
    executing: bool = False
    """The call that a run stopped in had been admitted."""
    grants: dict[str, JsonValue] = {}
    answers: dict[str, Answer] = {}
    """What people answered during this step, by question."""


class Driver:
    def __init__(
        self, listeners: hooks.Hooks, tasks: Tasks, inbox: Inbox, run_turn: Callable[[], Awaitable[bool]]
    ) -> None:
        self.phase: Phase = "idle"
        self.scope = Scope()
        """That of the turn or job at hand, or of the last one."""
        self.progress = Progress()
        self.created = False
        """Turns wait until `agent/created` has run."""
        self.disposed = False
        self._latch = False
        self._hooks, self._tasks, self._inbox = listeners, tasks, inbox
        self._run_turn = run_turn

    @property
    def winding_down(self) -> bool:
        return self.phase != "idle" and self.scope.cancelled

    def wake(self) -> None:
        if self.disposed:
            return
        if self.phase == "idle":
            self._start()
            self._hooks.emit(hooks.STATUS, "running")
        elif self.phase == "maintenance" or self.scope.cancelled:
            self._latch = True

    def take_over(self, progress: Progress) -> None:
        """Go on with the turn that the previous run was in. To listeners nothing has changed."""
        self.progress = progress
        self._start()

    def cancel(self, request: Cancel) -> None:
        if not request.keep_inbox:
            self._inbox.clear(request.cause, request.reason)
            self._latch = False
        if self.phase != "idle":
            self.scope.cancel(request)

    def dispose(self, *, keep_inbox: bool = False) -> None:
        self.disposed, self._latch = True, False
        self.cancel(Cancel(cause="disposed", keep_inbox=keep_inbox))

    async def run_maintenance(self, job: Callable[[Scope], Awaitable[T]]) -> T:
        if self.phase != "idle" or self.disposed:
            raise PerdureError("the agent is busy; try again when it is idle", code="BUSY")
        self.phase, self.scope = "maintenance", Scope()
        try:
            return await job(self.scope)
        finally:
            self._rest()

    async def when_idle(self) -> None:
        while self.phase != "idle":
            await workflow.wait_condition(lambda: self.phase == "idle")

    def _start(self) -> None:
        self.phase, self.scope = "running", Scope()
        self._tasks.start(self._drive(), essential=True)

    async def _drive(self) -> None:
        if not self.created:
            await workflow.wait_condition(lambda: self.created)
        while await self._run_turn() and self._inbox:
            self.scope, self.progress = Scope(), Progress()
        self.progress = Progress()
        self._rest()

    def _rest(self) -> None:
        was_running, latched = self.phase == "running", self._latch
        self.phase, self._latch = "idle", False
        if was_running:
            self._hooks.emit(hooks.STATUS, "idle")
        if latched and self._inbox:
            self.wake()
