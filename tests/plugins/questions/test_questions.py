import asyncio
import json
import os
import pty
import sys
from contextlib import suppress

from perdure.core.config import Settings
from perdure.core.drafts import resolve
from perdure.core.options import Options
from perdure.testing import call
from support.waiting import eventually

DATABASE = {
    "id": "db",
    "question": "Which database?",
    "options": [{"label": "SQLite", "description": "One file"}, {"label": "PostgreSQL"}],
}
EXTRAS = {
    "id": "extras",
    "question": "Which extras?",
    "options": [{"label": "CI"}, {"label": "Docs"}],
    "multi_select": True,
}


async def asked(world, *questions, **input):
    world.model.add(call("ask_user_question", questions=questions), "Thanks.")
    session = await world.start("Set it up.", using=["questions"], **input)
    return session, (await session.when(lambda status: status.questions)).questions[0]


async def heard(session):
    await session.rest()
    return json.loads(session.world.model.requests[-1].texts("tool")[-1])


async def test_a_plain_string_signal_answers_a_question(world):
    session, question = await asked(world, DATABASE)
    assert (question.kind, question.title) == ("question", "Which database?")
    await session.signal("answer", "DuckDB, s'il vous plaît")
    assert await heard(session) == {
        "answers": [{"id": "db", "selected": [], "custom": "DuckDB, s'il vous plaît"}]
    }


async def test_perdure_answer_takes_one_word_for_each_question(world):
    session, _ = await asked(world, DATABASE, EXTRAS)
    done = await world.cli("answer", session.id, "postgresql", "1, a logo")
    assert done.returncode == 0, done.stderr
    assert (await heard(session))["answers"] == [
        {"id": "db", "selected": ["PostgreSQL"]},
        {"id": "extras", "selected": ["CI"], "custom": "a logo"},
    ]


async def test_a_question_is_answered_at_the_prompt_of_run(world, model):
    model.add(call("ask_user_question", questions=[DATABASE]), "PostgreSQL it is.")
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    flags = ["--model", "scripted", "--base-url", model.base_url, "--preset", world.preset("questions")]
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-m", "perdure", "run", *flags, "Set it up."],
        **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        env=world.env,
        cwd=world.cwd,
    )
    screen = bytearray()

    def shows(text):
        with suppress(BlockingIOError):
            screen.extend(os.read(ours, 65536))
        return text in screen

    try:
        await eventually(lambda: shows(b"your own answer:"), "the prompt")
        assert b"2. PostgreSQL" in screen
        os.write(ours, b"2\n")
        await eventually(lambda: shows(b"PostgreSQL it is."), "the answer")
        assert await process.wait() == 0
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        os.close(ours)
        os.close(theirs)
    assert json.loads(model.requests[1].texts("tool")[0])["answers"][0]["selected"] == ["PostgreSQL"]


async def test_a_question_stays_open_across_runs_and_repeated_answers_block_nothing(world, model):
    session, question = await asked(world, DATABASE, EXTRAS, history={"events": 30})

    async def continued_again(runs):
        await session.signal("answer", {"id": "unknown", "text": "?"})
        return len(await session.histories()) > runs

    await eventually(lambda: continued_again(1), "a run to continue")
    assert (await session.status()).questions == (question,)
    for reply in ("You choose.", "No, wait."):
        await session.signal("answer", {"id": question.id, "text": reply})
    assert (await heard(session))["reply"] == "You choose."
    runs = len(await session.histories())
    await eventually(lambda: continued_again(runs), "another run to continue")
    assert await session.types("person/asked", "person/answered") == ["person/asked", "person/answered"]


async def test_bad_questions_are_refused_and_a_cancel_withdraws_a_good_one(world, model):
    model.add(call("ask_user_question", questions=[]), call("ask_user_question", questions=[DATABASE] * 2))
    session, _ = await asked(world, DATABASE)
    await session.signal("cancel")
    assert (await session.rest()).questions == ()
    assert [result.error.code for result in await session.results()] == [*["INVALID_ARGS"] * 2, "ABORTED"]


def test_a_subagent_cannot_ask_the_user_or_set_goals_or_schedules(services):
    def tools(depth):
        resolved = resolve(Settings(), services.registry, Options(), [], depth=depth)
        return {tool.name for tool in resolved.composition.tools}

    reserved = {"ask_user_question", "exit_plan_mode", "create_goal", "update_goal", "schedule_create"}
    assert reserved <= tools(0)
    assert not reserved & tools(1)
    assert {"todo_write", "job_output", "read_image", "web_fetch"} <= tools(1)
