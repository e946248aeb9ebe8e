import random
import shlex

import pytest

from perdure.activities.workspace.cleanup import sweep
from perdure.activities.workspace.folders import SessionFolder
from perdure.core.errors import PerdureError
from perdure.testing import call
from support.folders import picture, sh
from support.terminal import Terminal
from support.waiting import eventually

FILES = {"plugin": "files", "config": {"read_before_edit": False}}
PLUGINS = ["local", "worktree", "checkpoints", "sandbox", FILES, "shell"]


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
    model.add(bash("touch early; until [ -e go ]; do sleep 0.05; done; touch late"), "Done.")
    session = await mortal.start("Go.", using=PLUGINS)
    await eventually((mortal.cwd / "early").exists)
    mortal.worker.kill()
    (mortal.cwd / "go").touch()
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


async def test_the_command_line_previews_names_what_is_lost_and_blames_a_line(world, model, tmp_path):
    sh(
        world.cwd,
        "git init -q; seq 30 > a; git add a; git commit -qm one; truncate -s 300M data.bin; mkdir ../lib",
    )
    script = "sed -i 's/^2$/two/; s/^29$/last/' a; rm data.bin; echo 1 > ../lib/b"
    model.add(bash(script), "Done.", bash("rm -rf .git"), "Gone.")
    session = await world.run("Tidy up.", using=PLUGINS, add_dirs=[str(tmp_path / "lib")])
    await session.ask()
    lost = "lost      data.bin: deleted, and a file that is too large, or unreadable, has no copy\n"
    listed = await world.cli("undo", session.id, "--dry-run")
    assert (listed.returncode, listed.stdout) == (
        1,
        f"added     {tmp_path}/lib/b  (+1 -0)\nmodified  a  (+2 -2)\n"
        f"git       the repository: damaged or deleted\n{lost}",
    )
    patch = await world.cli("diff", session.id)
    assert patch.returncode == 1 and "+two" in patch.stdout and lost in patch.stderr

    blamed = (await world.cli("blame", "a:29")).stdout
    assert f"session  {session.id}" in blamed and "request  Tidy up." in blamed and "rm data.bin" in blamed
    assert await world.client.blame(world.cwd / "a", 3) is None

    hunk = (await world.cli("diff", session.id, "a", "--hunks")).stdout.splitlines()[1].split()
    assert (await world.cli("undo", session.id, *hunk)).stdout == "restored  a\n"
    stale = await world.cli("undo", session.id, "--expect", listed.stderr.split("--expect ")[1].split()[0])
    assert stale.returncode == 1 and "no longer those that were shown" in stale.stderr
    assert (await world.cli("undo", session.id, "--turn", 2)).returncode == 0
    assert sh(world.cwd, "git log --format=%s; git diff | grep '^+[a-z]'") == "one\n+last\n"
    undone = await world.cli("undo", session.id)
    assert (undone.returncode, undone.stdout) == (1, f"restored  {tmp_path}/lib/b\nrestored  a\n{lost}")


async def test_without_a_sandbox_a_commands_changes_are_undone_once_confirmed(world, model):
    model.add(call("write", file_path="by-tool", content="1"), bash("touch by-command"), "Done.")
    session = await world.run(using=PLUGINS, permission="danger-full-access")
    (world.cwd / "mine").touch()
    undone = await world.client.undo(session.id)
    assert (undone.restored, undone.uncertain) == (("by-tool",), ("by-command",))
    terminal = Terminal(world, ["undo", session.id])
    try:
        await terminal.shows("added     by-command", "Undo the uncertain ones too?")
        terminal.press("y\r")
        assert await terminal.ended() == 0
    finally:
        terminal.close()
    assert picture(world.cwd).keys() == {"mine"}


@pytest.mark.parametrize("backend", ["bubblewrap", "landlock"])
async def test_a_jobs_writes_are_the_agents_and_those_of_the_user_and_another_agent_are_not(
    world, model, backend, monkeypatch
):
    monkeypatch.setitem(world.services.settings.worker, "sandbox", {"backend": backend})
    job = call(
        "bash", command="until [ -e go ]; do sleep .02; done; touch by-job; sleep 600", run_in_background=True
    )
    model.add(job, bash("touch early; until [ -e saved ]; do sleep .02; done"))
    session = await world.start("Go.", using=[*PLUGINS, "jobs"])
    await eventually((world.cwd / "early").exists)
    model.add(call("write", file_path="b-tool", content="1"), bash("touch b-command"), "Done.", "Done.")
    await world.run(using=PLUGINS)
    (world.cwd / "saved").touch()
    await session.rest()
    (world.cwd / "go").touch()
    await eventually((world.cwd / "by-job").exists)
    undone = await world.client.undo(session.id)
    assert undone.complete and undone.restored == ("by-job", "early")
    await world.client.close(session.id)
    await world.client.wait(session.id)
