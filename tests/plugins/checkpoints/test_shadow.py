"""Checkpoints on real folders and real git, without an agent."""

import os
import random
import shutil
import time
from contextlib import contextmanager

import pytest

from perdure.core.errors import PerdureError
from perdure.plugins.checkpoints.activities import moved_files, reverting, scanning
from perdure.plugins.checkpoints.activities.journal import Author, Place
from perdure.plugins.checkpoints.activities.review import review
from perdure.plugins.checkpoints.activities.shadow import Shadow
from perdure.plugins.checkpoints.records import Config, Revert, Selection
from support.folders import picture, sh
from support.waiting import eventually


class Bench:
    def __init__(self, tmp_path):
        self.root, self.kept, self.seq, self.limits = tmp_path / "work", tmp_path / "shadow", 0, Config()
        self.root.mkdir()
        self.notices = []

    def shadow(self):
        return Shadow(self.kept, self.root, self.limits)

    def author(self):
        self.seq += 1
        return Author(key=f"k{self.seq}", tool="bash", places={"s": Place(seq=self.seq, turn=1, step=1)})

    @contextmanager
    def call(self):
        shadow, author = self.shadow(), self.author()
        shadow.begin(author)
        yield
        shadow.end(author)
        self.notices += shadow.notices

    def agent(self, script):
        with self.call():
            self.user(script)

    def user(self, script):
        return sh(self.root, script)

    def undo(self, **request):
        author = self.author()
        return reverting.revert(self.shadow(), "s", Revert(id=author.key, **request), author)

    def changed(self):
        return {file.path: file.status for file in review(self.shadow(), "s", Selection())[0].files}


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


NAMES = ["a", "b", "d/a", "d/b", "d/e/a", "a/a", "d", "-rf", ":(top)x", "new\nline", "é *", "caf\udce9"]


def scramble(root, chance):
    path = root / chance.choice(NAMES)
    action = chance.choice(["write", "write", "write", "chmod", "chmod", "remove", "link", "nest"])
    if action == "chmod":
        for path in sorted(p for p in root.glob("*") if p.is_file() and not p.is_symlink())[:2]:
            path.chmod(chance.choice([0o600, 0o640, 0o644, 0o444, 0o700, 0o755]))
        return
    for parent in reversed(path.relative_to(root).parents):
        if (root / parent).is_symlink() or (root / parent).is_file():
            (root / parent).unlink()
        (root / parent).mkdir(exist_ok=True)
    if action == "nest":
        if path.parent != root:
            sh(path.parent, "git init -q --template=")
        return
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
    if action == "write":
        path.write_bytes(chance.choice([b"", b"one\r\ntwo\r\n", b"$Id$\n", chance.randbytes(5)]))
    elif action == "link":
        path.symlink_to(chance.choice(["d", "b", "nowhere"]))


@pytest.mark.parametrize("seed", [2, 11])
def test_undoing_to_any_call_gives_the_same_bytes_and_modes_and_redo_brings_them_back(bench, seed):
    chance = random.Random(seed)
    (bench.root / ".gitattributes").write_text("* text eol=lf ident filter=lfs\n")
    for _ in range(6):
        scramble(bench.root, chance)
    pictures = {0: picture(bench.root)}
    for _ in range(3):
        for _ in range(5):
            with bench.call():
                for _ in range(3):
                    scramble(bench.root, chance)
            pictures[bench.seq] = picture(bench.root)
        for nested in list(bench.root.glob("**/.git")):
            shutil.rmtree(nested)  # A repository is never given up for a file.
        to, latest = chance.choice(list(pictures)[:-1]), picture(bench.root)
        assert bench.undo(to=to).conflicts == ()
        assert picture(bench.root) == pictures[to]
        if latest != pictures[to]:
            assert bench.undo(redo=True).conflicts == ()
            assert picture(bench.root) == latest
            bench.undo(to=to)
        pictures = {seq: seen for seq, seen in pictures.items() if seq <= to}
    bench.undo()
    assert (picture(bench.root), bench.changed(), bench.notices) == (pictures[0], {}, [])


def test_the_users_edits_are_not_in_the_diff_and_outlast_an_undo(bench):
    bench.user("seq 1 30 > merged; seq 1 9 > clashing; echo x > mode; printf '\\0a' > binary")
    bench.agent("sed -i s/^2$/agent/ merged clashing; echo new > new; echo y > mode; printf '\\0b' > binary")
    bench.user("sed -i s/^15$/user/ merged; echo mine > mine")
    bench.agent("sed -i s/^29$/agent/ merged")
    bench.user("sed -i s/agent/user/ clashing; echo more >> new; chmod 600 mode; printf '\\0c' > binary")
    changes, patch = review(bench.shadow(), "s", Selection())
    assert b"+user" not in patch and patch.count(b"+agent") == 3 and patch.count(b"+++ b/merged") == 1
    assert [(file.path, file.added) for file in changes.files] == [
        ("binary", None),
        ("clashing", 1),
        ("merged", 2),
        ("mode", 1),
        ("new", 1),
    ]
    before, undone = picture(bench.root), bench.undo()
    assert undone.restored == ("merged", "mode")
    reasons = {conflict.path: conflict.reason for conflict in undone.conflicts}
    assert reasons.keys() == {"binary", "clashing", "new"} and "line 2" in reasons["clashing"]
    assert picture(bench.root) == before | {
        "merged": (before["merged"][0], bench.user("seq 1 30 | sed s/^15$/user/").encode()),
        "mode": ("0o100600", b"x\n"),
    }
    assert bench.changed().keys() == reasons.keys()


async def test_a_change_of_mode_is_seen_in_a_file_that_was_at_rest(bench, monkeypatch):
    monkeypatch.setattr(scanning, "RECENT_NS", 0)
    bench.user("echo 1 > old; chmod 640 old")
    with bench.call():
        await eventually(lambda: time.time() > (bench.root / "old").stat().st_ctime + 1.1)
        bench.user("chmod 600 old")
    assert bench.undo().restored == ("old",)
    assert picture(bench.root) == {"old": ("0o100640", b"1\n")}


def test_ignored_files_stay_even_when_the_agent_drops_the_rule(bench):
    bench.user("git init -q; mkdir -p app/out; printf '*.log\\r\\n/app/out\\r\\n' > .gitignore")
    bench.root /= "app"
    bench.user("printf '\\xef\\xbb\\xbf.env\\n' > .gitignore; echo secret > .env")
    bench.agent("echo 1 > run.log; echo 1 > out/built; rm .gitignore; echo 1 > made")
    assert bench.changed() == {".gitignore": "deleted", "made": "added"}
    bench.undo()
    assert picture(bench.root).keys() == {".env", ".gitignore", "run.log", "out/built"}


def test_undo_keeps_the_only_copy_of_a_file_that_the_agent_moved_into_view(bench, monkeypatch):
    monkeypatch.setattr(moved_files, "MARGIN_NS", 0)
    bench.user(
        """printf '.env\\ndata\\n' > .gitignore; mkdir data own src; echo '*' > own/.gitignore
        for name in .env data/a own/b src/c d; do echo $name > $name; done"""
    )
    bench.agent("mv .env env.bak; mv data sets; rm own/.gitignore; mv src lib; cp -p d copy; ln d linked")
    bench.undo()
    assert picture(bench.root).keys() == {".gitignore", "env.bak", "sets/a", "own/b", "src/c", "d"}
    assert bench.notices[0].endswith(": env.bak, own/b, sets/a")


def test_a_git_that_the_agent_puts_on_the_path_is_not_run(bench, tmp_path, monkeypatch):
    folders = [bench.root / "bin", tmp_path / "other/.venv/bin", tmp_path / "other/node_modules/.bin"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    with bench.call():
        for folder in folders:
            folder.mkdir(parents=True)
            (folder / "git").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
            (folder / "git").chmod(0o755)
    assert not (tmp_path / "ran").exists()
    assert bench.changed() == {"bin/git": "added"}


def test_the_users_repository_is_neither_touched_nor_obeyed(bench):
    bench.user(
        """git init -q; echo '* filter=spy diff=spy' > .gitattributes; echo 1 > file
        git add .; git commit -qm a; git init -q inner; echo 1 > inner/file
        for repo in . inner; do for key in filter.spy.clean diff.spy.textconv core.fsmonitor; do
            git -C $repo config $key "touch $PWD/ran"
        done; done"""
    )
    before = picture(bench.root, skip="")
    bench.agent("echo 2 > file; echo 2 > inner/file")
    assert bench.changed() == {"file": "modified", "inner/file": "modified"}
    bench.undo()
    assert picture(bench.root, skip="") == before


def test_undo_does_not_write_through_a_link_that_took_a_folders_place(bench, tmp_path):
    bench.user("mkdir folder ../outside; echo 1 > folder/file")
    bench.agent("rm -r folder")
    bench.user("ln -s ../outside folder")
    assert [conflict.path for conflict in bench.undo().conflicts] == ["folder/file"]
    assert picture(tmp_path / "outside") == {} and bench.changed() == {"folder/file": "deleted"}


def test_an_undo_that_was_cut_off_is_finished_by_its_next_attempt(bench, monkeypatch):
    bench.agent("echo 1 > a; echo 1 > b")
    restore, author = reverting.restore, bench.author()

    def half(git, edits):
        restore(git, edits[:1])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reverting, "restore", half)
        reverting.revert(bench.shadow(), "s", Revert(id=author.key), author)
    assert reverting.revert(bench.shadow(), "s", Revert(id=author.key), author).restored == ("a", "b")
    assert picture(bench.root) == {}
    assert bench.undo(redo=True).restored == ("a", "b")
    with pytest.raises(PerdureError, match="no undo"):
        bench.undo(redo=True)


def test_a_large_file_is_left_out_and_never_taken_for_a_new_one(bench):
    bench.limits = Config(max_file_bytes=100)
    bench.user("seq 1000 > large")
    bench.agent("echo small > large; echo 1 > made")
    assert len(bench.notices) == 1 and bench.notices[0].endswith("100 bytes: large")
    assert bench.undo().restored == ("made",) and (bench.root / "large").exists()


@pytest.mark.parametrize("limit", [{"max_files": 2}, {"max_bytes": 5}, {"max_listing_seconds": 1e-9}, {}])
def test_a_folder_that_is_too_large_gets_a_notice_before_anything_is_hashed(bench, limit, monkeypatch):
    bench.limits = Config(**limit)
    if not limit:
        monkeypatch.setenv("HOME", str(bench.root))
    bench.user("echo 1 | tee a b c")
    bench.agent("echo 2 > a")
    assert "too large" in bench.notices[0] and not list(bench.kept.glob("objects/*/*"))
    with pytest.raises(PerdureError, match="too large"):
        bench.undo()
