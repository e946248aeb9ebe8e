from pathlib import Path

import pytest
from temporalio.testing import ActivityEnvironment

from perdure.activities.tools import locate_workspace
from perdure.activities.workspace.folders import SessionFolder
from perdure.core.activity_types import Locate
from perdure.core.errors import SetupError
from perdure.core.events import SessionHeader
from perdure.core.options import Options
from perdure.testing import call
from support.folders import picture, sh
from support.world import unique

PLUGINS = ["local", "worktree", "checkpoints", "shell"]
PROJECT = "git init -q; mkdir app; echo 0 | tee app/a app/b top; git add .; git commit -qm first"


async def test_a_session_gets_its_own_branch_and_folder_and_a_fork_the_files_of_any_step(world, model):
    sh(world.cwd, f"{PROJECT}; printf '#!/bin/sh\\ntouch %s/ran' $PWD > .git/hooks/post-checkout")
    (world.cwd / ".git/hooks/post-checkout").chmod(0o755)
    original, id = picture(world.cwd), unique("agent")
    steps = ["echo 1 > a; rm b; echo 1 > new; chmod 600 new", "echo 2 > a; rm new; echo 2 > later"]
    seen = []
    model.add(
        call("bash", command=steps[0]),
        lambda _: seen.append(picture(folder)) or call("bash", command=steps[1]),
        "Done.",
    )
    folder, session = Path(f"{world.cwd}.worktrees", id, "app"), world.session(id)
    flags = ["--model", "scripted", "--base-url", model.base_url, "--preset", world.preset(*PLUGINS)]
    done = await world.cli("run", "Go.", "--id", id, "--worktree", "--cwd", "app", *flags)
    assert done.returncode == 0 and f"Working in {folder}, on the branch perdure/{id}." in done.stderr
    assert sh(folder, "git branch --show-current") == f"perdure/{id}\n"
    (folder / "mine").touch()

    async def fork(source, at):
        forked = world.session(await world.client.fork(source, at=at, worktree=True))
        cwd = (await forked.rest()).cwd
        assert sh(cwd, "git branch --show-current; cat ../top") == f"perdure/{forked.id}\n0\n"
        return forked.id, picture(cwd)

    first_end = (await session.events("step/end"))[0].seq
    assert (await fork(id, first_end))[1] == seen[0]
    latest, files = await fork(id, None)
    assert files == picture(folder)
    assert (await fork(latest, 0))[1] == picture(world.cwd / "app")
    assert picture(world.cwd) == original


async def test_making_a_worktree_can_be_repeated_and_takes_over_nothing(world):
    id = unique("odd/id.")

    async def locate(created_at=1):
        header = SessionHeader(id=id, created_at=created_at)
        request = Locate(header=header, options=Options(cwd=str(world.cwd), worktree=True))
        return Path((await ActivityEnvironment().run(locate_workspace, world.services, request)).cwd)

    with pytest.raises(SetupError, match="not a git repository"):
        await locate()
    sh(world.cwd, "git init -q")
    with pytest.raises(SetupError, match="no commit yet"):
        await locate()
    sh(world.cwd, PROJECT)
    folder = await locate()
    (folder / "top").unlink()
    assert await locate() == folder and not (folder / "top").exists()
    SessionFolder.of(id).remember("worktree-1", "begun")
    assert await locate() == folder and picture(folder) == picture(world.cwd)
    with pytest.raises(SetupError, match="exists"):
        await locate(created_at=2)
    assert (folder / "top").exists()
