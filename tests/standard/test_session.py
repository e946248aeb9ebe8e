"""The todo list, images, and the commands that rename a session and switch its model."""

import base64
import io

from PIL import Image

from perdure.testing import Gate, ScriptedModel, call, calls, say

ALL = ["jobs", "images", "web", "todo", "questions", "plan", "goals", "schedule", "title", "switch"]


async def test_the_todo_list_shows_in_the_status_and_the_temporal_ui_until_the_next_turn(world, model):
    gate = Gate()
    todos = [{"content": "Read", "status": "completed"}, {"content": "Écrire", "status": "in_progress"}]
    model.add(call("todo_write", todos=todos), call("todo_write", todos=[{"content": "x", "status": "done"}]))
    model.add(*[call("todo_write", todos="none") for _ in range(4)], say("Done.").after(gate), "Hello.")
    session = await world.start("Go.", using=["todo"], history={"events": 30})
    await gate.wait()
    assert len(await session.histories()) > 1
    assert (await session.status()).plugins == {"todo": {"todos": todos}}
    metadata = await session.handle.query("__temporal_workflow_metadata")
    assert "[>] Écrire" in metadata.current_details
    gate.release()
    assert [result.error is None for result in await session.results()] == [True, *[False] * 5]
    assert (await session.ask()).plugins == {}


async def test_features_that_are_not_used_cost_no_event_activity_or_timer(world, model):
    async def trace(*plugins):
        model.add(call("bash", command="true"), "Done.")
        session = await world.run(using=["local", "shell", *plugins])
        await session.signal("close")
        await session.handle.result()
        [history] = await session.histories()
        activities = [e.activity_task_scheduled_event_attributes.activity_type.name for e in history.events]
        timers = sum(e.HasField("timer_started_event_attributes") for e in history.events)
        return await session.types(), list(filter(None, activities)), timers

    assert await trace(*ALL) == await trace()


async def test_an_image_reaches_the_model_scaled_down_and_other_files_are_named_as_such(world, model):
    Image.new("RGB", (4096, 100), "red").save(world.cwd / "Écran large.PNG")
    (world.cwd / "notes.png").write_text("not an image")
    names = ["Écran large.PNG", "notes.png", "missing.png", "."]
    model.add(calls(*(call("read_image", file_path=name) for name in names)), "It is red.")
    session = await world.run(using=["local", "images"])
    codes = [result.error and result.error.code for result in await session.results()]
    assert codes == [None, "INVALID_IMAGE", "FS_NOT_FOUND", "FS_NOT_REGULAR_FILE"]
    [url] = [
        part["image_url"]["url"] for part in model.requests[1].messages[-1]["content"] if "image_url" in part
    ]
    image = Image.open(io.BytesIO(base64.b64decode(url.removeprefix("data:image/png;base64,"))))
    assert (image.size, image.getpixel((0, 0))) == ((2000, 49), (255, 0, 0))


async def test_read_image_says_so_when_the_model_cannot_see(configured, model):
    world = await configured(providers={"blind": {"base_url": model.base_url, "accepts_images": False}})
    Image.new("RGB", (8, 8)).save(world.cwd / "a.png")
    model.add(call("read_image", file_path="a.png"), "I cannot.")
    await world.run(using=["local", "images"])
    assert "does not accept images" in model.requests[1].texts("tool")[0]


async def test_a_session_is_renamed_and_switched_to_another_model_by_commands(world, model):
    model.add("Hello.")
    session = await world.run("Say hello.", using=["title", "switch"])
    done = await world.cli("command", session.id, "rename", "Café", " menu")
    assert (done.returncode, done.stdout) == (0, "Renamed to: Café menu\n")
    for name, args, cause in [("rename", "", "give a title"), ("model", "nowhere/x", "not a provider")]:
        refused = await world.client.command(session.id, name, args)
        assert refused.kind == "error" and cause in refused.text
    assert (await world.client.command(session.id, "model")).text == "The model is scripted."

    with ScriptedModel(["Hello again."]) as other:
        await world.client.command(session.id, "model", f"other {other.base_url}")
        await world.client.command(session.id, "effort", "High")
        status = await session.ask()
        assert (other.requests[0]["model"], other.requests[0]["reasoning_effort"]) == ("other", "high")
    assert (status.title, status.model) == ("Café menu", "other")
