"""Everyday git works, and nothing is left behind that the user's own git would run."""

import pytest

from perdure.plugins.sandbox.activities import bubblewrap
from perdure.plugins.sandbox.activities.git_settings import carry_over
from support.waiting import eventually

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


def clone(box):
    """Of a repository that lies within the working folder, and has the branch `topic`."""
    start_repository(box, box.cwd)
    box.git("branch", "-M", "main")
    box.git("clone", "-q", "--bare", ".", ".git/remote")
    box.git("branch", "topic", cwd=box.cwd / ".git/remote")
    box.git("remote", "add", "origin", box.cwd / ".git/remote")
    box.git("fetch", "-q")
    return box.cwd / ".git/config"


def settings(box, pattern):
    return sorted(box.git("config", "--local", "--get-regexp", pattern).splitlines())


async def test_everyday_git_works_unasked(box):
    config = clone(box)
    config.write_bytes(
        b"\xef\xbb\xbf# Mine\r\n" + config.read_bytes() + b'[branch "main"]\r\nmergeOptions = -n\r\n'
    )
    day = f"""set -e
        git config user.name 'Åda "#1"'; git switch topic; {COMMIT}; git push
        git switch -c feature; git push -u origin feature; git pull; git branch -m main trunk
        echo more >>file; git stash; git rebase --force-rebase trunk; git stash pop
        git branch -d topic; git worktree add -b side $TMPDIR/side
    """
    assert "Sandbox" not in await box.succeeds(day)
    assert settings(box, "^(user|branch)") == [
        "branch.feature.merge refs/heads/feature",
        "branch.feature.remote origin",
        "branch.trunk.mergeoptions -n",
        'user.name Åda "#1"',
    ]
    assert b"# Mine\r\n" in config.read_bytes()
    box.git("config", "user.name", "Grace")
    last = f"cd $TMPDIR/side && {COMMIT} && cd - >/dev/null && git worktree remove $TMPDIR/side"
    assert await box.succeeds(f"{last} && git log -1 --format=%an side") == "Grace\n"


async def test_of_a_mixed_change_only_the_harmless_part_stays(box):
    config = clone(box)
    told = await box.succeeds(
        "git config user.name Eve; git config core.hooksPath x; git remote set-url origin /x"
    )
    assert "taken back: core.hookspath, remote.origin.url." in told
    assert settings(box, "user|hooks|url") == [f"remote.origin.url {box.cwd}/.git/remote", "user.name Eve"]
    assert await box.succeeds("git config core.hooksPath || git config user.name") == "Eve\n"
    before = config.read_bytes()
    for damage in "echo '[' >>$file", "rm $file; mkfifo $file", "rm $file; ln -s ~/.gitconfig $file":
        assert "taken back" in await box.succeeds(f"file=$(realpath .git/config); {damage}")
        assert config.read_bytes() == before


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_the_real_config_never_holds_a_refused_setting_and_keeps_the_users_changes(box):
    config = clone(box)
    await box.succeeds("""(
        until [ -e go ]; do sleep .02; done
        git config core.fsmonitor x; git config pull.ff only; echo '[alias]a=!x' >>.git/config; touch done
    ) >/dev/null 2>&1 &""")
    await box.succeeds("git config user.name Eve")
    before = config.read_bytes()
    box.put("go", "")
    await eventually((box.cwd / "done").exists, "the background command")
    assert config.read_bytes() == before

    box.git("config", "core.pager", "mine")
    (lock := box.cwd / ".git/config.lock").touch()
    assert "not saved yet" in await box.succeeds("true")
    lock.unlink()
    lock.symlink_to("perdure")  # As a worker leaves it that is killed.
    assert "taken back: core.fsmonitor, alias.a." in await box.succeeds("true")
    assert settings(box, "user|pager|fsm|pull|alias") == ["core.pager mine", "pull.ff only", "user.name Eve"]
    assert not lock.is_symlink()


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_where_no_draft_can_be_shown_the_config_is_read_only(box, monkeypatch):
    monkeypatch.setattr(bubblewrap, "can_show_drafts", lambda _: False)
    await try_to_plant(box, start_repository(box, box.cwd))
    assert "git could not save a setting" in await box.succeeds("git config user.name Eve; true")


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_a_worktree_elsewhere_is_left_alone_and_so_is_the_next(box, tmp_path):
    git = start_repository(box, box.cwd)
    await box.succeeds("git worktree add inside")
    box.git("worktree", "add", "-q", tmp_path / "users")
    await box.fails(f"echo /planted >{git}/worktrees/users/commondir || mv {git}/worktrees {git}/old")
    await box.fails(f"mkdir {git}/worktrees/next")
    await box.succeeds(f"cd inside && {COMMIT}")


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_a_running_command_is_kept_from_the_users_new_config_and_worktree(box, tmp_path):
    config = clone(box)
    await box.succeeds(f"""git worktree add -q inside; git worktree add -q /tmp/ours; (
        git config user.name Eve; touch begun
        until [ -e go ] && [ -L .git/config ] && [ ! -w .git/worktrees/users ]; do sleep .02; done
        git config core.pager >seen; git config core.fsmonitor x; git config pull.ff only
        echo /planted >.git/worktrees/users/commondir; git worktree prune
        (cd inside && {COMMIT} && cd /tmp/ours && {COMMIT}); echo $? >done
    ) >/dev/null 2>&1 & until [ -e begun ]; do sleep .02; done""")
    box.git("config", "core.pager", "mine")
    box.git("worktree", "add", "-q", tmp_path / "users")
    await box("read", file_path="begun")
    box.put("go", "")
    assert await eventually(lambda: box.text("done"), "the background command") == "0\n"
    assert box.text("seen") == "mine\n"
    assert b"fsmonitor" not in config.read_bytes()
    assert box.git("branch", "--show-current", cwd=tmp_path / "users") == "users\n"

    box.git("config", "pull.ff", "false")
    assert "taken back: core.fsmonitor, pull.ff." in await box.succeeds("true")
    assert settings(box, "user|pager|fsm|pull") == ["core.pager mine", "pull.ff false", "user.name Eve"]


@pytest.mark.parametrize("backend", ["bubblewrap"])
async def test_a_long_command_in_a_folder_of_a_worktree_sees_new_settings_and_can_commit(box, tmp_path):
    git = start_repository(box, tmp_path / "main")
    box.git("worktree", "add", "-q", box.cwd, cwd=git.parent)
    box.cwd = box.put("part/file", "").parent
    await box.under()
    covered = f"[ -e go ] && [ -L {git}/config ]"
    script = f"touch begun; until {covered} && git config core.pager; do sleep .05; done; {COMMIT}"
    attempt = box.attempt("bash", box.request(command=script))
    await eventually((box.cwd / "begun").exists, "the command")
    box.git("config", "core.pager", "mine")
    box.put("go", "")
    assert (await attempt).text == "mine\n"


def test_what_runs_a_program_or_redirects_a_push_is_refused(tmp_path):
    before = b"""[remote "origin"]\nurl = /mine\npushurl = /safe\n[submodule "old"]\nurl = /old
        [branch "odd"]\npushRemote = /odd\n[branch "main"]\nremote = origin\n[commit]\ngpgSign\n"""
    changes = {
        "branch.main.remote": '[branch "main"]\nremote = /elsewhere',
        "branch.main.pushremote": '[branch "main"]\npushRemote = /odd',
        "branch.new.mergeoptions": "[branch.new]\nmergeOptions = -s planted",
        "remote.new.url": '[remote "new"]\nurl = /elsewhere',
        "remote.origin.fetch": '[remote "origin"]\nfetch = +refs/heads/*:refs/heads/*',
        "url./elsewhere.pushinsteadof": '[url "/elsewhere"]\npushInsteadOf = /',
        "push.default": "[push]\ndefault = matching",
        "submodule.old.url": '[submodule "old"]\nurl = /elsewhere',
        "submodule.new.url": '[submodule "new"]\nurl = ext::planted',
        "submodule.new.update": '[submodule "new"]\nupdate = !planted',
        "include.path": "[include]\npath = planted",
        "core.sshcommand": "[CORE]SSHCommand = planted",
        "user.name": '[user]\nname = "Eve\r"',
        "not.invented": "[not]\ninvented = yet",
    }
    after = (
        before.replace(b"pushurl = /safe", b"").replace(b"gpgSign", b"")
        + "\n".join(changes.values()).encode()
    )
    kept, refused = carry_over(before, after, before, tmp_path)
    assert (kept, set(refused)) == (before, {*changes, "remote.origin.pushurl", "commit.gpgsign"})
