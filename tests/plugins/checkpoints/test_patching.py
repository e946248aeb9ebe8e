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
