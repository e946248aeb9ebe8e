"""Nothing typed in the terminal is lost."""

import io
import re

from PIL import Image

from perdure.client import drafts
from perdure.client.chat.draft import Tried, Unsent
from perdure.client.chat.history import InputHistory
from perdure.client.drafts import Draft, Drafts, folder_of
from perdure.store import open_store
from perdure.testing import Gate, call, error, hold
from support.stored_log import StoredLog

CTRL_C = "\x03"


def input_of(text):
    return f"─\n{text}\n─"


async def kill(chat):
    chat.process.kill()
    await chat.ended()


async def test_two_chats_keep_their_own_drafts_and_half_an_answer_outlasts_a_kill(world, terminal):
    questions = ("Its name?", "Its colour?", "The password?")
    asked = [{"id": str(number), "question": text} for number, text in enumerate(questions)]
    world.model.add(call("ask_user_question", questions=asked).after(gate := Gate()), "Noted.")
    session = await world.start("Go.", using=["questions"])
    first = terminal(world, "chat", session.id)
    await first.shows("Enter steers")
    first.press("A message, café")
    await first.shows("› A message, café")
    gate.release()
    second = terminal(world, "chat", session.id)
    await second.shows("? Your answer")
    second.press("Ada\rdark bl")
    await second.shows("? dark bl")
    await kill(first)
    await kill(second)

    again = terminal(world, "chat", session.id)
    await again.shows("Its colour?", input_of("? dark bl"), "/draft brings one")
    again.press("ue\rhunter2")
    await again.shows("? hunter2")
    kept = "".join(draft.content for draft in Drafts(world.store).of(session.id))
    assert "dark blue" in kept and "hunter2" not in kept
    again.press("\r")
    await again.rests("Noted.")
    [answered] = await session.events("person/answered")
    assert answered.body.answer.values == {"0": "Ada", "1": "dark blue", "2": "hunter2"}
    again.press("/draft\r")
    await again.shows(input_of("› A message, café"))
    assert "/draft" in await Drafts(world.store).inputs()
    await world.client.delete(session.id)
    await again.ended()
    assert not folder_of(session.id).exists()


async def test_a_new_chat_takes_over_the_first_message_of_one_that_was_killed(world, terminal):
    flags = ["--model", "scripted", "--base-url", world.model.base_url, "--preset", world.preset()]
    chat = terminal(world, *flags)
    await chat.rests()
    id = re.search(r"new session (\w+)", chat.text)[1]
    chat.press("A long task")
    await chat.shows("› A long task")
    await kill(chat)
    again = terminal(world, *flags)
    await again.shows(input_of("› A long task"))
    again.press(CTRL_C)
    await again.rests()
    await again.leave()
    assert await world.store.session(id) is None
    assert "A long task" in await Drafts(world.store).inputs()


async def test_a_message_that_arrived_before_a_kill_does_not_come_back_and_one_that_did_not_does(
    world, terminal
):
    world.model.add("Heard.", "Heard too.")
    session = await world.run({"id": "m-1", "text": "Arrived"}, using=[])
    tried = (Tried(id="m-1", text="Arrived", since=0), Tried(id="m-2", text="Did not", since=0))
    content = Unsent(outgoing=("Arrived", "Did not"), tried=tried).model_dump_json()
    Drafts(world.store).write(Draft(session=session.id, writer="chat-1", stamp=1, content=content))
    chat = terminal(world, "chat", session.id)
    await chat.shows("Heard.", input_of("› Did not"))
    chat.press("\r")
    await chat.rests("Heard too.")
    assert [event.body.id for event in await session.events("user/message")] == ["m-1", "m-2"]


async def test_a_failure_is_retried_paused_messages_are_sent_and_commands_come_back(world, terminal):
    model = world.model
    model.add("Regretted.", error(401, "Bad key"), hold(Gate(), "Working"), "A folder.")
    session = await world.run("Dropped words", using=["local", "switch", "rewind"])
    [point] = await world.client.rewind_points(session.id)
    await world.client.rewind(session.id, to=point.seq, scope="conversation")
    await session.ask("Begin.")
    chat = terminal(world, "chat", session.id)
    await chat.rests("Rewound to before", "Bad key", "/retry tries again")
    assert "Dropped words" not in chat.text and "Regretted." not in chat.text

    for command, complaint in (("/modle x", "Did you mean /model?"), ("/effort a b", "use /effort LEVEL")):
        chat.press(f"{command}\r")
        await chat.shows(complaint, input_of(f"› {command}"))
        chat.press(CTRL_C)
        await chat.rests()
    chat.press("/model other\r")
    await chat.rests("The model is other")
    chat.press("/retry\r")
    await chat.shows("› Continue.", "Working", "Enter steers")
    chat.press("/usr is full\t")
    await chat.shows("queued: /usr is full")
    chat.press("\x1b")
    await chat.rests("Paused. /continue")
    chat.press("/continue\r")
    await chat.rests("A folder.")
    last = model.requests[-1]
    assert (last["model"], last.texts("user")[-3:]) == ("other", ["Begin.", "Continue.", "/usr is full"])
    Image.new("RGB", (7, 5)).save(picture := io.BytesIO(), "PNG")
    model.add("Seen.", "Seen again.")
    await world.client.ask(session.id, "Look", images=[picture.getvalue()])
    await chat.rests("Seen.")
    chat.press(f"/rewind {(await world.client.rewind_points(session.id))[-1].seq}\r")
    await chat.shows("1  Conversation only")
    chat.press("1\r")
    await chat.shows("Images for your next message: 1", input_of("› Look"))
    chat.press(" closer\r")
    await chat.rests("Seen again.")
    resent = (await session.events("user/message"))[-1].body
    assert (resent.text, [block.type for block in resent.content]) == ("Look closer", ["text", "image"])


async def test_the_history_is_bounded_and_forgets_a_session_that_was_deleted_elsewhere(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    monkeypatch.setattr(drafts, "MAX_INPUTS", 3)
    (tmp_path / "chat-history").write_text("\n# 2026-01-01\n+Of the last release\n")
    async with await open_store(str(tmp_path / "store.db")) as store:
        for id, text in (("a", "Too old"), ("a", "Two\nlines"), ("b", "Private"), ("a", "Newest")):
            InputHistory(store, id).append_string(text)
        await StoredLog(store, "b").say("Private")
        await store.remove("b")
        await (history := InputHistory(store, "c")).fetch()
    assert [text async for text in history.load()] == ["Newest", "Two\nlines", "Of the last release"]
    assert len(list(tmp_path.rglob("*.input"))) == 2
