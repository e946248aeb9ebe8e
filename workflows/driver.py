"""The phases: what wakes an agent, what stops it, and which turn runs next."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Literal, TypeVar

from temporalio import workflow

from ..core.errors import PerdureError
from ..core.wire import Cancel
from . import hooks
from .continuation import Progress
from .scope import Scope
from .turn import run_turn

if TYPE_CHECKING:
    from .agent import Agent

T = TypeVar("T")
Phase = Literal["idle", "maintenance", "running"]


class Driver:
    def __init__(self, agent: "Agent") -> None:
        self.phase: Phase = "idle"
        self.scope = Scope()
        """That of the turn or job at hand, or of the last one."""
        self.progress = Progress()
        self.created = False
        """Turns wait until `agent/created` has run."""
        self.disposed = False
        self._latch = False
        self._agent = agent

    @property
    def winding_down(self) -> bool:
        return self.phase != "idle" and self.scope.cancelled

    def wake(self) -> None:
        if self.disposed:
            return
        if self.phase == "idle":
            self._start()
            self._agent.hooks.emit(hooks.STATUS, "running")
        elif self.phase == "maintenance" or self.scope.cancelled:
            self._latch = True

    def take_over(self, progress: Progress) -> None:
        """Go on with the turn that the previous run was in. To listeners nothing has changed."""
        self.progress = progress
        self._start()

    def cancel(self, request: Cancel) -> None:
        if not request.keep_inbox:
            self._agent.inbox.clear(request.cause, request.reason)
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
        self._agent.tasks.start(self._drive(), essential=True)

    async def _drive(self) -> None:
        if not self.created:
            await workflow.wait_condition(lambda: self.created)
        while await run_turn(self._agent) and self._agent.inbox:
            self.scope, self.progress = Scope(), Progress()
        self.progress = Progress()
        self._rest()

    def _rest(self) -> None:
        was_running, latched = self.phase == "running", self._latch
        self.phase, self._latch = "idle", False
        if was_running:
            self._agent.hooks.emit(hooks.STATUS, "idle")
        if latched and self._agent.inbox:
            self.wake()
