"""`answer`, `approve` and `reject`."""

from typing import TYPE_CHECKING, Annotated

import typer

from .invoke import SessionId, asynchronous, connected
from .terminal import is_interactive, note

if TYPE_CHECKING:
    from ...core.events import Answer, Question
    from ..agents import AgentClient

app = typer.Typer()

Which = Annotated[
    str | None, typer.Option("--question", metavar="ID", help="Which one, if several are open.")
]


@app.command()
@asynchronous
async def answer(
    id: SessionId,
    text: Annotated[
        list[str] | None, typer.Argument(metavar="TEXT", help="One for each part of the question.")
    ] = None,
    question: Which = None,
) -> None:
    """Answer an agent's question."""
    from ...core.errors import SetupError
    from . import questions

    async with connected() as client:
        asked = await _open_question(client, id, question, ())
        if text:
            reply = _read_reply(asked, text)
        elif is_interactive():
            reply = await questions.ask(id, asked)
        else:
            reply = questions.tell_how_to_answer(id, asked)
        if reply is None:
            raise SetupError("no answer was given")
        await client.answer(id, asked.id, choice=reply.choice, text=reply.text, values=reply.values)


@app.command()
@asynchronous
async def approve(
    id: SessionId,
    session: Annotated[bool, typer.Option("--session", help="Also for the rest of the session.")] = False,
    question: Which = None,
) -> None:
    """Approve what an agent asks to do, or its plan."""
    from ...core.errors import SetupError

    async with connected() as client:
        asked = await _open_question(client, id, question, ("approval", "plan"))
        choice = "session" if session else "approve" if asked.kind == "plan" else "once"
        if asked.choices and choice not in asked.choices:
            raise SetupError(f"{asked.title!r} takes only {' or '.join(asked.choices)}")
        await client.answer(id, asked.id, choice=choice)
        note(f"Approved: {asked.title}")


@app.command()
@asynchronous
async def reject(
    id: SessionId,
    reason: Annotated[str | None, typer.Argument(metavar="REASON", help="Told to the agent.")] = None,
    question: Which = None,
) -> None:
    """Reject what an agent asks to do, or its plan."""
    async with connected() as client:
        asked = await _open_question(client, id, question, ("approval", "plan"))
        await client.answer(id, asked.id, choice="reject", text=reason)
        note(f"Rejected: {asked.title}")


async def _open_question(
    client: "AgentClient", id: str, which: str | None, kinds: tuple[str, ...]
) -> "Question":
    from ...core.errors import SetupError

    waiting = (await client.status(id)).questions
    found = [one for one in waiting if which in (None, one.id) and (not kinds or one.kind in kinds)]
    if len(found) == 1:
        return found[0]
    if found or (waiting and which):
        listed = "; ".join(f"{one.id} ({one.title})" for one in waiting)
        raise SetupError(f"choose one with --question: {listed}")
    if waiting:
        raise SetupError(f"{id} waits for an answer, not an approval: use `perdure answer {id}`")
    raise SetupError(f"{id} is not waiting for {'an approval' if kinds else 'an answer'}")


def _read_reply(question: "Question", words: list[str]) -> "Answer":
    from ...core.errors import SetupError
    from ...core.events import Answer
    from ..forms import fields_of
    from .questions import match_choice

    if fields := fields_of(question):
        replies = [" ".join(words)] if len(fields) == 1 else words
        if len(replies) != len(fields):
            parts = "; ".join(field.question for field in fields)
            raise SetupError(f"give {len(fields)} answers, each in quotes: {parts}")
        return Answer(
            values={field.id: field.read(reply) for field, reply in zip(fields, replies, strict=True)}
        )
    if not question.choices:
        return Answer(text=" ".join(words))
    if choice := match_choice(" ".join(words), question.choices):
        return Answer(choice=choice)
    if choice := match_choice(words[0], question.choices):
        return Answer(choice=choice, text=" ".join(words[1:]))
    raise SetupError(f"{question.title!r} takes only {' or '.join(question.choices)}")
