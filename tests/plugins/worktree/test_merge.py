import json
from pathlib import Path

import pytest

from perdure.core.errors import PerdureError, SetupError
from perdure.plugins.worktree.activities import merging
from perdure.plugins.worktree.activities.merging import Merger
from perdure.plugins.worktree.activities.origin import Origin
from perdure.plugins.worktree.activities.planning import plan_merge
from perdure.plugins.worktree.records import consent_to
from perdure.testing import Gate, call, hold
from support.folders import GIT_ENV, picture, sh
from support.terminal import Terminal

PLUGINS = ["local", "worktree", "checkpoints", "shell"]
PROJECT = "git init -qb main; seq 20 | tee a b c >d; echo .env >.gitignore; git add .; git commit -qm 1"


class Pair:
    """A repository, and a worktree of it as a release left it: with nothing remembered."""

    def __init__(self, root):
        self.home, self.tree = root / "home", root / "trees" / "w"
        self.home.mkdir()
        sh(self.home, f"{PROJECT}; git worktree add -qb perdure/w {self.tree}")

    @property
    def merger(self):
        return Merger.of("w", self.tree, GIT_ENV)

    def state(self):
        return picture(self.home), sh(self.home, "git rev-parse HEAD; git ls-files -s")


@pytest.fixture
def pair(tmp_path):
    return Pair(tmp_path.resolve())


def test_commits_and_loose_work_join_the_users_own_and_a_run_that_was_cut_off_is_finished(pair):
    home, tree = pair.home, pair.tree
    sh(tree, "sed -i s/^1$/one/ a; git mv c moved; git commit -qam agent; sed -i s/^5$/five/ a; rm d")
    sh(tree, r"mkdir d; printf '\0\1' >d/$'b\xff\n'; echo x >run; chmod 700 run; ln -s a link")
    sh(home, "echo mine >>c; git commit -qam user; sed -i s/^10$/ten/ a; git add a; echo last >>a")
    sh(home, "echo note >todo; git update-index --assume-unchanged b; echo hidden >>b; chmod 600 a")
    sh(tree, "sed -i s/^1$/uno/ b")
    before = picture(home)
    for lock in ("index.lock", "refs/heads/main.lock"):
        (home / ".git" / lock).touch()
        with pytest.raises(PerdureError, match="lock"):
            pair.merger.merge()
        (home / ".git" / lock).unlink()
    assert pair.merger.merge().commits == 1

    assert sh(home, "grep -v '^[0-9]' a b moved") == (
        "a:one\na:five\na:ten\na:last\nb:uno\nb:hidden\nmoved:mine\n"
    )
    assert sh(home, "git show HEAD:a :a | grep -v '^[0-9]'") == "one\none\nten\n"
    assert set(sh(home, "git log --format=%s").split("\n")) == {"Merge perdure/w", "agent", "user", "1", ""}
    now, theirs = picture(home), picture(tree)
    assert now.keys() == theirs.keys() - {".git"} | {"todo"} and now["a"][0] == before["a"][0]
    assert all(now[name] == theirs[name] for name in ("run", "link", "d/b\udcff\n"))
    assert sh(home, "git show refs/perdure/before-merge:a").encode() == before["a"][1]
    again = pair.merger.merge()
    assert (again.commits, again.files, picture(home)) == (0, (), now)

    sh(home, "sed -i s/^five$/FIVE/ a; rm link")
    sh(tree, "rm run")
    assert pair.merger.merge().files == ("link", "run")
    assert "FIVE" in (home / "a").read_text() and not (home / "run").exists()


def test_work_that_the_agent_takes_back_after_a_merge_goes_at_home_too(pair):
    sh(pair.tree, "sed -i 1idebug a")
    sh(pair.home, "echo mine >>a")
    pair.merger.merge()
    sh(pair.tree, "git checkout -q a")
    assert pair.merger.merge().files == ("a",)
    assert sh(pair.home, "grep -v '^[0-9]' a") == "mine\n"


def test_a_removal_that_was_cut_off_destroys_no_later_work_and_names_what_it_cannot_delete(pair, monkeypatch):
    Origin(removing=True).save(pair.tree)
    sh(pair.tree, "echo later >new")
    with pytest.raises(PerdureError, match="not merged"):
        pair.merger.remove(consent_to([]))
    assert pair.merger.merge().files == ("new",)
    monkeypatch.setattr(merging.shutil, "rmtree", lambda *_, **__: None)
    gone = pair.merger.remove(consent_to([]))
    [remains] = pair.tree.parent.iterdir()
    assert gone.removed and remains != pair.tree and str(remains) in gone.summary()


@pytest.mark.parametrize(
    ("agent", "user", "conflict"),
    [
        ("echo x >a", "echo y >a", "a: both sides"),
        ("echo x >a; git commit -qam x", "echo y >a; git commit -qam y", "a: commits on both"),
        ("echo x >a; git commit -qam x", "echo y >a; git add a; echo x >a", "a: a commit overlaps"),
        ("rm a", "echo y >>a", "a: both sides"),
        ("echo x >.env; git add -f .env", "echo y >.env", ".env: it is in the way"),
        ("echo x >e", "mkdir e; echo y >e/.env", "e/.env: it is in the way"),
        ("mkdir e; echo x >e/f", "ln -s .. e; echo e >>.gitignore", "e: it is in the way"),
    ],
)
def test_a_conflict_changes_nothing(pair, agent, user, conflict):
    sh(pair.tree, f"{agent}; echo fine >new")
    sh(pair.home, user)
    before = pair.state()
    [found] = pair.merger.merge().conflicts
    assert found.startswith(conflict) and pair.state() == before


def test_a_file_that_is_saved_while_the_merge_is_worked_out_is_not_overwritten(pair, monkeypatch):
    def plan_and_save(*arguments):
        plan = plan_merge(*arguments)
        sh(pair.home, "echo mine >a")
        return plan

    sh(pair.tree, "echo x >a")
    monkeypatch.setattr(merging, "plan_merge", plan_and_save)
    with pytest.raises(PerdureError, match="saved just now"):
        pair.merger.merge()
    assert (pair.home / "a").read_text() == "mine\n"


def test_no_hook_filter_or_driver_runs_and_a_half_removed_worktree_deletes_nothing_at_home(pair):
    home, tree, ran = pair.home, pair.tree, pair.home.parent / "ran"
    sh(tree, "echo '* filter=f merge=m' >.gitattributes; echo x >>a; git add .; git commit -qm x; echo x >>b")
    sh(tree, "echo secret >.env; git init -q inner")
    sh(home, f"echo y >>c; git commit -qam y; cp {tree}/.gitattributes .")
    (script := home.parent / "script").write_text(f"#!/bin/sh\ntouch {ran}\n")
    script.chmod(0o755)
    for hook in ("reference-transaction", "post-index-change", "post-merge", "pre-merge-commit"):
        (home / ".git/hooks" / hook).symlink_to(script)
    for key in ("filter.f.clean", "filter.f.smudge", "merge.m.driver", "core.fsmonitor", "gpg.program"):
        sh(home, f"git config {key} {script}")
    sh(home, "git config commit.gpgSign true; git config extensions.worktreeConfig true")
    sh(tree, f"git config --worktree filter.f.process {script}")

    (home / "b").write_text("y\n" + (old := (home / "b").read_text()))
    assert pair.merger.merge().conflicts == ("b: both sides have changed it",)
    with pytest.raises(PerdureError, match="not merged"):
        pair.merger.remove(consent_to([".env", "inner/"]))
    (home / "b").write_text(old)
    assert pair.merger.merge().left == (".env", "inner/")
    with pytest.raises(PerdureError, match=r"only it has these: \.env, inner/"):
        pair.merger.remove(consent_to([".env"]))
    merged = picture(home)
    Origin.of(tree).replace(removing=True).save(tree)
    sh(tree.parent, "mv w .w.removed; rm .w.removed/{a,.git}")
    assert pair.merger.merge().removed and not tree.parent.exists()
    assert picture(home) == merged and not ran.exists()
    assert sh(home, "git branch --format='%(refname)'; git worktree list | wc -l") == "refs/heads/main\n1\n"


async def test_forks_of_a_folder_and_of_a_worktree_come_home_and_the_command_offers_removal(world, model):
    home, client = world.cwd, world.client
    sh(home, f"{PROJECT}; echo draft >>a; echo draft >>d")
    parent = await world.start(using=PLUGINS)
    await parent.rest()

    async def fork(source, command):
        forked = world.session(await client.fork(source.id, worktree=True))
        model.add(call("bash", command=command), "Done.")
        return forked, Path((await forked.ask()).cwd)

    first, _ = await fork(parent, "sed -i s/draft/final/ a; git checkout d; echo 1 >first")
    second, tree = await fork(first, "echo 2 >second; echo secret >.env")
    with pytest.raises(SetupError, match="no worktree of its own"):
        await client.merge(parent.id)

    shared = world.session(await client.fork(second.id, at=0))
    assert (await shared.rest()).cwd == str(tree)
    for busy, words in ((second, "the agent is at work"), (shared, f"{shared.id} is at work")):
        model.add(hold(gate := Gate()))
        await busy.signal("followup", "More.")
        await gate.wait()
        with pytest.raises(PerdureError, match=words):
            await client.merge(second.id)
        gate.release()
        await busy.rest()

    assert (await client.merge(first.id)).files == ("a", "first")
    done = await world.cli("merge", second.id, "--remove", "--json")
    assert (done.returncode, json.loads(done.stdout)["files"]) == (1, ["second"])
    assert "only it has these: .env" in done.stderr and (tree / ".env").exists()
    assert sh(home, "tail -qn1 a d first second") == "final\ndraft\n1\n2\n"

    user = Terminal(world, ["merge", second.id], columns=400)  # No path makes a line wrap.
    try:
        await user.shows("has all of this work already", "  .env", "[y/N]")
        user.press("y\r")
        assert await user.ended() == 0
    finally:
        user.close()
    assert not tree.exists() and (await second.rest()).cwd == str(home)
    with pytest.raises(PerdureError, match="removed already"):
        await client.merge(second.id)
