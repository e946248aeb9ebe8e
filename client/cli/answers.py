"""`answer`, `approve` and `reject`."""

from typing import Annotated

import typer

from .invoke import Commands, SessionId, connected
from .terminal import is_interactive, note

app = Commands()

Which = Annotated[
    str | None, typer.Option("--question", metavar="ID", help="Which one, if several are open.")
]


@app.command()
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
        asked = questions.pick(id, (await client.status(id)).questions, question, ())
        if text:
            reply = questions.read_reply(asked, text)
        elif is_interactive():
            reply = await questions.ask(id, asked)
        else:
            reply = questions.tell_how_to_answer(id, asked)
        if reply is None:
            raise SetupError("no answer was given")
        await client.answer(id, asked.id, **reply.model_dump(exclude={"id"}))


@app.command()
async def approve(
    id: SessionId,
    session: Annotated[bool, typer.Option("--session", help="Also for the rest of the session.")] = False,
    project: Annotated[bool, typer.Option("--project", help="Always in this project.")] = False,
    question: Which = None,
) -> None:
    """Approve what an agent asks to do, or its plan."""
    from ...core.errors import SetupError
    from . import questions

    async with connected() as client:
        asked = questions.pick(id, (await client.status(id)).questions, question, ("approval", "plan"))
        plain = "approve" if asked.kind == "plan" or "approve" in (asked.choices or ()) else "once"
        choice = "project" if project else "session" if session else plain
        if asked.choices and choice not in asked.choices:
            raise SetupError(f"{asked.title!r} takes only {' or '.join(asked.choices)}")
        await client.answer(id, asked.id, choice=choice)
        note(f"Approved: {asked.title}")


@app.command()
async def reject(
    id: SessionId,
    reason: Annotated[str | None, typer.Argument(metavar="REASON", help="Told to the agent.")] = None,
    question: Which = None,
) -> None:
    """Reject what an agent asks to do, or its plan."""
    from . import questions

    async with connected() as client:
        asked = questions.pick(id, (await client.status(id)).questions, question, ("approval", "plan"))
        await client.answer(id, asked.id, choice="reject", text=reason)
        note(f"Rejected: {asked.title}")
