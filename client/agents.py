"""`AgentClient`: starting agents, talking to them, and managing their sessions."""

import asyncio
import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Self

from pydantic import JsonValue
from temporalio.client import Client

from ..core import events as ev
from ..core import wire
from ..core.activity_types import pack
from ..core.errors import PerdureError, SetupError, UnknownSession
from ..core.options import Adjustable, Options
from ..core.segments import Head
from ..core.wire import AgentInput, Prompt
from ..store import open_store
from ..store.base import Rewind, Store
from . import content, discards, drafts, starting
from .attempts import Comparer
from .connection import Connection, connect
from .content import ImageSource
from .errors import NotAnswered, unknown_session
from .exchange import Exchange, Outcome
from .follow import CaughtUp, Follower, Update
from .forks import WorktreeMerger, cut_at
from .rewinding import Rewinder
from .runs import Run, Runs
from .terminals import Attacher

CLOSE_SECONDS = 10
"""How long deleting a session waits for its commands to stop, before it terminates the run."""
_REPEAT_EVENTS = 1000
"""How far back the result of a command that is sent again is looked for."""
_UNATTENDED = "A program runs this turn, and nobody is there to ask."


class AgentClient(Rewinder, WorktreeMerger, Comparer, Attacher):
    """Agents on one Temporal namespace, and their logs in one store.

        async with await AgentClient.connect() as agents:
            id = await agents.start(options=Options(cwd="~/project"))
            print((await agents.ask(id, "Fix the failing test.")).answer)

    Every verb resumes a session that was closed, terminated or has expired, and raises
    `UnknownSession` for an id that never was one. A verb returns once Temporal has accepted it.
    """

    def __init__(self, client: Client | Connection, store: Store, *, task_queue: str | None = None) -> None:
        """Use your own Temporal client, and the store that its workers write to. Both stay yours."""
        self.connection = None if isinstance(client, Client) else client
        self.temporal = client if isinstance(client, Client) else client.client
        self.task_queue = task_queue or (self.connection.task_queue if self.connection else wire.TASK_QUEUE)
        self._owns_store = False
        super().__init__(Runs(self.temporal, self.connection.revive if self.connection else None), store)

    @classmethod
    async def connect(cls) -> Self:
        """Reach the configured Temporal server, or else the local stack, which is started if need be."""
        client = cls(await connect(), await open_store())
        client._owns_store = True
        return client

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Close the store that `connect` opened. No agent is stopped."""
        if self._owns_store:
            await self.store.close()

    def ui_url(self, id: str) -> str | None:
        """The session's page in the Temporal UI, if its address is known."""
        return self.connection.ui_url(id) if self.connection else None

    async def start(
        self,
        prompt: str | Prompt | None = None,
        *,
        id: str | None = None,
        options: Options | None = None,
        once: bool = False,
    ) -> str:
        """Start a session and return its id. With `once` its run ends when the work is done.

        If the id exists, that session takes the adjustable options, and the prompt as a followup.
        """
        id, options = starting.session_id(id), options or Options()
        message = None if prompt is None else await self.compose(prompt)
        run, stored = await self._runs.latest(id), await self.store.session(id)
        if stored:
            starting.check_unchanged(options, stored.status)
        elif not (run and run.open):
            fresh = self._placed(options)
            input = AgentInput(**dict(fresh), prompt=message, once=once)
            summary = message.to_message().text if message else fresh.cwd
            if await self._runs.start(id, input, self.task_queue, summary or "", None):
                return id
        changes = starting.changes_of(options)
        if changes.model_fields_set or message is None:
            await self._deliver(id, "configure", pack(changes), once=once)
        if message:
            await self._deliver(id, "followup", pack(message), once=once)
        return id

    async def compose(self, message: str | Prompt, *, images: Sequence[ImageSource] = ()) -> Prompt:
        """Give a message an id, and put its images and large text in the store. The verbs call this."""
        return await content.compose(self.store, message, images)

    async def followup(self, id: str, message: str | Prompt, *, images: Sequence[ImageSource] = ()) -> str:
        """Queue a message for a turn of its own, and return the message's id."""
        return await self._say(id, "followup", message, images)

    async def steer(self, id: str, message: str | Prompt, *, images: Sequence[ImageSource] = ()) -> str:
        """Add a message to the next step, starting a turn if there is none."""
        return await self._say(id, "steer", message, images)

    async def inject(self, id: str, message: str | Prompt, *, images: Sequence[ImageSource] = ()) -> str:
        """Add a message to the next step, without waking the agent."""
        return await self._say(id, "inject", message, images)

    async def send(
        self, id: str, message: str | Prompt, *, target: ev.Target = "next-turn", wakeup: bool = True
    ) -> str:
        prompt = await self.compose(message)
        await self._deliver(id, "send", pack(wire.Send(message=prompt, target=target, wakeup=wakeup)))
        return prompt.id

    async def ask(
        self,
        id: str,
        message: str | Prompt,
        *,
        images: Sequence[ImageSource] = (),
        until_idle: bool = False,
        on_update: Callable[[Update], None] | None = None,
        attended: bool = False,
    ) -> Outcome:
        """Send a followup and wait for its `outcome`. Cancelling the wait leaves the agent working."""
        before = await self.head(id)
        message_id = await self.followup(id, message, images=images)
        return await self.outcome(
            id, message_id, after=before, until_idle=until_idle, on_update=on_update, attended=attended
        )

    async def outcome(
        self,
        id: str,
        message_id: str,
        *,
        after: Head | None = None,
        until_idle: bool = False,
        on_update: Callable[[Update], None] | None = None,
        attended: bool = False,
    ) -> Outcome:
        """Follow the log, from a head before a message was sent, to the end of the turn that claims it.

        With `until_idle`, go on through the turns that it causes, such as the rounds of a goal.
        Unless `attended`, reject a host that a command reaches for, and a sleep until a quota resets.
        A failed turn is an outcome too. Raises `NotAnswered` if no turn claims the message and ends.
        """
        exchange, origin = Exchange(id, message_id, until_idle), after.seq + 1 if after else 0
        follower = Follower(self._runs, self.store, id, after or 0, until_idle=True)
        async with aclosing(follower.updates()) as updates:
            async for update in updates:
                if isinstance(update, ev.Event):
                    exchange.apply(update)
                elif isinstance(update, Rewind):
                    exchange, origin = Exchange(id, message_id, until_idle), min(origin, update.seq)
                    async for event in self.read(id, start=origin, limit=update.seq - origin):
                        exchange.apply(event)
                elif isinstance(update, CaughtUp):
                    exchange.check()
                    while exchange.offers and not attended:
                        await self.answer(id, exchange.offers.pop(), choice="reject", text=_UNATTENDED)
                if on_update:
                    on_update(update)
                if exchange.over:
                    break
        if exchange.end is None or (exchange.in_later_turn and not exchange.over):
            raise exchange.unanswered(follower.final or await self.status(id))
        answer = (await self.in_full(exchange.reply)).text if exchange.reply else ""
        return Outcome(
            answer=answer, reason=exchange.end.reason, usage=exchange.usage, turn=exchange.end.turn
        )

    async def cancel(self, id: str, *, keep_inbox: bool = False, reason: str | None = None) -> None:
        """Stop the turn and its commands, and discard the unread messages unless `keep_inbox`."""
        await self._deliver(id, "cancel", pack(wire.Cancel(keep_inbox=keep_inbox, reason=reason)))

    async def resend(self, id: str, *, at: int | None = None) -> list[str]:
        """Queue a person's discarded messages again, as followups, and return their new ids.

        `at` is the seq of an `agent/inbox/discarded` event. By default it is the latest with such messages.
        """
        if (head := await self.head(id)) is None:
            raise unknown_session(id)
        return [await self.followup(id, prompt) for prompt in await discards.find(self.store, head, at)]

    async def relocate(self, id: str, folder: str | os.PathLike[str]) -> str:
        """Point the session at its working folder's new place, and return that as the worker sees it."""
        stored = await self.store.session(id)
        place = Options(cwd=os.fspath(folder), workspace=stored.status.workspace if stored else None)
        place = starting.from_here(place) if self.connection else place
        done = await self.command(id, "relocate", place.cwd or "")
        if done.kind == "error":
            raise SetupError(done.text or "the session could not be moved")
        return (await self.status(id)).cwd or ""

    async def replace(
        self,
        id: str,
        message_id: str,
        message: str | Prompt | None = None,
        *,
        target: ev.Target | None = None,
    ) -> None:
        """Edit a queued message, or move it: the target `next-step` makes a followup a steer."""
        message = Prompt(text=message) if isinstance(message, str) else message
        prompt = None if message is None else await self.compose(message.replace(id=message_id))
        await self._deliver(
            id, "replace", pack(wire.ReplaceQueued(id=message_id, message=prompt, target=target))
        )

    async def remove(self, id: str, message_id: str) -> None:
        """Drop a message that is still queued."""
        await self._deliver(id, "remove", pack(wire.RemoveQueued(id=message_id)))

    async def answer(
        self,
        id: str,
        question_id: str,
        *,
        choice: str | None = None,
        text: str | None = None,
        values: Mapping[str, JsonValue] | None = None,
    ) -> None:
        """Answer one of `Status.questions`. A second answer to the same question changes nothing."""
        answer = ev.Answer(id=question_id, choice=choice, text=text, values=dict(values) if values else None)
        await self._deliver(id, "answer", pack(answer))

    async def configure(self, id: str, changes: Adjustable) -> None:
        """Change the options that `changes` was given. One given as None returns to its default."""
        given = changes.model_dump(mode="json", exclude_unset=True, include=set(Adjustable.model_fields))
        await self._deliver(id, "configure", given)

    async def command(
        self, id: str, name: str, args: str = "", *, command_id: str | None = None
    ) -> ev.CommandDone:
        """Run a slash command, such as `compact`, and wait for its result. A `command_id` runs only once."""
        command = wire.Command(id=command_id or content.new_id("c-"), name=name, args=args)
        before = await self.head(id)
        if command_id and before:
            async for event in self.read(id, start=max(0, before.seq - _REPEAT_EVENTS)):
                if isinstance(event.body, ev.CommandDone) and event.body.command_id == command_id:
                    return event.body
        await self._deliver(id, "command", pack(command))
        async with aclosing(self.follow(id, start=before or 0, until_idle=True)) as updates:
            async for update in updates:
                match update.body if isinstance(update, ev.Event) else None:
                    case ev.CommandDone(command_id=command.id) as done:
                        return done
                    case ev.SignalRejected(message_id=command.id, reason=reason):
                        raise NotAnswered(reason, code="REJECTED")
        raise NotAnswered(f"the run of {id} ended before the command did", code="RUN_ENDED")

    async def close(self, id: str) -> None:
        """Stop the agent, discard its unread messages and end its run. The log stays."""
        run = await self._runs.latest(id)
        stored = None if run and run.open else await self.store.session(id)
        if stored is None or stored.status.phase != "closed":
            await self._deliver(id, "close")

    async def fork(
        self, id: str, *, at: int | None = None, new_id: str | None = None, worktree: bool = False
    ) -> str:
        """Start a session that shares the events up to the seq `at`, by default all, and return its id.

        It leaves out a turn in which nothing was said by then. Without `worktree` it shares the folder.
        """
        new_id, stored = starting.session_id(new_id), await self.store.session(id)
        if stored is None:
            raise unknown_session(id)
        if at is not None and not 0 <= at <= stored.head.seq:
            raise SetupError(f"the events of {id} run from 0 to {stored.head.seq}, so there is no {at}")
        run = await self._runs.latest(id)
        at = await cut_at(self.store, stored.head, stored.head.seq if at is None else at)
        fork = wire.Fork(session=id, at=at, head=stored.head)
        # At the cut, the session may have been in its own parent's folder, or in one that has since moved.
        input = AgentInput(fork=fork, cwd=stored.status.cwd, worktree=worktree or None)
        task_queue, summary = run.task_queue if run else self.task_queue, f"Fork: {stored.status.title or id}"
        if await self.head(new_id) or not await self._runs.start(new_id, input, task_queue, summary, None):
            raise SetupError(f"the session {new_id!r} exists already")
        await self.wait_until_open(new_id)
        return new_id

    async def recover(self, id: str) -> list[str]:
        """Replace the session's run with a new one that goes on from the log, and wait until it is open.

        A turn in progress ends `interrupted`. Signals that the old run had accepted are kept.
        Plugins that are no longer installed are left out, and the returned notices name them.
        """
        if (run := await self._runs.latest(id)) and run.open:
            await self._runs.terminate(id, "replaced by `perdure recover`")
        before = await self.head(id)
        await self._resume(id, await self._runs.latest(id), None, recover=True)
        await self.wait_until_open(id)
        bodies = [event.body async for event in self.read(id, start=before.seq + 1 if before else 0)]
        return [body.text for body in bodies if isinstance(body, ev.Notice) and body.source == ev.RESUME]

    async def delete(self, id: str, *, subagents: bool = False) -> None:
        """Stop the agent and delete its session, with its `subagents` if asked. Forks keep what they need."""
        run = await self._runs.latest(id)
        if run is None and await self.head(id) is None:
            raise unknown_session(id)
        if run and run.open:
            await self._runs.signal(id, "close")
            with contextlib.suppress(TimeoutError, PerdureError):
                await asyncio.wait_for(self.wait(id), CLOSE_SECONDS)
        # Once it can start no more of them, and while it is still there to find them by.
        for child in reversed(await self.subagents(id) if subagents else ()):
            with contextlib.suppress(UnknownSession):
                await self.delete(child.header.id)
        if run := await self._runs.latest(id):
            await self._runs.bury(run)
        await self.store.remove(id)
        drafts.forget(id)

    def _placed(self, options: Options) -> Options:
        """With a Temporal client of the caller's own, paths are left for the worker to read."""
        if self.connection is None:
            return options
        return starting.on_this_machine(options) if self.connection.local else starting.from_here(options)

    async def _say(self, id: str, verb: str, message: str | Prompt, images: Sequence[ImageSource]) -> str:
        prompt = await self.compose(message, images=images)
        await self._deliver(id, verb, pack(prompt))
        return prompt.id

    async def _deliver(self, id: str, signal: str, *args: Any, once: bool = False) -> None:
        run = await self._runs.latest(id)
        if run and run.open:
            if await self._runs.signal(id, signal, *args):
                return
            run = await self._runs.latest(id)
        await self._resume(id, run, signal, *args, once=once)

    async def _resume(
        self,
        id: str,
        run: Run | None,
        signal: str | None,
        *args: Any,
        once: bool = False,
        recover: bool = False,
    ) -> None:
        if stored := await self.store.session(id):
            input, summary = AgentInput(once=once, recover=recover or None), stored.status.title
        elif run and run.cut_off:
            # The run ended before it had logged anything, so only its input says what the session is.
            # The new run finds its prompt in its history.
            input, summary = (await self._runs.input_of(run)).replace(prompt=None), ""
        else:
            raise (await self._runs.failure(run) if run else None) or unknown_session(id)
        input = input.replace(previous_run=run.id if run else None)
        await self._runs.start(id, input, run.task_queue if run else self.task_queue, summary, signal, *args)
