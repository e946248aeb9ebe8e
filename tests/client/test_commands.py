import asyncio
import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

from perdure.client.cli.exits import code_of
from perdure.core.errors import Failure
from perdure.core.events import EndReason, Question
from perdure.core.extension import tool
from perdure.testing import Gate, call, error, hold, say
from perdure.workflows.call import Call
from perdure.workflows.plugin import Plugin
from support.waiting import eventually
from support.world import unique

APPROVAL = {"kind": "approval", "title": "Use the network?", "choices": ["once", "session", "reject"]}
COLOURS = {"id": "colour", "question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}
FORM = {
    "kind": "question",
    "title": "Two things",
    "form": {"questions": [COLOURS, {"id": "why", "question": "Why?"}]},
}


class Asks(Plugin):
    @tool
    async def consult(self, call: Call, question: dict) -> dict:
        """Ask a person."""
        answer = await self.agent.questions.ask(call, Question(id=call.key, **question))
        return answer.replace(id=None).to_data()


async def answers_of(session):
    return [json.loads(result.message.text) for result in await session.results()]


@contextmanager
def spawned(world, *arguments, **streams):
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
    command = [sys.executable, "-m", "perdure", *arguments]
    with subprocess.Popen(command, env=world.env, cwd=world.cwd, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


async def test_run_reads_stdin_shows_progress_on_stderr_and_prints_only_the_answer(world, model_flags):
    (world.cwd / "a.txt").write_text("a")
    usage = {"prompt_tokens": 200, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 150}}
    world.model.add(call("read", file_path="a.txt"), say("[/dir] \x1b]0;pwned\x07done", usage=usage))
    done = await world.cli("run", *model_flags, input="\ufeffRead it, café.")
    assert (done.returncode, done.stdout) == (0, "[/dir] \\x1b]0;pwned\\x07done\n"), done.stderr
    assert "> read: a.txt" in done.stderr
    assert "200 tokens in (75% cached), 5 out, cost unknown" in done.stderr
    assert "Read it, café." in world.model.requests[0].texts("user")
    await world.session(done.stderr.split()[1]).rest()


async def test_a_refusal_by_the_provider_is_one_line_and_its_own_exit_code(world, model_flags):
    world.model.add(error(401, "the key is wrong"))
    done = await world.cli("run", "Go.", *model_flags, input="A patch.")
    assert (done.returncode, done.stdout) == (4, "")
    unread, greeting, *_, line = done.stderr.splitlines()
    assert unread.startswith("Standard input is not read")
    assert line.startswith("perdure: ") and "the key is wrong" in line
    await world.session(greeting.split()[1]).rest()


def test_each_kind_of_ending_has_its_exit_code():
    def failed(code):
        return EndReason(kind="error", failure=Failure(message="", code=code))

    others = [
        EndReason(kind="blocked", code="BUDGET"),
        EndReason(kind="aborted"),
        EndReason(kind="max-tokens"),
    ]
    endings = [failed("NO_MODEL"), failed("TRANSPORT"), failed("UNKNOWN"), *others]
    assert list(map(code_of, endings)) == [3, 4, 1, 5, 130, 1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_run_cancels_its_turn(world, model_flags, number):
    world.model.add(hold(gate := Gate(), "Half"))
    session = world.session(unique("agent"))
    with spawned(world, "run", "Go.", "--id", session.id, *model_flags) as process:
        await gate.wait()
        process.send_signal(number)
        _, errors = await asyncio.to_thread(process.communicate, timeout=120)
    assert process.returncode == 130, errors
    assert "Traceback" not in errors
    assert await session.endings() == ["aborted"]


async def test_run_with_no_terminal_rejects_an_approval_and_waits_for_an_answer(world, perdure):
    world.model.add(call("consult", question=APPROVAL), call("consult", question=FORM), "Done.")
    session = await world.start(using=["local", Asks])
    await session.rest()
    running = asyncio.create_task(world.cli("run", "Go.", "--id", session.id))
    await session.until("person/asked", 2)
    assert "needs you" in next(
        line for line in (await perdure("ls")).stdout.splitlines() if session.id in line
    )
    assert "not an approval" in (await perdure("approve", session.id)).stderr
    assert "give 2 answers" in (await perdure("answer", session.id, "2")).stderr
    assert (await perdure("answer", session.id, "2", "It is calm.")).returncode == 0
    done = await running
    assert (done.returncode, done.stdout) == (0, "Done.\n")
    assert "--wait-for-approval" in done.stderr
    assert await answers_of(session) == [
        {"choice": "reject"},
        {"values": {"colour": "Blue", "why": "It is calm."}},
    ]


async def test_run_asks_at_a_terminal_and_gives_up_a_prompt_that_was_answered_elsewhere(world, perdure):
    asking = [APPROVAL | {"detail": "curl \x1b[2Jhidden"}, APPROVAL, FORM]
    world.model.add(*(call("consult", question=question) for question in asking), "Done.")
    session = await world.start(using=["local", Asks])
    await session.rest()
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    async def sees(text, count=1):
        def look():
            with suppress(OSError):
                screen.extend(os.read(keyboard, 65536))
            return screen.count(text) >= count

        await eventually(look, text)

    with spawned(world, "run", "Go.", "--id", session.id, stdin=terminal, stderr=terminal) as process:
        await sees(b"[once/session/reject]")
        os.write(keyboard, b"y\n")
        await sees(b"[once/session/reject]", 2)
        assert (await perdure("approve", session.id, "--session")).returncode == 0
        await sees(b"your own answer")
        os.write(keyboard, b"red\n")
        await sees(b"Your answer")
        os.write(keyboard, b"Because.\n")
        await sees(b"cost")
        assert await asyncio.to_thread(process.communicate, timeout=120) == ("Done.\n", None)
    os.close(keyboard)
    os.close(terminal)
    assert b"curl \\x1b[2Jhidden" in screen
    expected = [{"choice": "once"}, {"choice": "session"}, {"values": {"colour": "Red", "why": "Because."}}]
    assert await answers_of(session) == expected


async def test_run_goes_on_with_a_raised_budget_through_the_turns_that_follow_to_the_last_answer(world):
    class Rounds(Plugin):
        @tool
        def again(self) -> str:
            """Ask for another round."""
            self.agent.send(self.message("Round two."), "next-turn", wakeup=True)
            return "Queued."

    world.model.add(call("again"), "First.", "Last.")
    session = await world.start(using=["local", Rounds])
    await session.rest()
    done = await world.cli("run", "--id", session.id, "--max-steps", 9, "--timeout", "2h")
    assert (done.returncode, done.stdout) == (0, "Last.\n"), done.stderr
    assert world.model.requests[0].texts("user") == ["continue"]
    options = (await session.until("session/configured")).body.options
    assert (options.max_steps, options.timeout) == (9, 7200)


async def test_a_closed_pipe_ends_a_command_quietly(world):
    world.model.add("Yes.")
    session = await world.run(using=["local"])
    with spawned(world, "log", session.id, "--json", "--follow") as process:
        process.stdout.close()
        assert await asyncio.to_thread(process.stderr.read) == ""
        assert await asyncio.to_thread(process.wait, 120) == 141


async def test_a_session_goes_through_its_whole_life_on_the_command_line(world, perdure, model_flags):
    world.model.otherwise = lambda request: f"Reply {request.number}."
    id, fork, word = world.session(unique("life")).id, world.session(unique("fork")).id, unique("東京")

    async def out(*arguments):
        done = await perdure(*arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert await out("start", f"About {word}", "--id", id, "--cwd", world.cwd, *model_flags) == f"{id}\n"
    assert await out("wait", id) == "Reply 1.\n"
    await out("inject", id, "A note.")
    assert "A note." in await out("status", id)
    await out("cancel", id)
    await out("close", id)
    await out("wait", id)
    assert json.loads(await out("status", id, "--json"))["phase"] == "closed"
    for verb, answer in (("followup", "Reply 2.\n"), ("steer", "Reply 3.\n")):
        await out(verb, id, "More.")
        assert await out("wait", id) == answer
    assert "A note." not in world.model.requests[-1].text
    assert "assistant: Reply 3." in await out("log", id)
    events = list(map(json.loads, (await out("log", id, "--json")).splitlines()))
    assert [event["seq"] for event in events] == list(range(len(events)))
    assert (await out("search", word)).startswith(id)
    await out("recover", id)
    cut = next(event["seq"] for event in events if event["type"] == "turn/end")
    assert await out("fork", id, "--at", cut, "--id", fork) == f"{fork}\n"
    removed = await perdure("rm", "nobody", id)
    assert (removed.returncode, removed.stderr.count("'nobody'")) == (3, 1)
    listed = await out("ls")
    assert fork in listed and id not in listed
    await out("export", fork, "-o", path := world.cwd / "out.md")
    assert "Reply 1." in path.read_text() and "Reply 2." not in path.read_text()
    assert json.loads(await out("status", "--json"))["address"] == world.env["TEMPORAL_ADDRESS"]


async def test_ls_shows_subagents_below_their_parent(world, perdure):
    parent = await world.start(using=["local"])
    child = await world.start(using=["local"], parent={"session": parent.id, "depth": 1})
    await parent.rest(), await child.rest()
    ids = [line.split("  ")[0] for line in (await perdure("ls")).stdout.splitlines()]
    assert ids[ids.index(parent.id) + 1] == f"└ {child.id}"


async def test_a_mistake_is_one_line_that_names_it(world, perdure, model_flags):
    kept = world.cwd / "kept.md"
    kept.write_text("mine")
    start = ["start", "Go.", *model_flags]
    mistakes = {
        "'nobody'": [
            ["status", "nobody"],
            ["wait", "nobody"],
            ["log", "nobody", "-f"],
            ["export", "nobody", "-o", kept],
        ],
        "no-such-folder": [[*start, "--cwd", world.cwd / "no-such-folder"]],
        "no-such-preset": [[*start, "--preset", "no-such-preset"]],
        "no-such-file": [
            [*start, flag, "no-such-file"] for flag in ("--image", "--patch", "--output-schema")
        ],
        "a path is empty": [["undo", "nobody", ""]],
        "no task": [["run", " "]],
    }
    for cause, commands in mistakes.items():
        for command in commands:
            done = await perdure(*command)
            assert (done.returncode, done.stdout, done.stderr.count("\n")) == (3, "", 1), done
            assert cause in done.stderr
    assert kept.read_text() == "mine"
    for wrong in ([*start, "--allow-host", "https://example.com/"], ["ls", "--limit", 10**30]):
        done = await perdure(*wrong)
        assert done.returncode == 2 and wrong[-2] in done.stderr
    done = await perdure("fix the test")
    assert done.returncode == 2 and 'perdure run "TASK"' in done.stderr
