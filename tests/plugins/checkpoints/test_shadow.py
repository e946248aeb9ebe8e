"""Files in checkpoints, on real folders and real git, without an agent."""

import os
import random
import shutil
import time

import pytest

from perdure.core.errors import PerdureError
from perdure.plugins.checkpoints.activities import attribution, reverting, scanning
from perdure.plugins.checkpoints.records import Config, Revert
from support.folders import picture, sh
from support.waiting import eventually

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
        assert bench.undo(to=to, uncertain=True).conflicts == ()
        assert picture(bench.root) == pictures[to]
        if latest != pictures[to]:
            assert bench.undo(redo=True).conflicts == ()
            assert picture(bench.root) == latest
            bench.undo(to=to, uncertain=True)
        pictures = {seq: seen for seq, seen in pictures.items() if seq <= to}
    bench.undo(uncertain=True)
    assert (picture(bench.root), bench.changed(), bench.notices) == (pictures[0], {}, [])


def test_the_users_edits_are_not_in_the_diff_and_outlast_an_undo(bench):
    bench.user("seq 1 30 > merged; seq 1 9 > clashing; echo x > mode; printf '\\0a' > binary")
    bench.agent("sed -i s/^2$/agent/ merged clashing; echo new > new; echo y > mode; printf '\\0b' > binary")
    bench.user("sed -i s/^15$/user/ merged; echo mine > mine")
    bench.agent("sed -i s/^29$/agent/ merged")
    bench.user("sed -i s/agent/user/ clashing; echo more >> new; chmod 600 mode; printf '\\0c' > binary")
    changes, patch = bench.review()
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
    assert bench.undo(uncertain=True).restored == ("old",)
    assert picture(bench.root) == {"old": ("0o100640", b"1\n")}


def test_ignored_files_stay_even_when_the_agent_drops_the_rule(bench):
    bench.user("git init -q; mkdir -p app/out; printf '*.log\\r\\n/app/out\\r\\n' > .gitignore")
    bench.root /= "app"
    bench.user("printf '\\xef\\xbb\\xbf.env\\n' > .gitignore; echo secret > .env")
    bench.agent("echo 1 > run.log; echo 1 > out/built; rm .gitignore; echo 1 > made")
    assert bench.changed() == {".gitignore": "deleted", "made": "added", "run.log": "added"}
    assert [each.path for each in bench.undo().lost] == ["out/"]
    assert picture(bench.root).keys() == {".env", ".gitignore", "out/built"}


def test_undo_keeps_the_only_copy_of_a_file_that_the_agent_moved_into_view(bench, monkeypatch):
    monkeypatch.setattr(attribution, "MARGIN_NS", 0)
    bench.user(
        """printf '.env\\nbuild\\n' > .gitignore; mkdir -p build own/dist src; echo '*' > own/.gitignore
        for name in .env build/a own/dist/b src/c d; do echo $name > $name; done"""
    )
    bench.agent("mv .env env.bak; mv build sets; rm own/.gitignore; mv src lib; cp -p d copy; ln d linked")
    assert bench.undo().uncertain == ("sets/a",)
    assert picture(bench.root).keys() == {
        *(".gitignore", "own/.gitignore", ".env", "sets/a", "own/dist/b", "src/c", "d")
    }


def test_a_git_that_the_agent_puts_on_the_path_is_not_run(bench, tmp_path, monkeypatch):
    folders = [bench.root / "bin", tmp_path / "other/.venv/bin", tmp_path / "other/node_modules/.bin"]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.environ["PATH"]]))
    with bench.call():
        for folder in folders:
            folder.mkdir(parents=True)
            (folder / "git").write_text(f"#!/bin/sh\ntouch {tmp_path}/ran\n")
            (folder / "git").chmod(0o755)
    assert not (tmp_path / "ran").exists()
    assert bench.changed().keys() == {"bin/git"}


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

    def half(git, edits, roots):
        restore(git, edits[:1], roots)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reverting, "restore", half)
        reverting.revert(bench.shadow(), "s", Revert(id=author.key), author)
    assert reverting.revert(bench.shadow(), "s", Revert(id=author.key), author).restored == ("a", "b")
    assert picture(bench.root) == {}
    assert bench.undo(redo=True).restored == ("a", "b")
    with pytest.raises(PerdureError, match="no undo"):
        bench.undo(redo=True)


def test_what_has_no_copy_is_named_and_never_taken_for_a_new_file(bench):
    bench.limits = Config(max_file_bytes=100, max_ignored_bytes=10)
    bench.user(
        """printf 'node_modules\\n*.db\\n__pycache__\\n' > .gitignore; mkdir -p node_modules/a __pycache__
        seq 1000 | tee large data.bin mine.bin; seq 20 > dev.db; touch node_modules/a/x; git init -q inner"""
    )
    script = (
        "echo small > large; rm data.bin dev.db; rm -rf inner/.git; touch node_modules/a/y __pycache__/z made"
    )
    with bench.during(script):
        bench.user("echo more >> mine.bin")
    assert bench.notices[0].endswith("100 bytes: data.bin, large, mine.bin")
    lost = {each.path: each.reason.split(",")[0] for each in bench.review()[0].lost}
    deleted = dict.fromkeys(["data.bin", "dev.db", "inner/.git"], "deleted")
    assert lost == deleted | {"large": "changed", "node_modules/": "changed"}
    undone = bench.undo()
    assert undone.restored == ("made",) and (bench.root / "large").exists()
    assert [each.path for each in undone.lost] == sorted(lost) and not undone.complete
    assert [each.path for each in bench.review(paths=["node_modules/a/y"])[0].lost] == ["node_modules/"]


@pytest.mark.parametrize("limit", [{"max_files": 2}, {"max_bytes": 5}, {"max_listing_seconds": 1e-9}, {}])
def test_in_a_folder_that_is_too_large_nothing_is_hashed_and_changes_are_not_denied(
    bench, limit, monkeypatch
):
    bench.limits = Config(**limit)
    if not limit:
        monkeypatch.setenv("HOME", str(bench.root))
    bench.user("echo 1 | tee a b c")
    bench.agent("echo 2 > a")
    assert "too large" in bench.notices[0] and not list(bench.kept.glob("objects/*/*"))
    assert bench.review()[0].summary().startswith("lost      .: changes here were not recorded")
    assert "too large" in bench.undo().lost[0].reason


def test_ignored_files_come_back_and_their_content_is_never_shown(bench):
    bench.user(
        """git init -q; printf '.env\\ndist\\nlocal\\n' > .gitignore; mkdir -p dist local/deep
        echo hush | tee .env local/deep/key; echo 1 | tee dist/tracked dist/other; git add -f dist/tracked"""
    )
    before = picture(bench.root)
    bench.agent("echo also-hush > .env; rm -r local; echo 2 > dist/tracked")
    bench.tool("dist/other", "by a file tool\n")
    changes, patch = bench.review()
    shown = {file.path: bool(file.hunks) for file in changes.files}
    assert shown == {".env": False, "local/deep/key": False, "dist/other": False, "dist/tracked": True}
    assert b"hush" not in patch + changes.to_json() and b"dist/tracked" in patch
    bench.undo()
    assert picture(bench.root) == before


@pytest.mark.slow
def test_many_small_changes_to_a_large_file_take_little_room(bench):
    file = bench.root / "data"
    file.write_text(random.Random(1).randbytes(2**19).hex("\n", 32))
    before = file.read_bytes()
    for number in range(30):
        with bench.call(), file.open("a") as opened:
            opened.write(f"{number}\n")
    assert bench.room() < 6 * 2**20
    bench.undo(uncertain=True)
    assert file.read_bytes() == before


def test_a_turn_a_hunk_or_a_rename_is_undone_alone(bench):
    bench.user("seq 1 40 > a; seq 100 120 > old; printf '\\0\\1' > binary; cp -r . ../copy")
    bench.agent("sed -i s/^2$/first/ a")
    bench.turn = 2
    bench.agent(
        "sed -i 's/^20$/second/; $d' a; printf end >> a; mv old new; echo 121 >> new; printf 2 >> binary"
    )
    bench.turn = 3
    bench.agent("sed -i s/^30$/third/ a")
    changes, patch = bench.review()
    (bench.root.parent / "patch").write_bytes(patch)
    sh(bench.root.parent / "copy", "git apply ../patch")
    assert picture(bench.root.parent / "copy") == picture(bench.root)
    assert changes.files[2].line() == "renamed   old -> new  (+1 -0)"

    second, last = bench.review(turn=2, paths=["a"])[0].files[0].hunks
    assert "+second" in second.text and bench.undo(turn=2, only=[last.id]).restored == ("a",)
    assert bench.user("grep '[a-z]' a; tail -1 a") == "first\nsecond\nthird\n40\n"
    assert len(bench.review(turn=2, paths=["a"])[0].files[0].hunks) == 1
    assert bench.undo(turn=2, paths=["new"]).restored == ("new", "old")
    assert bench.undo(turn=2).restored == ("a", "binary")
    assert bench.user("grep '[a-z]' a; ls") == "first\nthird\na\nbinary\nold\n"


def test_undo_takes_back_the_list_that_was_shown_or_nothing(bench):
    bench.user("echo 1 | tee reverted deleted")
    bench.agent("echo 2 | tee reverted deleted a")
    bench.user("echo 1 > reverted; rm deleted")
    shown = bench.review()[0]
    assert [file.path for file in shown.files] == ["a"]
    bench.agent("echo 1 > b; echo 3 > a")
    before = picture(bench.root)
    for stale in ({"expect": shown.fingerprint}, {"only": [shown.files[0].id]}):
        with pytest.raises(PerdureError, match="no longer those that were shown"):
            bench.undo(**stale)
    assert picture(bench.root) == before
    assert bench.undo(expect=bench.review()[0].fingerprint).restored == ("a", "b")


def test_a_conflict_in_a_redo_blocks_no_earlier_one_and_loses_nothing(bench):
    bench.agent("echo agent | tee a b")
    bench.undo(paths=["a"])
    bench.undo(paths=["b"])
    bench.user("echo mine > b")
    (conflict,) = bench.undo(redo=True).conflicts
    assert bench.user(f"cat b {conflict.reason.split()[-1]}") == "mine\nagent\n"
    assert bench.undo(redo=True).restored == ("a",)
    bench.user("rm b")
    assert bench.undo(redo=True).restored == ("b",)


def test_caches_are_no_loss_and_do_not_hide_the_sources_beside_them(bench):
    bench.user(
        """printf '__pycache__\\n*.local\\n' > .gitignore; mkdir -p bin/__pycache__ .venv/lib/__pycache__
        echo '*' > .venv/.gitignore
        touch bin/__pycache__/a.pyc bin/run bin/stop bin/key.local .venv/lib/a.py"""
    )
    bench.agent("echo 1 | tee bin/run bin/key.local .venv/.lock .venv/lib/__pycache__/a.pyc")
    bench.tool("bin/stop", "1\n")
    changes = bench.review()[0]
    assert [file.path for file in changes.files if file.hunks] == ["bin/run", "bin/stop"]
    assert len(changes.files) == 3 and not changes.lost


def test_a_secret_is_hidden_whichever_rule_ignores_it_and_when_a_tool_deletes_it(
    bench, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    bench.user(
        """mkdir ../user; echo .envrc > ../user/rules
        git config -f ../user/.gitconfig core.excludesFile '~/rules'
        git init -q ../main; cd ../main; git commit -q --allow-empty -m one; git worktree add -q ../work
        echo '*.key' > .git/info/exclude; cd ../work; echo hush | tee .envrc a.key b.key"""
    )
    bench.agent("rm .envrc a.key")
    bench.tool("b.key", None)
    changes, patch = bench.review()
    assert len(changes.files) == 3 and b"hush" not in patch + changes.to_json()


def test_a_rename_can_still_be_undone_after_one_of_its_hunks(bench):
    bench.user("seq 60 > a")
    before = picture(bench.root)
    bench.agent("mv a b; sed -i 's/^1$/first/; s/^60$/last/' b")
    bench.undo(only=[bench.review()[0].files[0].hunks[0].id])
    assert bench.review()[0].summary() == "renamed   a -> b  (+1 -1)"
    assert bench.undo().complete and picture(bench.root) == before


def test_a_copy_that_was_lost_is_named_and_the_other_files_come_back(bench):
    bench.user("echo 1 > a; echo 2 > b")
    blob = bench.user("git hash-object a").strip()
    bench.agent("rm a b")
    (bench.kept / "objects" / blob[:2] / blob[2:]).unlink()
    undone = bench.undo()
    assert undone.restored == ("b",) and [each.path for each in undone.conflicts] == ["a"]


def test_a_call_that_the_last_release_left_open_did_not_make_the_ignored_files(bench):
    bench.user("printf '.env\\ndist\\n' > .gitignore")
    (shadow := bench.shadow()).begin(bench.author(unwatched=True))
    shadow.leave()
    with shadow.locked():
        shadow.state.searched = False  # That release had no such field, and saw none of these.
    bench.user("mkdir dist; touch .env dist/a made")
    assert bench.changed() == {"made": "uncertain"} and not bench.review()[0].lost
