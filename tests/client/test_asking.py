import asyncio
import contextlib
import io

import pytest
from PIL import Image

from perdure import (
    Adjustable,
    AgentClient,
    NotAnswered,
    Options,
    Prompt,
    SetupError,
    TooLarge,
    UnknownSession,
)
from perdure.client.connection import Connection
from perdure.client.starting import on_this_machine
from perdure.core.blobs import MAX_CONTENT_BYTES
from perdure.core.events import AnswerSet
from perdure.core.extension import hook
from perdure.core.messages import Text
from perdure.testing import Gate, call, error, hold, say
from perdure.workflows import hooks
from perdure.workflows.plugin import Plugin, command
from support.world import unique


async def behind_a_held_turn(world, begin, then=None):
    """An agent in mid-reply, and an `ask` that is queued behind that turn."""
    gate = Gate()
    world.model.add((then or say("First.")).after(gate))
    id = await begin("First?")
    await gate.wait()
    asking = asyncio.create_task(world.client.ask(id, Prompt(id="mine", text="Mine?")))
    await world.session(id).when(lambda status: status.queued)
    return id, gate, asking


async def test_ask_returns_the_answer_the_reason_and_the_usage_of_its_own_turn(world, agents, begin):
    (world.cwd / "a.txt").write_text("content")
    world.model.add(say("One.", usage=(7, 1)), call("read", file_path="a.txt"), say("Two.", usage=(20, 2)))
    id = await begin()
    assert (await agents.ask(id, "One?")).answer == "One."
    second = await agents.ask(id, "Two?")
    assert (second.answer, second.reason.kind, second.turn) == ("Two.", "completed", 2)
    assert second.usage.total_tokens == 22
    assert (await agents.wait(id)).usage.total_tokens == 30


async def test_asks_at_the_same_time_each_get_their_own_answer(world, agents, begin):
    world.model.otherwise = lambda request: request.texts("user")[-1].upper()
    id = await begin()
    outcomes = await asyncio.gather(*(agents.ask(id, word) for word in ("a", "b", "c", "d")))
    assert [outcome.answer for outcome in outcomes] == ["A", "B", "C", "D"]


async def test_a_failed_turn_is_an_outcome_and_what_waited_behind_it_is_parked(world, agents, begin):
    gate = Gate()

    def refuse_when_released(_):
        gate.reached.set()
        gate.released.wait(120)
        return error(400, "no good")

    world.model.add(refuse_when_released)
    id = await begin()
    first = asyncio.create_task(agents.ask(id, "First?"))
    await gate.wait()
    second = asyncio.create_task(agents.ask(id, "Second?"))
    await world.session(id).when(lambda status: status.queued)
    gate.release()
    assert "no good" in (await first).reason.failure.message
    with pytest.raises(NotAnswered, match="no good") as raised:
        await second
    assert raised.value.code == "PARKED"


async def test_waiting_until_idle_stops_at_the_turn_of_someone_else(world, agents, begin):
    world.model.add(say("Mine.").after(gate := Gate()), hold(Gate(), "Theirs"))
    id = await begin()
    asking = asyncio.create_task(agents.ask(id, "Mine?", until_idle=True))
    await gate.wait()
    await agents.followup(id, "Theirs?")
    gate.release()
    assert (await asking).answer == "Mine."


async def test_ask_raises_as_soon_as_its_message_is_removed(world, agents, begin):
    id, _, asking = await behind_a_held_turn(world, begin)
    await agents.remove(id, "mine")
    with pytest.raises(NotAnswered) as raised:
        await asking
    assert raised.value.code == "DISCARDED"


async def test_ask_follows_its_message_through_an_edit_and_a_promotion_to_a_steer(world, agents, begin):
    id, gate, asking = await behind_a_held_turn(world, begin)
    world.model.add(lambda request: f"Heard {request.texts('user')[-1]}")
    await agents.replace(id, "mine", "Edited?", target="next-step")
    await world.session(id).when(lambda status: status.inbox[0].target == "next-step")
    gate.release()
    outcome = await asking
    assert (outcome.answer, outcome.turn) == ("Heard Edited?", 1)


async def test_ask_does_not_hang_on_a_terminated_run_or_a_repeated_id(world, agents, begin):
    id, _, asking = await behind_a_held_turn(world, begin)
    await world.session(id).until("agent/inbox/spliced", 3)
    await world.session(id).handle.terminate()
    with pytest.raises(NotAnswered) as raised:
        await asking
    assert raised.value.code == "RUN_ENDED"
    with pytest.raises(NotAnswered) as raised:
        await agents.ask(id, Prompt(id="mine", text="Mine?"))
    assert raised.value.code == "DUPLICATE"


async def test_a_cancelled_turn_is_an_outcome_with_the_text_so_far(world, agents, begin):
    world.model.add(hold(Gate(), "Half"))
    id, streamed = await begin(), asyncio.Event()

    def notice(update):
        if any(getattr(chunk, "text", None) for chunk in getattr(update, "chunks", None) or ()):
            streamed.set()

    asking = asyncio.create_task(agents.ask(id, "Go.", on_update=notice))
    await streamed.wait()
    await agents.cancel(id)
    outcome = await asking
    assert (outcome.answer, outcome.reason.kind) == ("Half", "aborted")


async def test_a_message_of_32_mb_reaches_the_model_and_a_large_answer_comes_back_whole(world, agents, begin):
    message, answer = "é" + "x" * 32 * 2**20 + "!", "y" * 300_000 + "."
    world.model.add(lambda request: answer if request.texts("user")[-1] == message else "It differs.")
    id = await begin(context_window=100_000_000)
    with pytest.raises(TooLarge):
        await agents.followup(id, "x" * (MAX_CONTENT_BYTES + 1))
    assert (await agents.ask(id, message)).answer == answer
    assert await agents.last_answer(id) == answer
    assert (await world.session(id).handle.describe()).raw_info.history_size_bytes < 200_000


async def test_an_image_reaches_the_model_and_a_bad_one_is_refused_by_name(world, agents, begin):
    Image.new("RGB", (4096, 64), "red").save(path := world.cwd / "shot.png")
    (bad := world.cwd / "notes.png").write_text("text")
    world.model.add("Red.")
    id = await begin()
    with pytest.raises(SetupError, match=r"notes\.png: it is not a PNG"):
        await agents.followup(id, "See?", images=[bad])
    await agents.ask(id, "See?", images=[str(path)])
    assert "data:image/png;base64," in str(world.model.requests[0].messages)
    block = (await world.session(id).events("user/message"))[0].message.content[1]
    assert Image.open(io.BytesIO(await agents.blob(block.blob))).size == (2000, 31)


async def test_a_folder_may_be_named_from_here_or_from_home(world, monkeypatch):
    agents = AgentClient(Connection(world.temporal), world.store, task_queue=world.queue)
    options = Options(**world.options, preset=world.preset("local"))
    monkeypatch.setenv("HOME", str(world.cwd.parent))
    with contextlib.chdir(world.cwd):
        id = await agents.start(id=world.session(unique("agent")).id, options=options.replace(cwd="."))
    assert (await agents.wait_until_open(id)).cwd == str(world.cwd)
    assert await agents.start(id=id, options=Options(cwd=f"~/{world.cwd.name}")) == id


def test_a_folder_that_is_not_there_is_refused_before_a_local_session_starts(tmp_path):
    (tmp_path / "file").touch()
    options = Options(model="any", base_url="http://127.0.0.1/v1", cwd=str(tmp_path))
    mistakes = {
        "typo does not exist": {"add_dirs": ("typo",)},
        "file is not a folder": {"cwd": str(tmp_path / "file")},
        "~no-such-user does not exist": {"cwd": "~no-such-user"},
    }
    for cause, mistake in mistakes.items():
        with pytest.raises(SetupError, match=cause):
            on_this_machine(options.replace(**mistake))


async def test_starting_an_id_again_configures_it_but_refuses_another_folder(world, agents, begin, tmp_path):
    world.model.otherwise = "Yes."
    id = await begin("One.")
    await agents.wait(id)
    await agents.start("Two.", id=id, options=Options(model="other", base_url=world.model.base_url))
    await agents.wait(id)
    await agents.configure(id, Adjustable(model="third", base_url=world.model.base_url))
    await agents.ask(id, "Three.")
    assert [request["model"] for request in world.model.requests] == ["scripted", "other", "third"]
    with pytest.raises(SetupError, match="cannot change"):
        await agents.start("Four.", id=id, options=Options(cwd=str(tmp_path)))


async def test_an_answer_that_a_plugin_sets_takes_the_place_of_the_models_text(world, agents, begin):
    class Tidy(Plugin):
        @hook(hooks.TURN_STOPPING)
        async def tidy(self, turn: int) -> None:
            self.agent.log.emit(AnswerSet(content=(Text(text="{}"),)))

    world.model.add("Here it is: {}")
    id = await begin(using=["local", Tidy])
    assert (await agents.ask(id, "JSON?")).answer == await agents.last_answer(id) == "{}"


async def test_a_command_returns_its_result(agents, begin):
    class Echo(Plugin):
        @command("echo")
        def echo(self, args: str) -> str:
            return args * 2

    id = await begin(using=["local", Echo])
    assert (await agents.command(id, "echo", "ab")).text == "abab"
    assert (await agents.command(id, "nope")).kind == "error"


async def test_bad_input_is_refused_with_its_cause_and_starts_no_session(world, agents, begin):
    with pytest.raises(UnknownSession, match="nobody"):
        await agents.followup("nobody", "Hello?")
    with pytest.raises(UnknownSession):
        await anext(agents.follow("nobody"))
    with pytest.raises(SetupError, match="cannot be an id"):
        await agents.start(id="two words")
    with pytest.raises(SetupError, match="empty"):
        await agents.start(" \n")
    id = await begin(cwd=str(world.cwd / "missing"))
    with pytest.raises(SetupError, match="missing"):
        await agents.ask(id, "Hello?")
    assert await agents.head(id) is None
