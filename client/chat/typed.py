"""The input: whether it is a message or an answer, what comes back into it, and what outlasts the chat."""

from contextlib import ExitStack

from prompt_toolkit.document import Document

from ...core import events as ev
from ...core.errors import PerdureError
from ...core.messages import Image
from ...core.records import explain
from ..content import new_id
from .draft import ChatDraft, Tried, Unsent, ids_in
from .form import Form
from .outbox import Outbox
from .painting import indented, plain
from .screen import Screen
from .transcript import failure, warning


class Typed:
    def __init__(self, screen: Screen, draft: ChatDraft, folder: str | None) -> None:
        """`folder` is given for a new session without a name."""
        self._screen, self._draft, self._folder = screen, draft, folder
        self.outbox = Outbox(self.keep)
        self.form: Form | None = None
        self.drafting = False
        """The input holds a message that was begun before the question came, and so is no answer to it."""
        self.images: tuple[Image, ...] = ()
        """They go with the next message."""
        self._tried: dict[str, Tried] = {}
        self._seq = 0
        self._warned = False

    @property
    def answering(self) -> bool:
        return self.form is not None and not self.drafting

    def ask(self, form: Form | None) -> None:
        """Put another question, or none. What was written for one that is left unanswered stays."""
        if (old := self.form) and not old.is_answered:
            if self.answering and old.wants_secret:
                self._screen.input.reset()
            self._screen.give_back(old.written)
        self.form, self.drafting = form, bool(self._screen.input.text)

    def give_back(self, text: str) -> None:
        """As a message, so that Enter does not make an answer of it."""
        self._screen.give_back(text)
        self.drafting |= bool(text)
        self._screen.redraw()

    def refuse(self, text: str, error: Exception) -> None:
        self._screen.print(failure(explain(error)))
        self.give_back(text)

    def id_for(self, text: str, prefix: str) -> str:
        """The id of an earlier try that may have arrived, or a new one. Call `accepted` when it has."""
        tried = next((one for one in self._returned() if one.text == text), None)
        tried = tried or Tried(id=new_id(prefix), text=text, since=self._seq)
        self._tried[tried.id] = tried
        return tried.id

    def accepted(self, id: str) -> None:
        self._tried.pop(id, None)

    def see(self, event: ev.Event) -> None:
        self._seq = event.seq
        if isinstance(event.body, ev.TurnStart):
            self._folder = None
        for id in ids_in(event):
            self._arrived(id)

    def keep(self) -> None:
        form, text = self.form, self._screen.text
        unsent = Unsent(
            text="" if form and self.answering and form.wants_secret else text,
            images=self.images,
            question=form.question.id if form else None,
            is_answer=self.answering,
            replies=form.storable if form else (),
            outgoing=self.outbox.texts,
            tried=tuple(self._tried.values()),
            folder=self._folder,
        )
        try:
            self._draft.save(unsent)
        except (PerdureError, OSError) as error:
            if not self._warned:
                self._screen.print(warning(f"What you type will not outlast this chat: {explain(error)}"))
            self._warned = True

    async def restore(self) -> bool:
        """Take over what an ended chat left. False if none left anything."""
        with ExitStack() as leaving:
            if (found := await self._draft.inherit(self._folder, leaving)) is None:
                return False
            (unsent, arrived), form = found, self.form
            same = form and form.question.id == unsent.question and not self._screen.text
            if form and same:
                self.form = Form(form.question, unsent.replies)
            parts = [*unsent.outgoing, *(() if same else unsent.replies), unsent.text]
            self.give_back("\n".join(filter(None, parts)))
            if same and unsent.is_answer and not unsent.outgoing:
                self.drafting = False
            self.images += unsent.images
            self._tried |= {one.id: one for one in unsent.tried}
            for id in arrived:
                self._arrived(id)
            self.keep()
        if more := self._draft.waiting:
            self._screen.print(indented(plain(f"Other chats left {more} more. /draft brings one.", "dim")))
        return True

    def _returned(self) -> list[Tried]:
        return [one for one in self._tried.values() if one.text not in self.outbox.texts]

    def _arrived(self, id: str) -> None:
        """One that came back into the input, and did arrive, leaves it again."""
        returned = next((one for one in self._returned() if one.id == id), None)
        self.accepted(id)
        lines = f"\n{self._screen.text}\n"
        if returned and (whole := f"\n{returned.text}\n") in lines:
            self._screen.input.document = Document(lines.replace(whole, "\n", 1)[1:-1])
