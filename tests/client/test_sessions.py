import asyncio
import json

import pytest
from temporalio.client import WorkflowExecutionStatus

from perdure import AgentClient, AgentStuck, Options, SetupError, UnknownSession, worker
from perdure.testing import Gate, call, hold
from perdure.workflows.plugin import Plugin
from support.processes import Server
from support.waiting import eventually
from support.world import World, unique


def said(request):
    return [text for text in request.texts("user") if text.endswith("?")]


async def test_a_closed_session_is_read_without_resuming_and_a_verb_resumes_it(world, agents, begin):
    world.model.add("One.", "Two.")
    id = await begin("One?")
    await agents.wait(id)
    await agents.close(id)
    handle = world.session(id).handle
    await handle.result()
    await agents.close(id)
    status = await agents.status(id)
    assert (status.phase, status.busy, status.last_answer) == ("closed", False, "One.")
    assert "One." in "".join([piece async for piece in agents.export(id)])
    assert (await handle.describe()).status == WorkflowExecutionStatus.COMPLETED
    assert (await agents.ask(id, "Two?")).turn == 2
    assert said(world.model.requests[1]) == ["One?", "Two?"]


async def test_a_terminated_run_is_not_shown_as_running(world, agents, begin):
    world.model.add(hold(gate := Gate(), "Half"), "Again.")
    id = await begin("One?")
    await gate.wait()
    await world.session(id).handle.terminate()
    listed = next(stored.status for stored in await agents.sessions() if stored.header.id == id)
    for status in (listed, await agents.status(id), await agents.wait(id)):
        assert (status.status, status.phase, status.busy) == ("idle", "closed", False)
        assert "terminated" in status.stalled
    assert (await agents.ask(id, "Two?")).answer == "Again."
    assert await world.session(id).endings() == ["interrupted", "completed"]


async def test_a_run_terminated_before_any_worker_saw_it_loses_nothing(world, temporal, services):
    agents = AgentClient(temporal, services.store, task_queue=unique("queue"))
    world.model.otherwise = "Yes."
    id = await agents.start("One?", options=Options(**world.options, preset=world.preset("local")))
    await agents.followup(id, "Two?")
    await world.session(id).handle.terminate()
    await agents.followup(id, "Three?")
    async with worker.running(temporal, services, task_queue=agents.task_queue):
        await agents.wait(id)
    assert sorted(said(world.model.requests[-1])) == ["One?", "Three?", "Two?"]


async def test_a_session_that_temporal_has_forgotten_resumes_and_a_send_outlasts_a_restart(
    world, begin, server, tmp_path
):
    world.model.add("One.", "Two.")
    id = await begin("One?")
    await world.client.wait(id)
    await world.session(id).handle.terminate()
    other = Server(server.command[0], tmp_path)
    try:
        await other.start()
        temporal = await type(world.temporal).connect(other.address)
        agents = AgentClient(temporal, world.store)
        other.kill()
        asking = asyncio.create_task(agents.ask(id, "Two?"))
        await other.start()
        async with worker.running(temporal, world.services):
            assert (await asking).answer == "Two."
    finally:
        other.kill()
    assert said(world.model.requests[1]) == ["One?", "Two?"]


async def test_a_run_that_cannot_replay_says_so_and_recover_keeps_its_signals(world, temporal, services):
    class Doomed(Plugin):
        pass

    world.model.otherwise = "Yes."
    async with World(temporal, services, unique("queue"), world.model, world.cwd) as own:
        agents = own.client
        async with worker.running(temporal, services, task_queue=own.queue):
            session = await own.run("One?", using=["local", Doomed])
        name = next(name for name, plugin in services.registry.plugins.items() if plugin.half is Doomed)
        del services.registry.plugins[name]
        async with worker.running(temporal, services, task_queue=own.queue):
            with pytest.raises(AgentStuck, match=f"{name}.*perdure recover {session.id}"):
                await agents.ask(session.id, "Two?")
            assert f"perdure recover {session.id}" in (await agents.status(session.id)).stalled
            await session.handle.terminate()
            with pytest.raises(SetupError, match=f"{name}.*perdure recover {session.id}"):
                await agents.ask(session.id, "Three?")
            assert await agents.recover(session.id) == [f"The session goes on without the plugin {name!r}."]
            assert (await agents.wait(session.id)).turn == 3
            await session.handle.terminate()
            await agents.ask(session.id, "Four?")
    assert said(world.model.requests[-1]) == ["One?", "Two?", "Three?", "Four?"]


async def test_status_says_when_nobody_serves_the_workspace(agents, begin):
    id = await begin(workspace="far-away")

    async def stalled():
        return "--workspace far-away" in ((await agents.status(id)).stalled or "")

    await eventually(stalled)


async def test_a_fork_shares_the_past_and_outlives_its_deleted_parent(world, agents, begin):
    world.model.otherwise = "Yes."
    id = await begin()
    await agents.ask(id, "One?")
    cut = (await agents.wait(id)).head.seq
    await agents.ask(id, "Two?")
    with pytest.raises(SetupError, match="no 9999"):
        await agents.fork(id, at=9999)
    with pytest.raises(SetupError, match="exists"):
        await agents.fork(id, new_id=id)
    fork = world.session(await agents.fork(id, at=cut)).id
    assert (await world.store.session(fork)).header.parent_session == id

    await agents.delete(id)
    await world.store.collect_garbage(older_than=3600)
    for use in (agents.status, agents.events, agents.cancel, agents.recover, agents.delete):
        with pytest.raises(UnknownSession):
            await use(id)
    await agents.ask(fork, "Three?")
    assert said(world.model.requests[-1]) == ["One?", "Three?"]

    await agents.start("Anew?", id=id, options=Options(**world.options, preset=world.preset("local")))
    assert (await agents.wait(id)).turn == 1
    assert said(world.model.requests[-1]) == ["Anew?"]


async def test_an_export_has_large_text_in_full_and_fences_that_hold(world, agents, begin):
    (world.cwd / "a.md").write_text("```\ninside\n```\n")
    world.model.add(call("read", file_path="a.md"), "Done.")
    message = "long " * 60_000 + "end"
    id = await begin(message, context_window=1_000_000)
    await agents.wait(id)
    markdown = "".join([piece async for piece in agents.export(id)])
    assert f"## User\n\n{message}\n" in markdown
    assert "\n````\n" in markdown
    events = [json.loads(line) async for line in agents.export(id, format="jsonl")]
    assert [event["seq"] for event in events] == list(range(len(events)))
    first = next(event for event in events if event["type"] == "user/message")
    assert first["data"]["content"] == [{"type": "text", "text": message}]


async def test_one_path_given_as_a_string_takes_back_that_file_alone(world, agents, begin):
    world.model.add(*(call("write", file_path=name, content="x") for name in ("a.py", "b.py")), "Done.")
    id = await begin("Go.", using=["local", "files", "checkpoints"])
    await agents.wait(id)
    assert (await agents.undo(id, paths="a.py")).restored == ("a.py",)
