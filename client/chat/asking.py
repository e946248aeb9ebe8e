"""Putting questions in the chat, one at a time: the agent's, and the chat's own."""

import asyncio
from collections.abc import Callable
from functools import partial

from ...core import events as ev
from ...core.records import explain
from ...core.wire import Status
from ..agents import AgentClient
from .form import Form
from .screen import Screen
from .transcript import Transcript, failure
from .typed import Typed


class Asking:
    def __init__(
        self,
        client: AgentClient,
        status: Callable[[], Status],
        screen: Screen,
        typed: Typed,
        transcript: Transcript,
    ) -> None:
        self._client, self._status = client, status
        self._screen, self._typed, self._transcript = screen, typed, transcript
        self._choice: asyncio.Future[str | None] | None = None
        """Takes the answer, while the form is the chat's own and not the agent's."""
        self._answered: set[str] = set()
        self._put: str | None = None
        """The last question that was printed."""

    def see(self, event: ev.Event) -> None:
        if isinstance(event.body, ev.PersonAnswered):
            self._answered.discard(event.body.id)

    def back_out(self) -> bool:
        """Close the chat's own question. False if none is open."""
        if was_open := self._choice is not None:
            self._settle_choice(None)
        return was_open

    def put_next(self) -> None:
        waiting = [one for one in self._status().questions if one.id not in self._answered]
        if self._choice:
            return
        if not (self._typed.form and self._typed.form.question in waiting):
            self._typed.ask(Form(waiting[0]) if waiting else None)
        if self._typed.form and self._typed.form.question.id != self._put:
            self._screen.print(self._transcript.question(self._typed.form.question))
        self._put = self._typed.form.question.id if self._typed.form else None

    def answer(self, form: Form, reply: str) -> None:
        secret = form.wants_secret
        if (answer := form.take(reply)) is None:
            return
        if self._choice:
            self._settle_choice(answer.choice)
            return
        id, written = form.question.id, "\n".join(filter(None, [form.written, "" if secret else reply]))

        def ask_again(error: Exception) -> None:
            self._screen.print(failure(explain(error)))
            self._answered.discard(id)
            if self._choice or form.question not in self._status().questions:
                self._typed.give_back(written)
                return
            self._typed.ask(Form(form.question, form.replies))
            self._screen.give_back("" if secret else reply)
            self.put_next()

        self._answered.add(id)
        parts = {"choice": answer.choice, "text": answer.text, "values": answer.values}
        self._typed.outbox.send(
            partial(self._client.answer, self._status().id, id, **parts), written, ask_again
        )
        self.put_next()

    async def choose(self, question: ev.Question) -> str | None:
        self._choice = choice = asyncio.get_running_loop().create_future()
        self._typed.ask(Form(question))
        self._screen.print(self._transcript.question(question))
        return await choice

    def _settle_choice(self, choice: str | None) -> None:
        if self._choice:
            self._choice.set_result(choice)
        self._choice = None
        self._typed.ask(None)
        self.put_next()
