"""An agent's question, answered line by line at the input."""

import re
from collections.abc import Iterator, Sequence

from pydantic import JsonValue
from rich.console import RenderableType
from rich.text import Text

from ...core.errors import PerdureError
from ...core.events import Answer, Question
from ..cli.questions import match_choice
from ..forms import fields_of
from .painting import indented, marked, plain

_KEYS = {
    "once": ("y", "Allow it once"),
    "session": ("s", "Allow it for the rest of the session"),
    "project": ("p", "Always allow it in this project"),
    "approve": ("y", "Approve"),
    "reject": ("n", "Reject"),
}
_ASKS_FOR_SECRET = re.compile(
    r"pass(word|phrase|code)|(secret|token)\b|credential|\b(api|access|private|ssh).?key|_key\b",
    re.IGNORECASE,
)


class Form:
    def __init__(self, question: Question, replies: Sequence[str] = ()) -> None:
        """`replies` answer its first parts."""
        self.question = question
        self._fields = list(fields_of(question))
        self._values: dict[str, JsonValue] = {}
        self.replies: list[str] = []
        self.storable: tuple[str, ...] = ()
        """The replies up to the first that may be a password or a key."""
        self.is_answered = False
        for reply in replies:
            self.take(reply)

    @property
    def wants_secret(self) -> bool:
        if self._fields:
            return bool(_ASKS_FOR_SECRET.search(f"{self._fields[0].header or ''} {self._fields[0].question}"))
        return not self.question.choices and bool(_ASKS_FOR_SECRET.search(self.question.title))

    @property
    def written(self) -> str:
        """The person's own words so far. An option's number means nothing without the question."""
        return "\n".join(reply for reply in self.storable if not re.fullmatch(r"[\d, ]+", reply))

    def take(self, reply: str) -> Answer | None:
        """None while more parts are to be answered. Raises if the reply fits no choice."""
        if self._fields[1:]:
            if len(self.storable) == len(self.replies) and not self.wants_secret:
                self.storable += (reply,)
            self.replies.append(reply)
            field = self._fields.pop(0)
            self._values[field.id] = field.read(reply)
            return None
        if self._fields:
            answer = Answer(values=self._values | {self._fields[0].id: self._fields[0].read(reply)})
        else:
            answer = self._choose(reply.strip()) if self.question.choices else Answer(text=reply.strip())
        self.is_answered = True
        return answer

    @property
    def hint(self) -> str:
        if self._fields and self._fields[0].options:
            several = self._fields[0].multi_select
            return f"{'Numbers with commas between' if several else 'A number'}, or your own answer"
        if self._fields or not self.question.choices:
            return "Your answer"
        if self.question.kind == "plan":
            return "y, n, or what should change"
        keys = ", ".join(key for key, _ in self._choices())
        return f"{keys}, or n and a reason" if "reject" in self.question.choices else keys

    def parts(self) -> Iterator[RenderableType]:
        options = self._choices()
        if self._fields:
            field = self._fields[0]
            if field.question != self.question.title:
                yield marked(f"{len(self._values) + 1}.", "magenta", plain(field.question, "magenta"))
            options = [
                (str(number), ": ".join(filter(None, [option.label, option.description])))
                for number, option in enumerate(field.options or (), 1)
            ]
        for key, label in options:
            yield indented(Text.assemble(plain(key, "bold magenta"), "  ", plain(label)))

    def _choices(self) -> list[tuple[str, str]]:
        known = _KEYS if self.question.kind in ("approval", "plan") else {}
        return [
            known.get(one, (str(number), one)) for number, one in enumerate(self.question.choices or (), 1)
        ]

    def _choose(self, reply: str) -> Answer:
        """Only a refusal may come with words, so that "yes, but" approves nothing."""
        choices = self.question.choices or ()
        by_key = {key: choice for (key, _), choice in zip(self._choices(), choices, strict=True)}
        if choice := by_key.get(reply.casefold()) or match_choice(reply, choices):
            return Answer(choice=choice)
        first, _, reason = reply.partition(" ")
        if "reject" in choices and first.casefold().rstrip(",.:") in ("n", "no", "reject"):
            return Answer(choice="reject", text=reply if first.casefold() == "no" else reason.strip() or None)
        if self.question.kind == "plan":
            return Answer(choice="reject", text=reply)
        raise PerdureError(f"Answer with {self.hint}.")
