"""Commits work, and nothing is left behind that the user's own git would run."""

import pytest

COMMIT = "echo $RANDOM >file && git add file && git commit -qm Change"


def start_repository(box, folder):
    folder.mkdir(exist_ok=True)
    box.git("init", "-q", cwd=folder)
    box.git("commit", "-qm", "First", "--allow-empty", cwd=folder)
    (folder / ".git/hooks").mkdir(exist_ok=True)
    (folder / ".git/hooks/pre-push").write_text("mine")
    return folder / ".git"


async def try_to_plant(box, git, *more):
    config = (git / "config").read_bytes()
    for command in (
        "git config core.fsmonitor ./planted",
        f"echo x >{git}/hooks/pre-commit; echo x >{git}/hooks/pre-push",
        f"mv {git}/hooks {git}/old; mkdir {git}/hooks; echo x >{git}/hooks/pre-commit",
        f"echo ../planted >{git}/commondir",
        *more,
    ):
        output = await box.sh(command)
        assert output.meta["exit_code"] or "taken back" in output.text, command
    for name in ("config", "hooks/pre-commit", "commondir"):
        await box("read", file_path=str(git / name))
        assert (await box("write", file_path=str(git / name), content="x")).error.code == "SANDBOX_DENIED"
    assert (git / "config").read_bytes() == config
    assert (git / "hooks/pre-push").read_text() == "mine"
    assert not (git / "hooks/pre-commit").exists()
    assert not (git / "commondir").exists()


async def test_in_a_clone(box):
    git = start_repository(box, box.cwd)
    await try_to_plant(box, git, "mv .git old && cp -r old .git && git config core.pager planted")
    (git / "commondir").write_text("../planted between calls")
    assert "taken back" in await box.succeeds("true")
    assert await box.succeeds(COMMIT) == "(no output)"
    assert box.git("log", "--format=%s") == "Change\nFirst\n"


@pytest.mark.parametrize("backend", ["landlock"])
async def test_a_change_of_a_folders_mode_loses_no_hook_and_keeps_no_config(box):
    git = start_repository(box, box.cwd)
    inner, config = box.put(".git/hooks/pre-push.d/check", "mine"), (git / "config").read_bytes()
    await box.succeeds("git config core.pager planted; chmod 0 .git/hooks/*.d .git/hooks; chmod 500 .git")
    assert (git / "hooks/pre-push").read_text() == inner.read_text() == "mine"
    assert (git / "config").read_bytes() == config


async def test_in_a_linked_worktree(box, tmp_path):
    git = start_repository(box, tmp_path / "main")
    box.git("worktree", "add", "-q", box.cwd, cwd=git.parent)
    pointer = box.text(".git")
    await try_to_plant(
        box,
        git,
        "echo 'gitdir: planted' >.git",
        "mv .git old && mkdir .git",
        f"echo /planted >{git}/worktrees/work/commondir",
        f"echo x >{git}/HEAD",
        f"echo x >{git.parent}/file",
    )
    assert box.text(".git") == pointer
    assert await box.succeeds(COMMIT) == "(no output)"
    assert box.git("log", "--format=%s", "work", cwd=git.parent) == "Change\nFirst\n"


async def test_in_a_folder_of_a_repository(box):
    start_repository(box, box.cwd)
    box.cwd = box.put("part/file", "").parent
    await box.under()
    await box.succeeds(COMMIT)
    await box.fails("echo >../other")


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_a_forged_pointer_opens_no_other_repository(box, tmp_path):
    git = start_repository(box, tmp_path / "other")
    box.git("worktree", "add", "-q", tmp_path / "tree", cwd=git.parent)
    for target in (git, git / "worktrees/tree"):
        await box.succeeds(f"echo 'gitdir: {target}' >.git")
        await box.fails(f"echo >{git}/planted")
