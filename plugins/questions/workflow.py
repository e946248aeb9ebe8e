"""Lets the model ask the user, and wait for the answer for as long as that takes."""

from typing import Annotated

from pydantic import Field, JsonValue
from pydantic_core import to_json

from ...plugin import INVALID_ARGS, Answer, Call, Draft, Plugin, Question, Record, ToolError, on_compose, tool


class Option(Record):
    label: str = Field(min_length=1, max_length=500)
    description: str | None = Field(default=None, max_length=2000)


class Asked(Record):
    id: str = Field(min_length=1, max_length=100, description="The answer carries it.")
    question: str = Field(min_length=1, max_length=10_000)
    header: str | None = Field(default=None, max_length=200, description="A label of a word or two.")
    options: tuple[Option, ...] = Field(default=(), max_length=20)
    multi_select: bool = False


@on_compose
def only_at_the_top(draft: Draft) -> None:
    if draft.depth:
        draft.omit("a subagent cannot ask the user")


class Questions(Plugin):
    @tool
    async def ask_user_question(
        self, call: Call, questions: Annotated[list[Asked], Field(min_length=1, max_length=10)]
    ) -> JsonValue:
        """Ask the user, and wait for the answers.

        Ask only what is theirs to decide and what you cannot find out. Put the option that you
        recommend first. The user can always give an answer of their own instead.
        """
        if len({asked.id for asked in questions}) < len(questions):
            raise ToolError("each question needs an id of its own.", code=INVALID_ARGS)
        question = Question(
            id=call.key,
            kind="question",
            title=questions[0].question if len(questions) == 1 else f"{len(questions)} questions",
            form={"questions": [asked.to_data() for asked in questions]},
        )
        return _read(await self.agent.questions.ask(call, question), questions)


def _read(answer: Answer, questions: list[Asked]) -> JsonValue:
    """Whatever the person gave reaches the model, even if it fits no question."""
    values, text = dict(answer.values or {}), answer.text or answer.choice
    if text and not values and len(questions) == 1:
        values[questions[0].id], text = text, None
    answers = [_sort(asked, values.pop(asked.id, None)) for asked in questions]
    extras: dict[str, JsonValue] = {"reply": text, "other_values": values}
    return {"answers": answers, **{name: value for name, value in extras.items() if value}}


def _sort(asked: Asked, value: JsonValue) -> JsonValue:
    """Tell the options that were picked from the person's own words."""
    given = value if isinstance(value, list) else [] if value is None else [value]
    parts = [part if isinstance(part, str) else to_json(part).decode() for part in given]
    labels = {option.label for option in asked.options}
    custom = ", ".join(part for part in parts if part not in labels)
    selected: list[JsonValue] = [part for part in parts if part in labels]
    return {"id": asked.id, "selected": selected, **({"custom": custom} if custom else {})}
