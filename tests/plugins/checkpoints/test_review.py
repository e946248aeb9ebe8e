import random
import shlex

import pytest

from perdure.activities.workspace.cleanup import sweep
from perdure.activities.workspace.folders import SessionFolder
from perdure.core.errors import PerdureError
from perdure.testing import call
from support.folders import picture, sh
from support.waiting import eventually

FILES = {"plugin": "files", "config": {"read_before_edit": False}}
PLUGINS = ["local", "worktree", "checkpoints", FILES, "shell"]


def bash(command):
    return call("bash", command=command)


def random_call(chance):
    name, other = chance.sample(["a.txt", "src/b.py", "src/deep/c d.md", "é.bin"], 2)
    path, target = shlex.quote(name), shlex.quote(other)
    return chance.choice(
        [
            call("write", file_path=name, content=f"x = {chance.random()}\n"),
            call("edit", file_path=name, old_string="x", new_string="xx", replace_all=True),
            bash(f"printf 'x\\r\\n\\377{chance.random()}' >> {path}"),
            bash(f"chmod {chance.choice([600, 640, 755])} {path}"),
            bash(f"mv {path} {target}"),
            bash(f"ln -sfn {path} link"),
            bash("rm -r src; exit 1"),
        ]
    )


@pytest.mark.parametrize("seed", [1, 2])
async def test_undoing_to_a_random_step_gives_back_its_bytes_and_modes(world, model, seed):
    chance, pictures = random.Random(seed), []
    sh(world.cwd, "mkdir -p src/deep; printf 'x\\r\\n' > a.txt; echo x > src/b.py; chmod 750 src/b.py")

    def looking_first(reply):
        return lambda _: pictures.append(picture(world.cwd)) or reply

    model.add(*(looking_first(random_call(chance)) for _ in range(14)), looking_first("Done."))
    session = await world.run(using=PLUGINS)
    starts = await session.events("step/start")
    assert len({repr(seen) for seen in pictures}) > 5
    for step in [*sorted(chance.sample(range(1, 14), 3), reverse=True), 0]:
        assert (await world.client.undo(session.id, to=starts[step].seq)).conflicts == ()
        assert picture(world.cwd) == pictures[step]


async def test_the_command_line_shows_the_diff_and_undoes_a_path_and_the_agent_is_told(world, model):
    sh(world.cwd, "printf 'old\\r\\n' > kept; cp -r . ../copy")
    model.add(bash("printf 'new\\r\\n' > kept; mkdir d; echo 1 > 'd/it is'"), "Done.", "I see.")
    session = await world.run()
    await world.client.close(session.id)
    await session.handle.result()
    patch = await world.client.diff(session.id)
    (world.cwd.parent / "patch").write_bytes(patch)
    sh(world.cwd.parent / "copy", "git apply ../patch")
    assert picture(world.cwd.parent / "copy") == picture(world.cwd)
    assert (await world.cli("diff", session.id)).stdout == patch.decode().replace("\r\n", "\n")

    undone = await world.cli("undo", session.id, "d")
    assert (undone.returncode, undone.stdout) == (0, "restored  d/it is\n")
    assert [path.name for path in world.cwd.iterdir()] == ["kept"]
    assert (await world.client.command(session.id, "diff")).text == "modified  kept  (+1 -1)"
    await session.ask()
    assert any("took back" in text and "d/it is" in text for text in model.requests[2].texts("user"))
    assert (await world.client.redo(session.id)).restored == ("d/it is",)
    for wrong, cause in [({"paths": ["../copy"]}, "outside"), ({"to": 10**6}, "no event")]:
        with pytest.raises(PerdureError, match=cause):
            await world.client.undo(session.id, **wrong)

    kept = SessionFolder.of(session.id).path
    assert list(kept.glob("checkpoints-*"))
    await world.client.delete(session.id)
    await sweep(world.store)
    assert not kept.exists()


async def test_a_cancelled_commands_changes_count_and_undo_is_refused_until_then(world, model):
    model.add(bash("trap 'echo 1 > dying; exit' TERM; echo 1 > early; sleep 600 & wait"))
    session = await world.start("Go.", using=PLUGINS)
    await eventually((world.cwd / "early").exists)
    with pytest.raises(PerdureError, match="at work"):
        await world.client.undo(session.id)
    await session.signal("cancel")
    await session.rest()
    (world.cwd / "mine").touch()
    assert (await world.client.undo(session.id)).restored == ("dying", "early")


async def test_what_a_command_changes_while_the_worker_is_dead_is_the_agents(mortal, model):
    model.add(bash("touch early; until [ -e ../go ]; do sleep 0.05; done; touch late"), "Done.")
    session = await mortal.start("Go.", using=PLUGINS)
    await eventually((mortal.cwd / "early").exists)
    mortal.worker.kill()
    (mortal.cwd.parent / "go").touch()
    await eventually((mortal.cwd / "late").exists)
    mortal.worker.start()
    await session.rest()
    assert [file.path for file in (await mortal.client.changes(session.id)).files] == ["early", "late"]


async def test_in_a_sandboxed_worktree_a_subagents_changes_are_its_parents_too(world, model):
    sh(world.cwd, "git init -q; git commit -q --allow-empty -m first")
    commit = "touch parent; git add .; git -c user.name=a -c user.email=a commit -qm second"
    delegate = call("subagent", prompt="Touch it.", run_in_background=False)
    model.add(bash(commit), delegate, bash("touch child"), "Touched.", "Done.")
    parent = await world.run(worktree=True)
    assert sh(world.cwd, f"git log --format=%s perdure/{parent.id}; ls") == "second\nfirst\n"
    sessions = await world.store.sessions()
    (child,) = (stored.header.id for stored in sessions if stored.header.parent_session == parent.id)
    assert [file.path for file in (await world.client.changes(child)).files] == ["child"]
    points = (await world.client.changes(parent.id)).checkpoints
    assert [(point.step, point.tool) for point in points] == [(1, "bash"), (2, "bash")]
    assert (await world.client.undo(parent.id, to=points[1].seq - 1)).restored == ("child",)


async def test_reading_takes_no_checkpoint_and_a_missing_git_is_one_notice(world, model, monkeypatch):
    (world.cwd / "a").touch()
    write = call("write", file_path="a", content="1"), call("write", file_path="b", content="2")
    model.add(call("read", file_path="a"), "Read.", *write, "Done.")
    session = await world.run(using=PLUGINS)
    assert not list(SessionFolder.of(session.id).path.glob("checkpoints-*"))
    monkeypatch.setenv("PATH", "")
    await session.ask()
    assert [result.error for result in await session.results()] == [None] * 3
    (notice,) = await session.events("agent/notice")
    assert "git is not installed" in notice.body.text
