"""What an editor does to an open session: it prompts, cancels and sets the mode."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from acp import schema

from ...core import events as ev
from ...core.errors import PerdureError
from ...core.options import Options
from ...core.segments import Head
from ...core.wire import Status
from ..chat.commands import command_in
from ..cli.describe import describe_status
from ..content import new_id
from ..continuing import go_on
from ..display import describe_end
from ..follow import QUIET_SECONDS
from .controls import commands_for_mode, known_commands
from .feed import Feed
from .prompts import Part, Typed, has_embedded_text, without_secrets

STOP_SECONDS = 15
"""How long a cancel keeps the editor waiting for an agent that does not stop, as with no worker."""

Work = Callable[[], Awaitable[ev.EndReason | None]]
"""Waits for the end of what a prompt began. It gives the reason if that was a turn."""


class Session:
    def __init__(self, feed: Feed, folder: str) -> None:
        """`folder` is the editor's, which for a remote workspace is not the session's."""
        self.feed, self._id, self._folder = feed, feed.id, folder
        self._sending = asyncio.Lock()
        """Keeps messages and cancels in the order in which the editor sent them."""
        self._cancel = asyncio.Event()
        self._sent: set[str] = set()

    async def prompt(self, parts: Sequence[Part]) -> schema.StopReason:
        """It returns when the agent rests, or needs a reply that has to be typed."""
        feed, cancel = self.feed, self._cancel
        async with self._sending:
            await feed.catch_up()
            feed.asking.ask_again(feed.status.questions)
            work = await self._begin(Typed.of(await self._masked(parts)))
        reason = await self._unless_needed(work, cancel)
        async with self._sending:
            await feed.catch_up()
        return "cancelled" if cancel.is_set() or feed.asking.dismissed else _stop_reason(reason)

    async def cancel(self) -> None:
        """Messages from elsewhere stay queued. The editor's own would start the stopped work again."""
        feed = self.feed
        self._cancel.set()
        self._cancel = asyncio.Event()
        async with self._sending:
            await feed.client.cancel(self._id, keep_inbox=True)
            unread = self._sent & feed.typed
            with suppress(TimeoutError):
                unread &= {queued.id for queued in (await asyncio.wait_for(self._rest(), STOP_SECONDS)).inbox}
            for message in unread:
                await feed.client.remove(self._id, message)
                await feed.say("The agent had not read your message, and will not.")
            self._sent.clear()

    async def set_mode(self, mode: str) -> None:
        await self.feed.catch_up()
        for name, args in list(commands_for_mode(self.feed.status, mode)):
            if (done := await self._run(name, args)).kind == "error":
                raise PerdureError(done.text or f"/{name} failed")
        await self.feed.catch_up()

    async def _masked(self, parts: Sequence[Part]) -> Sequence[Part]:
        """Here and not in the worker, or the log and Temporal's history would have the secrets."""
        if not any(map(has_embedded_text, parts)):
            return parts
        [first], status = await self.feed.client.events(self._id, start=0, limit=1), self.feed.status
        options = first.body.options if isinstance(first.body, ev.SessionOpened) else Options()
        root = Path(status.cwd if status.cwd and not status.workspace else self._folder)
        return await asyncio.to_thread(without_secrets, parts, self._id, options, root)

    async def _begin(self, typed: Typed) -> Work:
        feed = self.feed
        if typed.text.startswith("/") and not feed.status.turn and feed.status.phase != "running":
            # A session that has just opened is still looking for the project's commands.
            await feed.client.wait(self._id)
            await feed.catch_up()
        command, known = command_in(typed.whole, feed.status), known_commands(feed.status)
        if command and (command[0] in known or not feed.asking.awaits_text):
            if (name := command[0]) not in known:
                advice = "".join(
                    f" Did you mean /{one}?" for one in difflib.get_close_matches(name, known, 1)
                )
                raise PerdureError(f"There is no /{name}.{advice} To send it as text, put a space first.")
            if typed.images:
                raise PerdureError("A command takes no images. Send them in a message.")
            return partial(self._command, name, command[1])
        if feed.asking.awaits_text:
            if typed.images or not typed.whole.strip():
                raise PerdureError("The agent waits for an answer, which can only be text.")
            feed.asking.reply(typed.whole)
            return self._ending
        message, before = typed.prompt(new_id("m-")), await feed.client.head(self._id)
        verb = feed.client.steer if feed.status.phase == "running" else feed.client.followup
        feed.typed.add(message.id)
        self._sent.add(await verb(self._id, message, images=typed.images))
        return partial(self._outcome, message.id, before)

    async def _unless_needed(self, work: Work, cancel: asyncio.Event) -> ev.EndReason | None:
        """The user cannot type while a prompt is open, so a question that has no dialog ends it."""
        asking = self.feed.asking
        asked = asking.awaits_text  # Then this is a command, typed in place of the answer.
        needed = self.feed.until(lambda: not asked and (asking.awaits_text or asking.dismissed))
        working = asyncio.ensure_future(work())
        needing, stopping = asyncio.create_task(needed), asyncio.create_task(cancel.wait())
        tasks: list[asyncio.Future[Any]] = [working, needing, stopping]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            return None if cancel.is_set() else (working if working.done() else needing).result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    async def _outcome(self, message: str, before: Head | None) -> ev.EndReason | None:
        await self.feed.client.outcome(self._id, message, after=before, attended=True)
        return await self._ending()

    async def _command(self, name: str, args: str) -> ev.EndReason | None:
        """One that starts a turn, as a skill does, lasts as long."""
        feed, before = self.feed, self.feed.status
        if name == "status":
            facts = describe_status(await feed.client.status(self._id), None)
            await feed.say(
                "\n".join(f"{label}: {text}" for label, text in facts if text and label != "Answer")
            )
            return None
        if name == "resend":
            await feed.client.resend(self._id)
        elif any(name == command.name for command in before.commands):
            await self._run(name, args)
        else:
            await go_on(feed.client, self._id)
        if before.phase == "running":
            return None
        after = await self._rest()
        return after.last_reason if after.turn > before.turn else None

    async def _run(self, name: str, args: str) -> ev.CommandDone:
        self.feed.typed.add(f"/{name} {args}".strip())
        return await self.feed.client.command(self._id, name, args)

    async def _ending(self) -> ev.EndReason | None:
        return (await self._rest()).last_reason

    async def _rest(self) -> Status:
        """Wait out the turns that follow at once, such as the rounds of a goal, but no background job."""
        feed = self.feed
        while (status := await feed.client.status(self._id)).phase in ("starting", "running"):
            seen = feed.status
            with suppress(TimeoutError):
                async with asyncio.timeout(QUIET_SECONDS):
                    await feed.until(
                        lambda seen=seen: feed.status is not seen and feed.status.phase != "running"
                    )
        return status


def _stop_reason(reason: ev.EndReason | None) -> schema.StopReason:
    """The protocol's `refusal` would tell the editor that the message is forgotten."""
    match reason:
        case ev.EndReason(code="BUDGET"):
            return "max_turn_requests"
        case ev.EndReason(kind="error"):
            raise PerdureError(describe_end(reason).removeprefix("error: "))
        case ev.EndReason(kind="max-tokens"):
            return "max_tokens"
        case ev.EndReason(kind="aborted" | "interrupted"):
            return "cancelled"
        case _:
            return "end_turn"
