"""One agent, as its plugins see it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Protocol, TypeVar

from temporalio import workflow

from ..core.activity_types import BIND_MODEL, CHOOSE_MODEL, Aside, ChooseModel
from ..core.composition import Entry
from ..core.errors import Failure
from ..core.events import Cause, Target
from ..core.fold import Fold
from ..core.messages import Message
from ..core.options import Adjustable, Options
from ..core.requests import Binding, CallConfig, Reply
from ..core.segments import Head
from ..core.side_requests import SideRequest
from ..core.wire import Cancel
from .activities import Activities
from .commands import Commands
from .continuation import Continuation
from .driver import Driver, Phase
from .hooks import Hooks
from .inbox import Inbox
from .log import Log
from .model import ask_model
from .prompt import PromptParts
from .questions import Questions
from .relocation import RELOCATE, Relocation
from .route import Route
from .scope import Scope
from .signals import Signals
from .tasks import Tasks
from .toolbox import Toolbox

T = TypeVar("T")


class Installed(Protocol):
    """What the loop needs of a `Plugin`."""

    entry: Entry

    def start(self) -> None: ...
    async def stop(self) -> None: ...
    def busy(self) -> bool: ...


class Agent:
    """One agent, as its plugins see it. The attributes that are described are public."""

    def __init__(
        self,
        fold: Fold,
        head: Head | None,
        activities: Activities,
        signals: Signals,
        run_turn: Callable[["Agent"], Awaitable[bool]],
        *,
        once: bool,
        first_turn: int,
    ) -> None:
        self.id = workflow.info().workflow_id
        """The session's id, which is also the workflow's."""
        self.state = fold.session
        """The log, folded. Change it only by emitting events."""
        self.once = once
        """The workflow returns as soon as its work is done."""
        self.first_turn = first_turn  # A `once` agent is not done before it has run this turn.
        self.activities = activities
        self.signals = signals
        self.hooks = Hooks()
        """Its listeners, to add one with `on` as it runs."""
        self.tasks = Tasks()
        self.log = Log(fold, head, self.hooks, activities)
        """`emit` adds an event, and `flush` waits until it is stored. `fit` moves a message's large
        content to blobs. `fold` has the state of the session and of every plugin."""
        self.inbox = Inbox(self.log, self.hooks)
        """The messages that wait for a step or a turn."""
        self.tools = Toolbox()
        """Its tools, to `add`, `remove` or hide some as it runs."""
        self.driver = Driver(self.hooks, self.tasks, self.inbox, lambda: run_turn(self))
        self.route = Route(self.state, self.hooks, activities, self.driver)
        self.prompt = PromptParts(self.state, self.route, self.tools)
        """Sections of the system prompt and facts of the runtime context."""
        self.questions = Questions(self.log, self.driver)
        """`ask` puts a question to a person, and waits for the answer."""
        self.commands = Commands(self.log, self.tasks)
        """Its slash commands, to `add` one as it runs."""
        self.relocation = Relocation(self.log, self.driver, activities)
        self.commands.add(RELOCATE, self.relocation.relocate)
        self.prompt.add_fact(self.relocation.news)
        self.continuation = Continuation(
            self.log, self.driver, self.tasks, signals, activities, once=once, first_turn=first_turn
        )
        self.plugins: dict[str, Installed] = {}
        """Its plugins, by entry id."""

    @property
    def phase(self) -> Phase:
        """`idle`, `running` or `maintenance`."""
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

    def plugin(self, kind: type[T]) -> T | None:
        """The session's plugin of this class, if it has one."""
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
        """Wait until no turn or maintenance job is running."""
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

    async def call_model(
        self, aside: Aside | None = None, *, summary: str | None = None, scope: Scope | None = None
    ) -> Reply:
        """One attempt at the request that the log describes. The caller logs the reply.

        With a `scope` of its own it outlives the turn, and raises `Cancelled` once that is cancelled.
        """
        reply = await ask_model(self.log, self.activities, scope or self.scope, aside=aside, summary=summary)
        if scope:
            scope.check()
        if reply.sends is not None:
            usage, failure = reply.usage, reply.failure
            self.log.emit(
                SideRequest(purpose=summary, aside=aside, sends=reply.sends, usage=usage, failure=failure)
            )
        return reply
