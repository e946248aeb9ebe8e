from perdure.testing import Gate, call, say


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
