"""`perdure acp` as an editor uses it."""

import asyncio
import base64
import io
import json
import os

import acp
import pytest
from acp import schema
from PIL import Image

from perdure.testing import Gate, call, calls, error, hang_up, hold, say
from support.editor import FORMS, Editor, outside
from support.waiting import eventually

COLOURS = {"id": "colour", "question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}
KEY = "q7Zp2LmX9vR4tKw8Bn3Y"
NAME = {"id": "name", "question": "What name?"}


def picture():
    Image.new("RGB", (4, 4), "red").save(file := io.BytesIO(), "PNG")
    return schema.ImageContentBlock(data=base64.b64encode(file.getvalue()).decode(), mime_type="image/png")


async def test_an_editor_killed_in_a_turn_loads_it_whole_and_follows_the_rest(world, model, open_editor):
    streaming, last = Gate(), Gate()
    model.add(
        calls(outside("echo one >> count"), text="First.", reasoning="Hm."),
        hold(streaming, "Sec", calls(outside("echo two >> count"), text="ond.")),
        hold(last, "All ", say("done.")),
    )
    first = await open_editor()
    unused = (await first.new()).session_id
    await first.new()
    prompt = first.send("Count.")
    asked = await first.request()
    assert "echo one >> count" in asked.tool_call.content[0].content.text
    assert [(one.option_id, one.kind) for one in asked.options[:2]] == [
        ("once", "allow_once"),
        ("session", "allow_always"),
    ]
    asked.choose("once")
    await first.shows("Sec")
    first.process.kill()
    with pytest.raises(ConnectionError):
        await prompt
    assert await world.store.session(unused) is None
    streaming.release()
    await world.session(first.id).until("person/asked", 2)

    second = await open_editor()
    (listed,) = (await second.agent.list_sessions(cwd=second.cwd)).sessions
    await second.load(listed.session_id)
    title = asked.tool_call.title
    so_far = [
        ("user", "Count."),
        ("thought", "Hm."),
        ("agent", "First."),
        ("card", "bash: echo one >> count", "completed"),
        ("card", title, "completed"),
        ("agent", "Second."),
    ]
    assert second.thread == [
        *so_far,
        ("card", "bash: echo two >> count", "in_progress"),
        ("card", title, "pending"),
    ]
    again = await second.request()
    kinds = [one.get("method") for one in second.received]
    assert None not in kinds[kinds.index("session/request_permission") :], "it asked before it responded"
    again.choose("once")
    await second.shows("All ")
    assert await second.close() == 0

    third = await open_editor()
    await third.load(first.id)
    await third.shows("All ")
    last.release()
    await third.shows("done.")
    assert await third.send("/status") == "end_turn"
    *cards, (_, ending) = third.thread
    assert cards == [*so_far, ("card", "bash: echo two >> count", "completed"), ("card", title, "completed")]
    assert ending.startswith("All done.\n\n") and ending.count("All") == 1
    assert (world.cwd / "count").read_text() == "one\ntwo\n"


async def test_a_turn_takes_files_and_images_and_shows_diffs_places_and_a_plan(world, model, open_editor):
    (poem := world.cwd / "a poem.txt").write_text("".join(f"line {n}\n" for n in range(1, 21)))
    (world.cwd / ".env").write_text(f"STRIPE_KEY={KEY}\n")
    model.add(
        calls(
            call("todo_write", todos=[{"content": "Mend it", "status": "in_progress"}]),
            call("read", file_path=poem.name, offset=9),
            call("edit", file_path=poem.name, old_string="line 10", new_string="ten"),
            call("read", file_path="missing"),
        ),
        hang_up("It is "),
        "It is mended.",
    )
    editor = await open_editor()
    await editor.new()
    link = schema.ResourceContentBlock(name="poem", uri=f"{poem.as_uri()}#L3:4")
    buffer = schema.TextResourceContents(uri="file:///notes.md", text=f"not saved yet: {KEY}")
    secrets = schema.TextResourceContents(
        uri=(world.cwd / ".env").as_uri(), text="NEW_TOKEN=only-in-the-buffer"
    )
    embedded = schema.EmbeddedResourceContentBlock(resource=buffer)
    refused = schema.EmbeddedResourceContentBlock(resource=secrets)
    assert await editor.send("Mend", link, "with", embedded, refused, picture()) == "end_turn"

    sent = json.dumps(model.requests[0].body["messages"])
    assert "not saved yet" in sent and "data:image/" in sent
    assert "[masked:STRIPE_KEY:" in sent and "it holds secrets" in sent
    logged = json.dumps([event.to_data() for event in await world.session(editor.id).events()])
    assert not any(secret in sent + logged for secret in (KEY, "only-in-the-buffer"))
    assert "line 4" in sent and "line 5" not in sent
    assert [who for who, *_ in editor.thread if who == "user"] == []
    said = "".join(text for who, text, *_ in editor.thread if who == "agent")
    assert said.count("It is") == 1 and said.endswith("mended.") and "Mend it" not in said
    _, read, edit, missing = editor.updates("tool_call")
    ends = {one["toolCallId"]: one for one in editor.updates("tool_call_update")}
    assert (read["kind"], read["locations"]) == ("read", [{"path": str(poem), "line": 9}])
    assert (edit["kind"], ends[missing["toolCallId"]]["status"]) == ("edit", "failed")
    edited = ends[edit["toolCallId"]]
    around = "line 7\nline 8\nline 9\n{}\nline 11\nline 12\nline 13\n".format
    diff = {"type": "diff", "path": str(poem), "oldText": around("line 10"), "newText": around("ten")}
    assert (edited["content"], edited["locations"]) == ([diff], [{"path": str(poem), "line": 10}])
    entry = {"content": "Mend it", "status": "in_progress", "priority": "medium"}
    assert editor.updates("plan")[-1]["entries"] == [entry]

    editor.received.clear()
    await editor.load(editor.id)
    who, typed = editor.thread[0]
    assert who == "user" and "not saved yet" in typed and typed.endswith("[image]")


async def test_modes_commands_and_stopping(world, model, open_editor):
    (skill := world.cwd / ".agents/skills/greet").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: greet\ndescription: Greets.\n---\nSay hello warmly.")
    (world.cwd / ".claude/commands").mkdir(parents=True)
    (world.cwd / ".claude/commands/tidy.md").write_text("Tidy $ARGUMENTS.")
    slow = Gate()
    model.add("Hello.", call("exit_plan_mode", plan="# Paint\nIn red."), hold(slow, "Painting"), error(401))
    editor = await open_editor()
    modes = (await editor.new()).modes
    assert (modes.current_mode_id, len(modes.available_modes)) == ("workspace-write", 4)
    assert await editor.send("/greet Ada") == "end_turn"
    assert [one.get("method") for one in editor.received[:2]] == [None, None], "it told before it responded"
    offered = {one["name"] for one in editor.updates("available_commands_update")[-1]["availableCommands"]}
    assert offered >= {"greet", "tidy", "compact", "status"}
    assert "Say hello warmly." in json.dumps(model.requests[-1].body)
    ((who, said),) = editor.thread
    assert who == "agent" and said.split()[-2:] == ["greet.", "Hello."]
    with pytest.raises(acp.RequestError, match="Did you mean /compact"):
        await editor.send("/compcat")

    for mode in ("read-only", "plan"):
        await editor.agent.set_session_mode(editor.id, mode)
    with pytest.raises(acp.RequestError, match="the mode is one of"):
        await editor.agent.set_session_mode(editor.id, "wild")
    prompt = editor.send("Plan it.")
    review = await editor.request()
    assert (review.tool_call.kind, review.tool_call.content[0].content.text) == (
        "switch_mode",
        "# Paint\nIn red.",
    )
    review.choose("approve")
    await editor.shows("Painting")
    steer = editor.send("In blue.")
    session = world.session(editor.id)
    await session.when(lambda status: status.queued)
    await editor.agent.cancel(editor.id)
    assert await asyncio.gather(prompt, steer) == ["cancelled", "cancelled"]
    assert (await session.rest()).queued == 0
    told = [one["currentModeId"] for one in editor.updates("current_mode_update")]
    assert told == ["workspace-write", "read-only", "plan", "read-only"]
    with pytest.raises(acp.RequestError, match="scripted failure"):
        await editor.send("Again.")
    model.add("Done.")
    assert await editor.send("/retry") == "end_turn"
    assert editor.thread[-1] == ("agent", "Done.")


async def test_questions_are_answered_in_text_in_a_form_or_elsewhere(world, model, open_editor):
    ask = call("ask_user_question", questions=[COLOURS, NAME])
    model.add(ask, ask, outside("true"), "Thanks.")
    plain = await open_editor()
    await plain.new()
    assert await plain.send("Ask me.") == "end_turn"
    assert "2. Blue" in plain.thread[-1][1]
    assert await plain.send("2") == "end_turn"
    assert await plain.send("Ada") == "end_turn"
    await plain.close()

    editor = await open_editor(abilities=FORMS)
    await editor.load(plain.id)
    form = await editor.request()
    assert [one.const for one in form.mode.requested_schema.properties["0"].one_of] == ["Red", "Blue"]
    form.response.set_result(schema.AcceptElicitationResponse(content={"0": "Red", "1-own": "Bo"}))
    dismissed = await editor.request()
    prompt = editor.send("And hurry.")
    session = world.session(editor.id)
    await session.when(lambda status: status.queued)
    dismissed.choose(None)
    assert await prompt == "cancelled"
    prompt = editor.send("Well?")
    approval = await editor.request()
    await session.when(lambda status: status.queued == 2)
    await world.client.answer(editor.id, approval.tool_call.tool_call_id, choice="reject")
    assert await prompt == "end_turn"
    await eventually(approval.response.cancelled, "the request to be taken back")
    assert editor.thread[-2:] == [("card", approval.tool_call.title, "completed"), ("agent", "Thanks.")]
    assert [json.loads(result.message.text)["answers"] for result in (await session.results())[:2]] == [
        [{"id": "colour", "selected": [colour]}, {"id": "name", "selected": [], "custom": name}]
        for colour, name in (("Blue", "Ada"), ("Red", "Bo"))
    ]


async def test_the_question_of_a_terminated_run_is_taken_back_and_not_asked_again(world, model, open_editor):
    model.add(outside("true"), "Back.")
    editor = await open_editor()
    await editor.new()
    prompt, asked = editor.send("Go."), await editor.request()
    await world.session(editor.id).handle.terminate()
    with pytest.raises(acp.RequestError, match="another message resumes it"):
        await prompt
    await eventually(asked.response.cancelled, "the request to be taken back")
    editor.received.clear()
    await editor.load(editor.id)
    assert await editor.send("Go on.") == "end_turn"
    assert "session/request_permission" not in [one.get("method") for one in editor.received]
    assert editor.thread[1] == ("card", "bash: true", "failed")


async def test_an_unused_panel_leaves_no_session_unless_another_editor_has_loaded_it(world, open_editor):
    first, second = await open_editor(), await open_editor()
    unused, loaded = [(await first.new()).session_id for _ in range(2)]
    await second.load(loaded)
    assert await first.close() == 0
    assert await world.store.session(unused) is None
    assert await world.store.session(loaded)


async def test_with_no_model_the_editor_is_told_what_to_do_and_no_stack_starts(tmp_path):
    editor = await Editor(os.environ | {"PERDURE_HOME": str(tmp_path)}, tmp_path).connect()
    with pytest.raises(acp.RequestError, match=r"(?s)No model is chosen.*perdure login"):
        await editor.new()
    assert await editor.close() == 0
    assert not list(tmp_path.rglob("server.log"))
