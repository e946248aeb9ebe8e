"""The fields of a question, and an answer in words."""

from pydantic import JsonValue, ValidationError

from ..core.events import Answer, Question
from ..core.records import Record

_CHOSEN = {
    "once": "Allowed once",
    "session": "Allowed for this session",
    "project": "Always allowed in this project",
    "approve": "Approved",
    "reject": "Rejected",
}


class Choice(Record):
    label: str
    description: str | None = None


class Field(Record):
    """One of several questions that are asked together."""

    id: str
    question: str
    header: str | None = None
    options: tuple[Choice, ...] | None = None
    multi_select: bool | None = None

    def read(self, reply: str) -> JsonValue:
        """An option's label or else its number picks it, and anything else is the person's own answer."""
        labels = [option.label for option in self.options or ()]
        known = {str(number): label for number, label in enumerate(labels, 1)}
        known |= {label.casefold(): label for label in labels}
        reply = reply.strip()
        if not self.multi_select:
            return known.get(reply.casefold(), reply)
        parts = [reply] if reply.casefold() in known else [part.strip() for part in reply.split(",")]
        return [known.get(part.casefold(), part) for part in parts if part]


class _Form(Record):
    questions: tuple[Field, ...] = ()


def fields_of(question: Question) -> tuple[Field, ...]:
    try:
        return _Form.model_validate(question.form or {}).questions
    except ValidationError:
        return ()


def describe_answer(answer: Answer | None, question: Question | None) -> str:
    if answer is None:
        return "Withdrawn"
    asked = {field.id: f"{field.question}  " for field in fields_of(question)} if question else {}
    lines = [": ".join(filter(None, [_CHOSEN.get(answer.choice or "", answer.choice), answer.text]))]
    for id, value in (answer.values or {}).items():
        parts = value if isinstance(value, list) else [] if value is None else [value]
        lines.append(asked.get(id, f"{id}: ") + ", ".join(map(str, parts)))
    return "\n".join(filter(None, lines))
