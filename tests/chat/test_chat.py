import re

from perdure.client.drafts import Drafts
from perdure.testing import Gate, call, calls, hold, say
from support.plugins import needs
from support.waiting import eventually

ESCAPE, UP, CTRL_C = "\x1b", "\x1b[A", "\x03"
HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\x1b]52;c;b3duZWQ=\x07"


def model_flags(world):
    return ["--model", "scripted", "--base-url", world.model.base_url, "--context-window", "100000"]


@needs("todo", "compaction")
async def test_a_new_user_gives_a_task_and_sees_the_work_and_can_undo_it(world, terminal):
    (world.cwd / "src").mkdir()
    (notes := world.cwd / "src" / "notes.txt").write_text("old line\n")
    (world.cwd / "hostile").write_text(HOSTILE)
    todos = [{"content": "Mend the notes", "status": "in_progress"}]
    world.model.add(
        calls(call("todo_write", todos=todos), call("read", file_path="src/notes.txt")),
        call("edit", file_path="src/notes.txt", old_string="old", new_string="new"),
        call("bash", command="cat hostile; echo; echo live-$((6*7)); until [ -e go ]; do sleep 0.1; done"),
        say(f"# Done\n\nIt is **mended** for List<T>.{HOSTILE}", usage=(25_000, 10)),
    )
    chat = terminal(world, *model_flags(world))
    await chat.rests("new session")
    session = world.session(re.search(r"new session (\w+)", chat.text)[1])

    chat.press("\x1b[200~Mend this\rcafé 日本語\x1b[201~ @NOT")
    await chat.shows("src/notes.txt")
    chat.press("\t\r")
    await chat.shows("live-42", "▸ Mend the notes", "-old line\n  +new line", "Enter steers")
    assert "Mend this\ncafé 日本語 @src/notes.txt " in world.model.requests[0].texts("user")
    assert len(await session.results()) == 3
    (world.cwd / "go").touch()
    await chat.rests("It is mended for List<T>.", "scripted · context 25k/100k (25%)")
    assert chat.text.count("live-42") == 1
    assert chat.text.count("\\x1b]0;owned") == 2
    assert not re.search(rb"\x1b\]|\x07|\x1b\[2J|\xc2\x9b", chat.raw)

    chat.press("/dif\r")
    await chat.shows("Did you mean /diff?", "› /dif")
    chat.press("f\r")
    await chat.rests("+++ b/src/notes.txt")
    chat.press("/undo\r")
    await eventually(lambda: notes.read_text() == "old line\n", "the undo")
    chat.press("/help\r")
    await chat.rests("/compact", "Ctrl-J")
    assert "--blob" not in chat.text
    await chat.leave()
    assert chat.text.endswith(f"To come back: perdure chat {session.id}")


async def test_enter_steers_tab_queues_escape_stops_and_leaving_stops_nothing(world, terminal):
    first, second, third = Gate(), Gate(), Gate()
    world.model.add(hold(first, "Looking around."), hold(second, "Turning left."))
    session = await world.start("Walk.", using=["persona"])
    chat = terminal(world, "chat", session.id)
    await chat.shows("› Walk.", "Looking around.")
    chat.press("go left\rthen rest\tnever mind\t")
    await chat.shows("steer: go left", "queued: then rest", "queued: never mind")
    chat.press("/unqueue\r")
    await chat.shows("› never mind", without="queued: never mind")
    chat.press(CTRL_C + "half typed")
    first.release()
    await chat.shows("› go left", "Turning left.", "› half typed")
    assert world.model.requests[1].texts("user") == ["Walk.", "go left"]

    chat.press(ESCAPE)
    await chat.shows("Stopped.", "queued: then rest", "› half typed")
    assert [one.text for one in (await session.rest()).inbox] == ["then rest"]
    assert await session.endings() == ["aborted"]
    second.release()

    world.model.add(hold(third, "Resting ", then=say("now.")), "All done.")
    chat.press("\r")
    await chat.leave()
    await third.wait()

    again = terminal(world, "chat", "--continue")
    await again.shows("› Walk.", "› go left", "Stopped.", "› then rest", "Resting")
    third.release()
    await again.rests("Resting now.", "› half typed", "All done.")
    assert again.text.count("Resting") == 1
    again.press(UP)
    await eventually(lambda: again.text.count("› half typed") == 2, "the history")


@needs("questions")
async def test_approvals_questions_and_plans_are_answered_in_place(world, terminal):
    def escalate(command):
        return call(
            "bash", command=command, sandbox_permissions="danger-full-access", justification="Why not."
        )

    options = [{"label": "Red"}, {"label": "Blue", "description": "calm"}]
    asked = [
        {"id": "c", "question": "Which colour?", "options": options},
        {"id": "n", "question": "Its name?"},
    ]
    gate = Gate()
    world.model.add(
        escalate("touch approved").after(gate), escalate("touch refused"), escalate("touch other")
    )
    world.model.add(call("ask_user_question", questions=asked), "Noted.")
    session = await world.start("Go.")
    chat = terminal(world, "chat", session.id)
    await chat.shows("Enter steers")
    chat.press("yes")
    await chat.shows("› yes")
    gate.release()
    await chat.shows("touch approved", "first send your message")
    chat.press("\r")
    await chat.shows("steer: yes", "? y, s, n")
    assert (await session.status()).questions

    chat.press("yes but carefully\r")
    await chat.shows("Answer with y, s, n")
    chat.press(CTRL_C + "y\r")
    await chat.shows("touch refused", "? y, s, n")
    chat.press("n too risky\r")
    await chat.shows("touch other", "? y, s, n")
    await world.client.answer(session.id, (await session.status()).questions[0].id, choice="reject")
    await chat.shows("Which colour?", "2  Blue: calm")
    assert {"approved", "refused", "other"} & {path.name for path in world.cwd.iterdir()} == {"approved"}
    chat.press("2\r")
    await chat.shows("Its name?")
    chat.press("Ada\r")
    await chat.rests("Which colour?  Blue", "Noted.")

    world.model.add(call("exit_plan_mode", plan="# Plan\n\nUse **nails**."))
    world.model.add(call("exit_plan_mode", plan="# Plan\n\nUse **screws**."), "Built.")
    chat.press("/plan a shelf\r")
    await chat.shows("Use nails.", "what should change", "plan mode")
    chat.press("screws please\r")
    await chat.shows("Use screws.", "what should change")
    chat.press("y\r")
    await chat.rests("Built.")
    answers = [event.body.answer for event in await session.events("person/answered")]
    assert [(one.choice, one.text or one.values) for one in answers] == [
        ("once", None),
        ("reject", "too risky"),
        ("reject", None),
        (None, {"c": "Blue", "n": "Ada"}),
        ("reject", "screws please"),
        ("approve", None),
    ]


async def test_a_worker_killed_in_a_reply_longer_than_the_screen_doubles_no_text(mortal, terminal):
    lines, gate = [f"Line {number} of it." for number in range(60)], Gate()
    mortal.model.add(hold(gate, "\n".join(lines[:50])), say("\n".join(lines)), "Heard.")
    session = await mortal.start("Count.", using=["retry"])
    chat = terminal(mortal, "chat", session.id)
    await chat.shows(lines[49])
    mortal.worker.kill()
    chat.press("still there?\t")
    await chat.shows("sending: still there?")
    mortal.worker.start()
    await chat.rests("Heard.")
    gate.release()
    assert re.findall(r"Line \d+ of it\.", chat.text) == lines
    assert chat.text.count("still there?") == 1


async def test_subagents_and_programs_are_shown_and_a_draft_outlives_its_session(world, terminal):
    program = "await write(file_path='made.txt', content='by a program')"
    world.model.add(call("subagent", prompt="Look.", run_in_background=False), "The child saw it.", "Told.")
    delegating = await world.run(using=["subagents"])
    world.model.add(call("run_code", code=program), "Ran.")
    coding = await world.run(preset="code")
    first, second = terminal(world, "chat", delegating.id), terminal(world, "chat", coding.id)
    await first.rests("● subagent: Look.", "The child saw it.", "Told.")
    await second.rests("● write: made.txt", "+by a program", "Ran.")
    second.press(draft := f"A draft for {coding.id}")
    await second.shows(draft)
    await world.client.delete(coding.id)
    assert await second.ended() == 3
    assert draft in await Drafts(world.store).inputs()


async def test_a_chat_in_which_nothing_was_said_leaves_no_session_to_continue(world, terminal):
    chat = terminal(world, "chat", *model_flags(world))
    await chat.rests()
    id = re.search(r"new session (\w+)", chat.text)[1]
    await chat.leave()
    assert await world.store.session(id) is None
    again = terminal(world, "--continue")
    assert await again.ended() == 3
    assert "no session has run in" in again.text


async def test_without_a_terminal_there_is_help_or_a_clear_line(world):
    alone, chat = await world.cli(), await world.cli("chat")
    assert "Usage: perdure" in alone.stdout + alone.stderr
    assert (chat.returncode, chat.stderr.count("\n")) == (3, 1)
    assert "needs a terminal" in chat.stderr
