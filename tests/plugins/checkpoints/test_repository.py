"""Commits, branches, stashes and the index in checkpoints."""

import errno
import os

import pytest

from perdure.plugins.checkpoints.records import Config
from support.folders import picture

STATE = "git symbolic-ref HEAD; git show-ref; git stash list; git status --short; git log --all --format=%s"


@pytest.fixture
def repo(bench):
    bench.user(
        """git init -qb main; seq 20 > a; echo 1 > b; git add .; git commit -qm one; git tag v1
        git switch -qc side; git commit -q --allow-empty -m aside; git switch -q main; git gc -q
        echo 2 > b; git commit -qam unpushed; echo 3 > b; git stash -qm kept; echo 4 > c; git add c
        git remote add origin ../nowhere"""
    )
    return bench


@pytest.mark.parametrize(
    "script",
    [
        "rm -rf .git",
        "rm -rf .git/objects",
        "rm -rf .git; git init -qb other",
        """git reset -q --hard HEAD~; git branch -D side; git tag -d v1; git stash clear
        git reflog expire --expire=now --all; git gc -q --prune=now""",
        "git switch -qc new; echo 5 > b; git commit -qam five; echo 6 > b; git stash -q",
        "git mv a renamed",
    ],
)
def test_what_a_command_does_to_the_repository_is_undone(repo, script):
    before = repo.user(STATE), picture(repo.root)
    repo.agent(script)
    after = picture(repo.root)
    assert repo.review()[0].git and repo.undo().complete
    assert (repo.user(STATE), picture(repo.root)) == before and repo.user("git fsck --no-dangling") == ""
    assert repo.review()[0].summary() == "The agent has changed no files."
    assert repo.undo(redo=True).complete and picture(repo.root) == after


@pytest.mark.parametrize(
    ("users", "agents"),
    [("", "git rebase rival"), ("git merge rival", "echo 9 > b; git commit -qam merged")],
)
def test_an_unfinished_merge_or_rebase_and_its_conflicts_are_undone_and_redone(repo, users, agents):
    def state():
        return repo.user("git status; git ls-files --stage"), picture(repo.root)

    repo.user("git rm -qf c; git switch -qc rival v1; echo 8 > b; git commit -qam rival; git switch -q main")
    repo.user(f"{users or ':'} || :")
    before = state()
    repo.agent(f"{agents} || :")
    after = state()
    assert repo.undo().complete and state() == before != after
    assert repo.undo(redo=True).complete and state() == after


def test_stashes_come_back_in_order_and_another_worktree_keeps_its_branch(repo):
    repo.user('for n in 1 2 3; do echo $n >> b; GIT_COMMITTER_DATE="300000000$n +0000" git stash -q; done')
    before = repo.user("git stash list")
    repo.agent("git stash clear; git branch new")
    repo.user("git worktree add -q ../linked new")
    assert [each.path for each in repo.undo().conflicts] == ["branch new"]
    assert repo.user("git stash list") == before


def test_the_users_own_commits_stay(repo):
    with repo.during("git status; echo agent >> a"):
        repo.user("git commit -qm mine; git branch mine")
    assert repo.review()[0].git == ()
    repo.agent("git commit -qam agents")
    repo.user("git commit -q --allow-empty -m later")
    undone = repo.undo()
    assert undone.restored == ("a",) and [each.path for each in undone.conflicts] == ["branch main"]
    assert repo.user("git log --format=%s -3; git status --short") == "later\nagents\nmine\n M a\n"


def test_undoing_a_file_unstages_it_and_says_so(repo):
    repo.agent("git mv a renamed; echo 5 > b; git add b")
    undone = repo.undo(paths=["renamed"])
    assert undone.summary() == "restored  a\nrestored  renamed\nrestored  the index"
    assert repo.user("git status --short") == "M  b\nA  c\n"


def test_the_repositorys_objects_are_borrowed_and_outlast_its_gc(bench):
    bench.limits = Config(max_bytes=100_000)
    bench.user(
        """git init -q; mkdir d; for n in $(seq 30); do head -c 20000 /dev/urandom > d/$n; done
        printf 'a\\r\\n' > d/crlf; git -c core.autocrlf=true add .; git commit -qm one"""
    )
    before = picture(bench.root)
    bench.agent("rm -r d")
    assert bench.room() < 50_000
    bench.user("git add -A; git commit -q --amend --allow-empty -m two; git reflog expire --expire=now --all")
    bench.user("git gc -q --prune=now")
    assert bench.undo().complete and picture(bench.root) == before


@pytest.mark.parametrize("room", [200, 10**6])
def test_a_repository_on_another_disk_is_copied_or_else_named_as_lost(repo, monkeypatch, room):
    def link(source, *arguments, link=os.link, **keywords):
        if "objects" in str(source):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        link(source, *arguments, **keywords)

    monkeypatch.setattr(os, "link", link)
    repo.limits, before = Config(max_bytes=room), repo.user(STATE)
    repo.agent("rm -rf .git")
    undone = repo.undo()
    if room == 200:
        assert [each.path for each in undone.lost] == [".git"]
    else:
        assert undone.complete and repo.user(STATE) == before


def test_a_change_to_a_repository_that_has_no_copy_is_named(repo):
    repo.user("for name in read amended moved; do git clone -q . $name; done")
    repo.user("git -c protocol.file.allow=always submodule -q add $PWD/read module")
    repo.agent(
        """git -C read status; git -C amended commit -q --amend -m new; git -C module checkout -q v1
        mv moved there; git init -q new; git init -q brief; rm -rf brief"""
    )
    named = [each.path for each in repo.review()[0].lost]
    assert named == [".git/modules/module", "amended/.git", "new/.git", "there/.git"]


def test_a_session_that_leaves_its_worktree_goes_on_with_the_repository_of_its_new_folder(repo, tmp_path):
    home = repo.root
    repo.user("git commit -qm c; git worktree add -qb tree ../tree")
    repo.root = tmp_path / "tree"
    repo.agent("echo 1 > d; git add d; git commit -qm d")
    repo.root = home
    repo.user("git merge -q tree; git worktree remove ../tree; git branch -qd tree")
    repo.agent("git branch later")
    assert repo.undo().summary() == "restored  d\nrestored  branch later"


@pytest.mark.slow
def test_a_repository_of_60_000_files_has_checkpoints(bench):
    bench.user("git init -q; mkdir d0; cd d0; touch {1..1000}; cd ..; git add .; git commit -qm one")
    bench.user("for n in {1..59}; do cp -al d0 d$n; done")
    bench.agent("rm d1/1?")
    assert bench.undo().restored == tuple(f"d1/1{n}" for n in range(10))
