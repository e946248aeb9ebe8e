"""Putting an agent's question to a person, and reading the reply."""

import asyncio
import os
import shlex
import sys
import termios
import textwrap
from collections.abc import Sequence

from pydantic import JsonValue

from ...core.errors import SetupError
from ...core.events import Answer, Question
from ..forms import Field, fields_of
from .terminal import note, printable

_SHORTHANDS = {"y": ("once", "approve"), "yes": ("once", "approve"), "n": ("reject",), "no": ("reject",)}


def match_choice(reply: str, choices: Sequence[str]) -> str | None:
    """A choice in any letter case, the start of only one, or yes or no."""
    reply = reply.strip().casefold()
    exact = [
        choice for choice in choices if choice.casefold() == reply or choice in _SHORTHANDS.get(reply, ())
    ]
    found = exact or [choice for choice in choices if reply and choice.casefold().startswith(reply)]
    return found[0] if len(found) == 1 else None


def pick(id: str, waiting: Sequence[Question], which: str | None, kinds: tuple[str, ...]) -> Question:
    found = [one for one in waiting if which in (None, one.id) and (not kinds or one.kind in kinds)]
    if len(found) == 1:
        return found[0]
    if found or (waiting and which):
        listed = "; ".join(f"{one.id} ({one.title})" for one in waiting)
        raise SetupError(f"choose one with --question: {listed}")
    if waiting:
        raise SetupError(f"{id} waits for an answer, not an approval: use `perdure answer {id}`")
    raise SetupError(f"{id} is not waiting for {'an approval' if kinds else 'an answer'}")


def read_reply(question: Question, words: list[str]) -> Answer:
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


def show(question: Question) -> None:
    note(printable(f"? {question.title}", exact=True), color="magenta")
    if question.detail:
        note(textwrap.indent(printable(question.detail, exact=True), "  "))


def tell_how_to_answer(session: str, question: Question) -> None:
    show(question)
    for field in (fields := fields_of(question)):
        _show_field(field, question)
    id = shlex.quote(session)
    if question.kind in ("approval", "plan"):
        how = f"`perdure approve {id}` or `perdure reject {id}`"
    else:
        words = "|".join(question.choices or ()) or " ".join(["TEXT"] * (len(fields) or 1))
        how = f"`perdure answer {id} {words}`"
    note(f"Waiting for you: {how}", color="yellow")


async def ask(session: str, question: Question) -> Answer | None:
    """Ask at the terminal. None if its input has ended."""
    # What was typed before the question appeared is no answer to it.
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    show(question)
    try:
        if fields := fields_of(question):
            return Answer(values={field.id: await _ask_field(field, question) for field in fields})
        if not question.choices:
            return Answer(text=await _reply("Your answer: "))
        while not (
            choice := match_choice(await _reply(f"[{'/'.join(question.choices)}] "), question.choices)
        ):
            pass
        if question.kind == "plan" and choice == "reject":
            return Answer(choice=choice, text=await read_line("What should change? ") or None)
        return Answer(choice=choice)
    except EOFError:
        note("")
        tell_how_to_answer(session, question)
        return None


def _show_field(field: Field, question: Question) -> None:
    if field.question != question.title:
        note(f"  {field.header}: {field.question}" if field.header else f"  {field.question}")
    for number, option in enumerate(field.options or (), 1):
        note(f"    {number}. {option.label}" + (f": {option.description}" if option.description else ""))


async def _ask_field(field: Field, question: Question) -> JsonValue:
    _show_field(field, question)
    picks = "Numbers, with commas between" if field.multi_select else "A number"
    return field.read(await _reply(f"{picks}, or your own answer: " if field.options else "Your answer: "))


async def _reply(prompt: str) -> str:
    while not (reply := await read_line(prompt)):
        pass
    return reply


async def read_line(prompt: str) -> str:
    """It can be cancelled, as it is when the question is answered from elsewhere."""
    note(prompt, end="")
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(sys.stdin, ready.set)
    try:
        await ready.wait()
    except asyncio.CancelledError:
        note("")
        raise
    finally:
        loop.remove_reader(sys.stdin)
    if not (line := os.read(sys.stdin.fileno(), 65536)):
        raise EOFError
    return line.decode(errors="replace").strip()
