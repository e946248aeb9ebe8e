"""A look that takes the kernel's word for what has changed sees what a full listing sees."""

import os
import random
from pathlib import Path

import pytest

from perdure.plugins.checkpoints.activities import notifications, patching
from perdure.plugins.checkpoints.records import Config
from support.folders import picture, sh

FILES = ["a", "d/a", "d/e/a", "-rf", ":(top)x", "new\nline", 'é "*', "caf\udce9", ".env", "d/x.pyc", "big.db"]


@pytest.fixture
def listings(monkeypatch):
    made, scan = [], patching.scan
    monkeypatch.setattr(patching, "scan", lambda *arguments: made.append(1) or scan(*arguments))
    return made


def settle(bench):
    for _ in range(2):
        with bench.call():
            pass


def seen(shadow):
    snapshot = shadow.state.snapshot
    files = {path: snapshot.version(path, stored) for path, stored in shadow.git.files(snapshot.tree).items()}
    return snapshot.tree, files, snapshot.ignored, snapshot.unkept


def change(root, chance):
    path = root / chance.choice(FILES)
    action = chance.choice(["write", "write", "large", "chmod", "remove", "link", "move", "touch"])
    is_file = path.is_file() and not path.is_symlink()
    if action == "chmod" and is_file:
        path.chmod(chance.choice([0o600, 0o644, 0o755]))
    elif action == "touch" and is_file:
        path.touch()
    elif action == "move" and is_file:
        path.replace(root / chance.choice(FILES))
    elif action != "write" or not is_file:
        path.unlink(missing_ok=True)
    if action in ("write", "large"):
        path.write_bytes(
            chance.choice([b"", b"one\r\n", chance.randbytes(5)]) * (1 if action == "write" else 99)
        )
    elif action == "link":
        path.symlink_to("nowhere")


@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
def test_patched_snapshots_equal_listed_ones(bench, listings, seed):
    chance, bench.limits = random.Random(seed), Config(max_file_bytes=100)
    bench.user("mkdir -p d/e; printf '.env\\n*.pyc\\n*.db\\n' > .gitignore; echo A=1 > .env; seq 99 > big.db")
    start, patched = picture(bench.root), 0
    settle(bench)
    for _ in range(10):
        before = len(listings)
        for _ in range(3):
            with bench.call() as (shadow, _):
                change(bench.root, chance)
        patched += len(listings) == before
        with (listed := bench.shadow()).locked():
            listed.look()
        assert seen(shadow) == seen(listed)
    assert patched >= 3 and picture(bench.root) != start


def test_a_call_that_changes_a_few_files_lists_nothing_and_can_be_undone(bench, listings):
    bench.user(
        "git init -q; mkdir -p d/e __pycache__; echo 1 > d/e/a; echo 1 > b; echo __pycache__ > .gitignore"
    )
    start = picture(bench.root)
    settle(bench)
    listings.clear()
    bench.agent("echo 2 > d/e/a; rm b; echo 3 > d/c; touch __pycache__/x.pyc")
    bench.user("rm __pycache__/x.pyc")
    bench.agent("cat d/c")
    assert listings == []
    bench.undo()
    assert picture(bench.root) == start


@pytest.mark.parametrize(
    ("script", "changed"),
    [
        ("mkdir -p x/y; echo 1 > x/y/f", {"x/y/f"}),
        ("mv d x; echo 2 > x/a", {"d/a", "x/a"}),
        ("echo 2 >> linked", {"linked", "twin"}),
        ("echo > .gitignore", {".gitignore"}),
        ("seq 300 | xargs touch", {str(number) for number in range(1, 301)}),
    ],
)
def test_what_may_reach_beyond_the_named_files_gets_a_listing(bench, listings, script, changed):
    bench.user("mkdir d; echo 1 > d/a; echo 1 > linked; ln linked twin; echo x.o > .gitignore")
    settle(bench)
    listings.clear()
    with bench.call():
        sh(bench.root, script)
    assert {os.fsdecode(edit.path) for edit in last_edits(bench)} == changed and len(listings) == 1
    with bench.call():
        sh(bench.root, "for f in $(find . -path './[dx]*' -type f); do echo later >> $f; done")
    assert all(edit.path[:1] in b"dx" for edit in last_edits(bench)) and len(listings) == 1


def last_edits(bench):
    with (shadow := bench.shadow()).locked():
        return shadow.journal()[-1].edits


def test_notifications_that_were_lost_lead_to_a_listing(bench):
    bench.user("touch a b c")
    settle(bench)
    with bench.call():
        for _ in range(int(Path("/proc/sys/fs/inotify/max_queued_events").read_text())):
            os.utime(bench.root / "a"), os.utime(bench.root / "b")
        (bench.root / "c").write_text("after the queue was full")
    assert [edit.path for edit in last_edits(bench)] == [b"c"]


def test_a_folder_past_the_share_of_watches_is_listed_each_time(bench, listings, monkeypatch):
    monkeypatch.setattr(notifications, "_most_watches", lambda: 1)
    bench.user("mkdir d; touch d/a")
    settle(bench)
    with bench.call():
        (bench.root / "d/a").write_text("1")
    assert [edit.path for edit in last_edits(bench)] == [b"d/a"] and len(listings) == 6


def test_a_turn_begins_with_a_listing_which_finds_what_the_kernel_does_not_tell(bench):
    bench.user("echo 1 > a; ln a ../elsewhere")
    settle(bench)
    bench.user("echo mine >> ../elsewhere")
    bench.turn += 1
    bench.agent("rm a")
    bench.undo()
    assert (bench.root / "a").read_text() == "1\nmine\n"


def test_a_source_is_seen_in_a_folder_that_had_only_ignored_files(bench):
    bench.user("mkdir bin; echo 1 > bin/tool.exe; echo '*.exe' > .gitignore")
    settle(bench)
    bench.user("echo mine > bin/run.sh")
    bench.agent("rm bin/run.sh")
    bench.undo()
    assert (bench.root / "bin/run.sh").read_text() == "mine\n"


def test_a_folder_that_is_itself_ignored_and_has_no_copy_is_not_watched(bench, listings):
    bench.user("mkdir -p d/node_modules/x; touch d/a d/node_modules/x/a; echo node_modules/ > .gitignore")
    settle(bench)
    listings.clear()
    with bench.call():
        (bench.root / "d/node_modules/x/b").touch()
    assert ({*notifications.notifications_of(bench.root).folders.values()}, listings) == ({b"", b"d/"}, [])


def test_a_file_is_followed_once_it_is_tracked_in_a_folder_that_has_no_copy(bench):
    bench.user("git init -q; mkdir dist; echo 1 > dist/app.js; echo dist > .gitignore")
    settle(bench)
    bench.agent("git add -f dist/app.js")
    with bench.call():
        (bench.root / "dist/app.js").write_text("2")
    assert [edit.path for edit in last_edits(bench)] == [b"dist/app.js"]


@pytest.mark.parametrize("script", ["touch .GIT", "ln -s a .gitmodules", "touch .Git/a"])
def test_a_name_that_git_refuses_does_not_end_the_checkpoints(bench, script):
    bench.user("mkdir .Git; echo 1 > a")
    settle(bench)
    with bench.call():
        sh(bench.root, f"{script}; echo 2 > a")
    bench.turn += 1
    settle(bench)
    assert bench.notices == [] and [edit.path for edit in last_edits(bench)] == [b"a"]


def test_a_folder_is_not_watched_under_the_name_of_a_link_to_it(bench):
    bench.user("mkdir old")
    settle(bench)
    with bench.call():
        sh(bench.root, "for n in $(seq 20); do mkdir old/$n; touch old/$n/a; done; mv old new; ln -s new old")
    with bench.call():
        sh(bench.root, "rm new/*/a")
    assert sum(edit.after is None for edit in last_edits(bench)) == 20


def test_a_folder_that_was_moved_and_left_a_link_in_its_place_is_listed(bench):
    bench.user("echo 1 > a")
    settle(bench)
    bench.user("cp -a ../work ../moved; rm -r ../work; ln -s moved ../work")
    settle(bench)
    with bench.call():
        (bench.root / "a").write_text("2")
    assert [edit.path for edit in last_edits(bench)] == [b"a"]
