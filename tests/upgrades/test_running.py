"""Agents that a release's own worker began must go on under this code, from where they are."""

import signal
import tarfile
from pathlib import Path

import pytest

from perdure.client.agents import AgentClient
from perdure.store import open_store
from perdure.testing import call
from support.invariants import check_log
from support.processes import WorkerProcess
from support.waiting import eventually
from support.world import World, unique

RELEASES = sorted((Path(__file__).parent / "releases").glob("*.tar.xz"))
COMMAND = "echo once >> ran; until [ -e go ]; do sleep 0.1; done; echo the real result"
QUESTION = {"id": "tea", "question": "Which tea?", "options": [{"label": "Green"}, {"label": "Black"}]}
CALLS = {
    "Rest.": [call("write", file_path="note.txt", content="kept")],
    "Run.": [call("bash", command=COMMAND)],
    "Ask.": [call("get_goal", unknown=1), call("ask_user_question", questions=[QUESTION])],
}


def script(request):
    (task,) = CALLS.keys() & set(request.texts("user"))
    results = request.texts("tool")
    return CALLS[task][len(results)] if len(results) < len(CALLS[task]) else f"Got: {results[-1]}"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name.partition(".")[0])
async def test_agents_at_rest_in_a_command_and_at_a_question_go_on(
    release, temporal, services, model, tmp_path
):
    with tarfile.open(release) as archive:
        archive.extractall(tmp_path / "release", filter="data")
    model.otherwise = script
    world = World(temporal, services, unique("queue"), model, tmp_path / "work")
    env = world.env | {"PERDURE_HOME": str(tmp_path / "home")}
    old = WorkerProcess(env | {"PYTHONPATH": str(tmp_path / "release")}, tmp_path / "old.log")
    new = WorkerProcess(env, tmp_path / "new.log")
    old.start()
    try:
        resting = await world.run("Rest.", history={"idle_seconds": 1})
        running, asking = await world.start("Run."), await world.start("Ask.")
        await asking.when(lambda status: status.questions)
        await eventually((world.cwd / "ran").exists, "the command to start")
        await running.signal("followup", "Queued before the upgrade.")
        await running.when(lambda status: status.queued)

        async def continued():
            return len(await resting.histories()) > 1

        await eventually(continued, "the resting agent to continue as new")
        first = release.name == "v1.tar.xz"  # It had no /relocate, and let unknown arguments pass.
        assert ("relocate" not in [command.name for command in (await resting.status()).commands]) == first
        old.kill(signal.SIGTERM)

        new.start()
        world.store = await open_store(str(tmp_path / "home" / "store.db"))
        (world.cwd / "go").touch()
        await asking.signal("answer", "Green")
        await resting.signal("followup", "Still there?")
        assert "note.txt" in (await resting.rest()).last_answer
        assert "the real result" in (await running.rest()).last_answer
        assert "Green" in (await asking.rest()).last_answer
        assert (world.cwd / "ran").read_text() == "once\n"
        for session, turns in ((resting, 2), (running, 2), (asking, 1)):
            check_log(await session.events())
            assert await session.endings() == ["completed"] * turns
            failed = [result.name for result in await session.results() if result.error]
            assert failed == ["get_goal"] * (session is asking and not first)

        client = AgentClient(temporal, world.store, task_queue=world.queue)
        assert (await client.undo(resting.id, paths=["note.txt"])).restored == ("note.txt",)
    finally:
        (world.cwd / "go").touch()
        old.kill()
        new.kill()
        await world.__aexit__()
        if world.store is not services.store:
            await world.store.close()
