import pytest

from perdure.core.errors import PerdureError, SetupError
from perdure.testing import Gate, call, hold

PLUGINS = ["local", "checkpoints", "files", "compaction", "todo", "rewind"]
TODOS = [{"content": "Unwanted work", "status": "pending"}]


async def test_a_rewind_drops_the_later_conversation_with_what_plugins_knew_of_it(world, model):
    client, file = world.client, world.cwd / "b.txt"
    model.add(call("write", file_path="a.txt", content="1"), "One. " * 400)
    model.add(call("write", file_path="b.txt", content="2"), call("todo_write", todos=TODOS), "Two.")
    session = await world.run("First.", using=PLUGINS)
    assert "todo" in (await session.ask("Unwanted.")).plugins
    id, (first, second) = session.id, await client.rewind_points(session.id)
    with pytest.raises(SetupError, match="no message of yours"):
        await client.rewind(id, to=second.seq + 1)

    rewound = await client.rewind(id, to=second.seq, scope="conversation")
    assert (rewound.message.text, rewound.undone, file.read_text()) == ("Unwanted.", None, "2")
    assert "todo" not in (await session.rest()).plugins and await client.rewind_points(id) == [first]
    model.add(call("write", file_path="b.txt", content="blind"), hold(gate := Gate(), "Three."))
    await session.signal("followup", "Instead.")
    await gate.wait()
    with pytest.raises(PerdureError, match="at work"):
        await client.rewind(id, to=first.seq)
    gate.release()
    await session.rest()
    seen = model.requests[-1].text
    assert "One." in seen and "Instead." in seen and "Unwanted" not in seen
    assert (await session.results())[-1].error.code == "FS_NOT_OBSERVED"

    model.add("A summary.", "Four.")
    assert "Compacted" in (await client.command(id, "compact")).text
    await session.ask("Last.")
    assert "First." in model.requests[-1].text and "Unwanted" not in model.requests[-1].text
    with pytest.raises(PerdureError, match="summarised"):
        await client.rewind(id, to=first.seq)
    assert file.exists()

    shown = await client.preview_rewind(id, to=first.seq)
    await client.undo(id, paths=["b.txt"])
    with pytest.raises(PerdureError, match="no longer those"):
        await client.rewind(id, to=first.seq, scope="files", expect=shown.fingerprint)
    assert (world.cwd / "a.txt").exists()


async def test_context_that_a_dropped_turn_withdrew_is_withdrawn_again(world, model):
    model.otherwise = "Yes."
    (rules := world.cwd / "AGENTS.md").write_text("Use tabs.")
    session = await world.run("First.", using=["local", "instructions", "rewind"])
    rules.unlink()
    await session.ask("Second.")
    withdrawal = model.requests[-1].texts("user")[-1]
    second = (await world.client.rewind_points(session.id))[-1]
    await world.client.rewind(session.id, to=second.seq, scope="conversation")
    await session.ask("Instead.")
    assert withdrawal != "Second." and model.requests[-1].texts("user")[-1] == withdrawal


async def test_no_file_goes_back_while_a_subagent_is_at_work(world, model):
    gate, delegate = Gate(), call("subagent", prompt="Look.", description="Scout", run_in_background=True)
    model.add(call("write", file_path="a.txt", content="1"), delegate)
    model.otherwise = lambda request: "Waiting." if "Begin." in request.text else hold(gate)
    session = await world.start(using=[*PLUGINS, "subagents"])
    await session.signal("followup", "Begin.")
    await session.until("turn/end")
    [point] = await world.client.rewind_points(session.id)
    with pytest.raises(PerdureError, match="at work"):
        await world.client.rewind(session.id, to=point.seq)
    assert (world.cwd / "a.txt").exists()
    gate.release()


async def test_the_command_names_what_cannot_be_restored_before_it_acts(world, model):
    with (world.cwd / "data.bin").open("wb") as large:
        large.truncate(30 * 2**20)
    model.add(call("bash", command="rm data.bin"), "Gone.")
    session = await world.run(using=[*PLUGINS, "shell"])
    [point] = await world.client.rewind_points(session.id)
    done = await world.cli("rewind", session.id, "--to", str(point.seq))
    assert done.returncode == 1 and "lost      data.bin" in done.stderr
    assert await world.client.rewind_points(session.id) == [point]


async def test_the_command_shows_the_files_first_and_a_fork_recovers_what_was_dropped(world, model):
    model.add(call("write", file_path="a.txt", content="1"), "Wrote it.", "Anew.", "Still here.")
    session = await world.run("Write\nit.", using=PLUGINS)
    end = (await session.rest()).head.seq
    flag, seq, gist = (await world.cli("rewind", session.id)).stdout.split(maxsplit=2)
    assert gist == "Write it.\n"
    done = await world.cli("rewind", session.id, flag, seq)
    assert (done.returncode, done.stdout) == (1, "") and "a.txt" in done.stderr
    assert (world.cwd / "a.txt").exists()

    await world.client.close(session.id)
    await session.handle.result()
    done = await world.cli("rewind", session.id, flag, seq, "--yes")
    assert (done.returncode, done.stdout) == (0, "Write\nit.\n") and not (world.cwd / "a.txt").exists()
    await session.ask("Again.")
    assert "Again." in model.requests[-1].text and "a.txt" not in model.requests[-1].text

    fork = world.session(await world.client.fork(session.id, at=end))
    await fork.ask()
    assert "Wrote it." in model.requests[-1].text
    [row] = [row for row in (await world.cli("ls")).stdout.splitlines() if row.startswith(fork.id)]
    assert row.endswith("(fork) Write it.")
