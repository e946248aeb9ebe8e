"""Putting an agent's questions to the editor: as buttons, as a form, or else as text to reply to."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import acp
from acp import schema
from pydantic import JsonValue, ValidationError

from ...core.errors import PerdureError
from ...core.events import Answer, Question
from ..cli.questions import read_reply
from ..cli.terminal import printable
from ..forms import Field, fields_of
from .markdown import fenced, in_card, remark

_BUTTONS: dict[str, tuple[str, schema.PermissionOptionKind]] = {
    "once": ("Allow once", "allow_once"),
    "session": ("Allow for this session", "allow_always"),
    "project": ("Always allow in this project", "allow_always"),
    "reject": ("Reject", "reject_once"),
}
_DECLINED = "The user chose not to answer."


@dataclass(frozen=True)
class Editor:
    connection: acp.Client
    has_forms: bool


class Asking:
    """A question stays open in the agent until someone answers it, whatever becomes of the editor."""

    def __init__(
        self, editor: Editor, session: str, answer: Callable[[Answer], Awaitable[None]], news: asyncio.Event
    ) -> None:
        self._editor, self._session, self._answer, self._news = editor, session, answer, news
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._reply: asyncio.Future[str] | None = None
        self._in_text = asyncio.Lock()
        self.dismissed: set[str] = set()
        """Those that the editor closed with no answer."""

    @property
    def awaits_text(self) -> bool:
        return self._reply is not None and not self._reply.done()

    def show(self, questions: Sequence[Question]) -> None:
        """Ask the new ones, and take back the requests for those that are no longer open."""
        waiting = {question.id: question for question in questions}
        for id in self._tasks.keys() - waiting.keys():
            self._tasks.pop(id).cancel()
            self.dismissed.discard(id)
        for id, question in waiting.items():
            if id not in self._tasks:
                self._tasks[id] = asyncio.create_task(self._ask(question))

    def ask_again(self, questions: Sequence[Question]) -> None:
        while self.dismissed:
            del self._tasks[self.dismissed.pop()]
        self.show(questions)

    def reply(self, text: str) -> None:
        assert self._reply
        self._reply.set_result(text)

    async def _ask(self, question: Question) -> None:
        with suppress(ConnectionError):
            try:
                if answer := await self._put(question):
                    await self._answer(answer.replace(id=question.id))
                    return
            except (PerdureError, ValidationError) as error:
                await self._say(f"The answer did not reach the agent: {error}")
            self.dismissed.add(question.id)
            self._news.set()

    async def _put(self, question: Question) -> Answer | None:
        with suppress(acp.RequestError, ValidationError):
            if question.choices:
                return await self._with_buttons(question, question.choices)
            if self._editor.has_forms:
                return await self._with_form(question)
        async with self._in_text:
            return await self._with_text(question)

    async def _with_buttons(self, question: Question, choices: Sequence[str]) -> Answer | None:
        """The detail is in full and exact, because the reader decides on it."""
        is_plan, detail = question.kind == "plan", question.detail or ""
        card = schema.ToolCallUpdate(
            tool_call_id=question.id,
            title=printable(question.title, exact=True),
            kind="switch_mode" if is_plan else "other",
            content=[in_card(detail if is_plan else fenced(printable(detail, exact=True)))] if detail else [],
        )
        buttons: list[schema.PermissionOption] = []
        for choice in sorted(choices, key=lambda choice: choice == "reject"):
            name, kind = _BUTTONS.get(choice, (choice[:1].upper() + choice[1:], "allow_once"))
            buttons.append(schema.PermissionOption(option_id=choice, name=name, kind=kind))
        response = await self._editor.connection.request_permission(self._session, card, buttons)
        chosen = response.outcome.option_id if isinstance(response.outcome, schema.AllowedOutcome) else None
        return Answer(choice=chosen) if chosen in choices else None

    async def _with_form(self, question: Question) -> Answer | None:
        fields = fields_of(question)
        form = schema.ElicitationFormSessionMode(
            session_id=self._session,
            tool_call_id=question.id,
            requested_schema=_form(fields or [Field(id="", question="Your answer")]),
        )
        message = "\n\n".join(filter(None, [question.title, question.detail]))
        match await self._editor.connection.create_elicitation(message, form):
            case schema.AcceptElicitationResponse(content=content) if content and fields:
                return Answer(
                    values={one.id: _filled(one, str(at), content) for at, one in enumerate(fields)}
                )
            case schema.AcceptElicitationResponse(content={"0-own": str(text)}):
                return Answer(text=text)
            case schema.AcceptElicitationResponse() | schema.DeclineElicitationResponse():
                return Answer(text=_DECLINED)
            case _:
                return None

    async def _with_text(self, question: Question) -> Answer:
        if fields := fields_of(question):
            return Answer(values={one.id: one.read(await self._read(_in_words(one))) for one in fields})
        how = (
            f"Reply with {' or '.join(question.choices)}." if question.choices else "Reply with your answer."
        )
        text = printable("\n".join(filter(None, [question.title, question.detail, how])), exact=True)
        while True:
            reply = await self._read(text)
            with suppress(PerdureError):
                return read_reply(question, [reply])
            text = how

    async def _read(self, text: str) -> str:
        await self._say(text)
        self._reply = asyncio.get_running_loop().create_future()
        self._news.set()
        return await self._reply

    async def _say(self, text: str) -> None:
        await self._editor.connection.session_update(self._session, remark(text))


def _form(fields: Sequence[Field]) -> schema.ElicitationSchema:
    """Beside its options, each field has a box for an answer of the person's own."""
    properties: dict[str, JsonValue] = {}
    for at, field in enumerate(fields):
        about: dict[str, JsonValue] = {"title": field.header or field.question}
        about |= {"description": field.question} if field.header else {}
        options: JsonValue = [
            {"const": one.label, "title": one.label, "description": one.description}
            for one in field.options or ()
        ]
        if options and field.multi_select:
            properties[str(at)] = about | {"type": "array", "items": {"anyOf": options}}
        elif options:
            properties[str(at)] = about | {"type": "string", "oneOf": options}
        about = {"title": "Or your own answer"} if options else about
        properties[f"{at}-own"] = about | {"type": "string"}
    return schema.ElicitationSchema.model_validate({"type": "object", "properties": properties})


def _filled(field: Field, key: str, content: dict[str, str | int | float | bool | list[str]]) -> JsonValue:
    picked = content.get(key, [])
    given = [*(picked if isinstance(picked, list) else [picked]), content.get(f"{key}-own")]
    values: list[JsonValue] = [value for value in given if value]
    return values[0] if len(values) == 1 and not field.multi_select else values


def _in_words(field: Field) -> str:
    options = [
        f"{number}. {': '.join(filter(None, [option.label, option.description]))}"
        for number, option in enumerate(field.options or (), 1)
    ]
    picks = "numbers with commas between" if field.multi_select else "a number"
    how = f"Reply with {picks}, or your own answer." if options else "Reply with your answer."
    return "\n".join([field.question, *options, how])
