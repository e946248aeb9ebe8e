"""A working folder that is renamed or deleted under its agent."""

import shutil
from itertools import takewhile

import pytest

from perdure.core.errors import PerdureError
from perdure.testing import Gate, call, calls
from support.gates import codes

PLUGINS = ["local", "spill", "files", "shell", "checkpoints", "sandbox"]


async def test_a_renamed_folder_stops_the_turn_and_the_session_can_follow_it(world, model):
    gate, moved = Gate(), world.cwd.with_name("new place")
    late = calls(call("write", file_path="sub/b.txt", content="b"), call("bash", command="touch c"))
    model.add(call("write", file_path="a.txt", content="a"), late.after(gate))
    session = await world.start("Write.", using=PLUGINS)
    await gate.wait()
    world.cwd.rename(moved)
    gate.release()
    failure = (await session.rest()).last_reason.failure
    assert failure.code == "FOLDER_MISSING" and f"perdure relocate {session.id}" in failure.message
    assert await codes(session) == [None, "FOLDER_MISSING", "FOLDER_MISSING"]
    for look in (world.client.changes, world.client.undo):
        with pytest.raises(PerdureError, match="moved or deleted"):
            await look(session.id)
    with pytest.raises(PerdureError, match="No such file"):
        await world.client.relocate(session.id, world.cwd)
    assert not world.cwd.exists()

    world.cwd = moved.parent
    assert (await world.cli("relocate", session.id, "new place")).stdout == f"The session works in {moved}.\n"
    await world.client.close(session.id)
    await world.client.wait(session.id)
    model.add(late, "Done.")
    assert (await world.client.ask(session.id, "Go on.")).answer == "Done."
    assert f"is now {moved}" in model.requests[-1].text
    assert (await world.client.undo(session.id)).restored == ("a.txt", "c", "sub/b.txt")
    assert list(moved.iterdir()) == []


async def test_a_message_that_follows_the_signal_is_for_the_new_place_and_so_is_a_subagents(world, model):
    model.add(call("subagent", prompt="Stand by.", run_in_background=True))
    model.otherwise = "ok"
    session = await world.run(using=[*PLUGINS, "subagents"])
    child = (await session.until("subagent/started")).data["id"]
    shutil.rmtree(world.cwd)
    (moved := world.cwd.with_name("clone")).mkdir()

    def script(request):
        news = takewhile(lambda message: message["role"] != "assistant", reversed(request.messages))
        asked = str([message["content"] for message in news if message["role"] == "user"])
        if "Both write." in asked:
            again = call("send_message", subagent_id=child, message="Write yours.")
            return calls(call("write", file_path="parent", content=""), again)
        return call("write", file_path="child", content="") if "Write yours." in asked else "ok"

    model.otherwise = script
    await session.signal("relocate", str(moved))
    assert (await session.ask("Both write.")).cwd == str(moved)
    assert sorted(path.name for path in moved.iterdir()) == ["child", "parent"]
    assert not world.cwd.exists()
