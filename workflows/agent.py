"""One agent, as its plugins see it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from temporalio import workflow

from ..core.activity_types import BIND_MODEL, CALL_MODEL, CHOOSE_MODEL, Aside, CallModel, ChooseModel
from ..core.errors import Failure
from ..core.events import Cause, Target
from ..core.fold import Fold
from ..core.messages import Message
from ..core.options import Adjustable, Options
from ..core.requests import Binding, CallConfig, Reply
from ..core.segments import Head
from ..core.wire import Cancel
from .activities import Activities, ActivityFailed
from .commands import Commands
from .continuation import Continuation
from .driver import Driver, Phase
from .hooks import Hooks
from .inbox import Inbox
from .log import Log, new_id
from .prompt import PromptParts
from .questions import People
from .relocation import Relocation
from .route import Route
from .scope import Scope
from .signals import Signals
from .tasks import Tasks
from .toolbox import Toolbox

if TYPE_CHECKING:
    from .plugin import Plugin

T = TypeVar("T")
P = TypeVar("P", bound="Plugin")


class Agent:
    def __init__(
        self,
        fold: Fold,
        head: Head | None,
        activities: Activities,
        signals: Signals,
        *,
        once: bool,
        first_turn: int,
    ) -> None:
        self.id = workflow.info().workflow_id
        self.state = fold.session
        """The log, folded. Change it only by emitting events."""
        self.once = once
        self.first_turn = first_turn
        """A `once` agent is not done before it has run this turn."""
        self.activities = activities
        self.signals = signals
        self.hooks = Hooks()
        self.tasks = Tasks()
        self.log = Log(fold, head, self.hooks, activities)
        self.inbox = Inbox(self.log, self.hooks)
        self.tools = Toolbox()
        self.prompt = PromptParts(self)
        self.route = Route(self)
        self.people = People(self)
        self.commands = Commands(self)
        self.relocation = Relocation(self)
        self.driver = Driver(self)
        self.continuation = Continuation(self)
        self.plugins: dict[str, Plugin] = {}

    @property
    def phase(self) -> Phase:
        return self.driver.phase

    @property
    def scope(self) -> Scope:
        """The cancel scope of the turn or maintenance job at hand."""
        return self.driver.scope

    @property
    def closing(self) -> bool:
        """The session is being closed, and runs no more turns."""
        return self.driver.disposed

    @property
    def winding_down(self) -> bool:
        """The turn or job at hand was cancelled, and has yet to end."""
        return self.driver.winding_down

    @property
    def held_back(self) -> bool:
        """The run is due to continue as new, and waits for a task that holds it."""
        return self.log.crowded and self.tasks.holds > 0

    def plugin(self, kind: type[P]) -> P | None:
        return next((plugin for plugin in self.plugins.values() if isinstance(plugin, kind)), None)

    def send(self, message: Message, target: Target, *, wakeup: bool) -> Message:
        """Queue a message, and return it with its id. A cancelled turn takes no more steering."""
        message = self.inbox.insert(message, "next-turn" if wakeup and self.driver.winding_down else target)
        if wakeup:
            self.driver.wake()
        return message

    def followup(self, message: Message) -> Message:
        """Queue a message for a turn of its own."""
        return self.send(message, "next-turn", wakeup=True)

    def steer(self, message: Message) -> Message:
        """Queue a message for the next step, and start a turn if none is running."""
        return self.send(message, "next-step", wakeup=True)

    def inject(self, message: Message) -> Message:
        """Queue a message for the next step, whenever that is."""
        return self.send(message, "next-step", wakeup=False)

    def wake(self) -> None:
        """Start a turn for what is queued, unless one is running."""
        self.driver.wake()

    def cancel(
        self,
        cause: Cause = "hook",
        *,
        reason: str | None = None,
        code: str | None = None,
        keep_inbox: bool = False,
    ) -> None:
        """Stop the turn at hand, and drop what is queued unless `keep_inbox` is set."""
        self.driver.cancel(Cancel(cause=cause, reason=reason, code=code, keep_inbox=keep_inbox))

    async def when_idle(self) -> None:
        await self.driver.when_idle()

    async def run_maintenance(self, job: Callable[[Scope], Awaitable[T]]) -> T:
        """Run a job outside any turn, from a command or a held task. Fails unless the agent is idle."""
        return await self.driver.run_maintenance(job)

    def spawn(self, work: Coroutine[Any, Any, object], *, hold: bool = False) -> asyncio.Task[None]:
        """Start a background task. Its exceptions are only logged.

        It ends with the run, so `Plugin.start` should start it again from folded state. With
        `hold`, the run instead waits for it before it continues as new or ends: keep those short.
        """
        return self.tasks.start(work, hold=hold)

    async def model_config(self) -> CallConfig:
        """The model and its settings for the next request, before any `REQUEST` listener."""
        return await self.route.proposal()

    async def bind_model(self) -> Binding:
        """The same after the listeners, with the model's window and price. Raises `ModelError`."""
        return await self.route.bind()

    async def check_model(self, options: Options) -> Failure | None:
        """Why the worker could not reach the model that these options name, if it could not."""
        request = ChooseModel(options=Adjustable(model=options.model, base_url=options.base_url))
        chosen = await self.activities.run_brief(CHOOSE_MODEL, request)
        bound = chosen.config and await self.activities.run_brief(BIND_MODEL, chosen.config)
        return (bound or chosen).failure

    async def call_model(self, aside: Aside | None = None, *, summary: str | None = None) -> Reply:
        """One attempt at the request that the log describes. The caller logs the reply."""
        request = CallModel(head=await self.log.flush(self.scope), aside=aside)
        try:
            return await self.activities.run(CALL_MODEL, request, scope=self.scope, summary=summary)
        except ActivityFailed as error:
            nothing = Message(id=new_id(), role="assistant", content=())
            if self.scope.cancelled:
                return Reply(message=nothing, finish="aborted")
            return Reply(
                message=nothing, finish="error", failure=Failure(message=str(error), code=error.code)
            )
