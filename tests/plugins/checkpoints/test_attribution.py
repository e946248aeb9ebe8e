"""Whose change it is."""

import sys
import time

import pytest

from perdure.plugins.checkpoints.activities.blame import blame
from perdure.plugins.checkpoints.activities.evidence import TICK_NS
from perdure.plugins.checkpoints.records import Line
from perdure.plugins.sandbox.activities.companion.writes import LONG_OPEN_NS
from support.folders import picture
from support.waiting import eventually


def test_what_the_user_saves_during_a_command_is_not_the_agents(bench):
    bench.user("mkdir d; seq 9 | tee theirs before after open replaced d/moved d/plain; echo 1 > ours")
    first = "echo agent | tee -a after ours; exec 3>>replaced; rm -f absent"
    with bench.during(first, "echo agent >> before; echo agent >&3; mv d e"):
        bench.user("for name in new absent theirs before after d/moved; do echo user >> $name; done")
        bench.user("echo user > draft; mv draft replaced")
    doubtful = dict.fromkeys(["after", "before", "e/moved", "replaced"], "uncertain")
    assert bench.changed() == doubtful | {"ours": "modified", "e/plain": "renamed"}
    undone = bench.undo()
    assert undone.restored == ("d/plain", "e/plain", "ours") and not undone.complete
    assert bench.user("grep -rl user . | wc -l") == "7\n"
    assert bench.undo(paths=["e"]).restored == ()
    assert bench.undo(paths=["after"]).restored == ("after",)
    kept = picture(bench.root)
    assert bench.undo(uncertain=True).restored == ("before", "d/moved", "e/moved", "replaced")
    bench.undo(redo=True)
    assert picture(bench.root) == kept


async def test_what_the_user_writes_into_a_file_that_a_command_holds_open_is_uncertain(bench):
    with bench.during(
        "exec 3>>shared 4>>alone; echo agent >&3", "{ echo agent >> /dev/stdout; } >&4; exec 4>&-"
    ):
        long_open = time.time_ns() + LONG_OPEN_NS
        await eventually(lambda: time.time_ns() > long_open)
        bench.user("echo user >> shared")
    assert bench.changed() == {"alone": "added", "shared": "uncertain"}


async def test_a_file_that_a_command_failed_to_open_is_not_taken_for_open(bench):
    bench.user("echo 1 > a")
    with bench.during("(ulimit -n 3; echo 2 >> a) || :"):
        (log,) = bench.shadow().logs.iterdir()
        await eventually(lambda: b"ended" in log.read_bytes())
        bench.user("echo user >> a")
    assert bench.changed() == {"a": "uncertain"}


async def test_a_write_in_a_folder_of_dependencies_does_not_claim_the_users_earlier_one(bench):
    bench.user("mkdir Pods")
    with bench.during(":", "echo agent > Pods/ours"):
        bench.user("echo user > Pods/theirs")
        later = time.time_ns() + TICK_NS
        await eventually(lambda: time.time_ns() > later)
    assert bench.changed() == {"Pods/ours": "added", "Pods/theirs": "uncertain"}


WAYS_TO_WRITE = f"""
    sed -i s/1/2/ a; echo 2 >> link; chmod 600 c; truncate -s 0 d; cp -p e f; touch -d 2001-01-01 f
    (cd sub; echo 2 > ../g; ln -s g h; ln ../i j); tar cf - sub | tar xf - -C linked
    mkdir tree; echo 1 > tree/k; mv tree moved; echo 2 >> moved/k; mv moved sub/moved; find . -name m -delete
    for n in 1 2 3 4 5 6; do echo $n >> n & done; wait
    {sys.executable} -IS -c "import mmap; f = open('o', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 50"
    exec 4<p; chmod 700 /proc/self/fd/4; trap '' USR1; kill -USR1 0; echo 2 > q
"""


def test_a_command_with_no_rival_is_undone_without_a_question_however_it_writes(bench):
    bench.user("mkdir sub real; echo 1 | tee a b c d e g i m n o p; ln -s b link; ln -s real linked")
    before = picture(bench.root)
    bench.agent(WAYS_TO_WRITE)
    assert bench.undo().complete and picture(bench.root) == before


def test_without_evidence_a_change_is_uncertain_unless_another_session_has_a_record_of_it(bench, other):
    bench.user("seq 1 30 > a")
    bench.tool("a", "agent\n" + bench.user("seq 2 30"))
    with bench.call():
        bench.user("echo who >> a; echo who > b")
        other.tool("by-tool", "1")
        other.agent("echo 1 > by-command")
    listed = [(file.path, file.uncertain) for file in bench.review()[0].files]
    assert listed == [("a", False), ("a", True), ("b", True)]
    undone = bench.undo()
    assert (undone.restored, undone.uncertain) == (("a",), ("a", "b"))
    assert bench.user("grep '[a-z]' a") == "who\n"


def test_a_folder_that_was_added_is_covered(bench, tmp_path):
    bench.added = [tmp_path / "library"]
    bench.user("mkdir ../library; echo 1 | tee ../library/a ../library/b ../elsewhere")
    before = picture(tmp_path / "library")
    with bench.during("rm ../library/a; mkdir ../library/d; echo 2 > ../library/d/c"):
        bench.user("echo mine > ../library/b")
    bench.tool(str(tmp_path / "elsewhere"), "2\n")
    names = [str(tmp_path / name) for name in ("elsewhere", "library/a", "library/d/c")]
    assert list(bench.changed()) == names and bench.review()[1] == b""
    assert bench.undo(paths=["../library"]).restored == tuple(names[1:])
    assert picture(tmp_path / "library") == before | {"b": (before["b"][0], b"mine\n")}
    assert bench.undo().restored == (names[0],) and (tmp_path / "elsewhere").read_text() == "1\n"


@pytest.fixture
def written(bench):
    bench.user("seq 1 9 > a")
    bench.agent("sed -i 's/^5$/first/' a")
    bench.user("sed -i '1i user' a")
    bench.agent("sed -i '1i second' a; mv a b")
    bench.user("sed -i '3d; $a later' b")
    return bench


def test_blame_follows_a_line_through_other_edits_and_a_rename(written):
    lines = written.user("cat b").split()
    seqs = {
        line: blame(written.shadow(), "s", Line(path="b", number=n)).seq for n, line in enumerate(lines, 1)
    }
    assert seqs == dict.fromkeys(lines, 0) | {"first": 1, "second": 2}


def test_a_moved_file_is_removed_only_if_its_old_name_comes_back(bench):
    bench.user("for name in taken refilled passed backed; do seq -f $name%g 9 > $name; done")
    first = "mv taken a; mv refilled b; echo new > refilled; mv passed c; sed -i.bak 1d backed"
    with bench.during(first, "mv fresh d"):
        bench.user("echo mine > fresh")
    bench.user("echo mine > taken; echo mine >> c")
    bench.agent("echo more >> taken; mv c e")
    (alone,) = bench.undo(paths=["b"]).conflicts
    assert alone.reason == "it holds what was in refilled, which must be undone with it"
    assert bench.undo(paths=["backed.bak"]).restored == ("backed.bak",)
    undone = bench.undo()
    assert (undone.restored, undone.uncertain) == (("b", "backed", "refilled"), ("d",))
    assert bench.user("ls; cat a e | wc -l").split() == ["a", "backed", "d", "e", "refilled", "taken", "19"]


def test_a_call_that_failed_does_not_claim_what_the_user_then_writes(bench):
    bench.user("mkdir folder; echo 1 | tee a b c d")
    fails = f'mv -n a b || :; {sys.executable} -ISc \'import os; os.rename("c", "folder")\' || :'
    with bench.during(f"{fails}; mv -n d a || :", "rm d"):
        bench.user("for name in a b c; do echo mine >> $name; done")
    assert bench.undo().restored == ("d",)


def test_a_file_that_is_undone_only_in_part_can_be_redone(bench):
    with bench.call():
        bench.user("echo who > a")
    bench.user("echo mine > a")
    bench.agent("echo agent >> a")
    undone = bench.undo(uncertain=True)
    assert (undone.restored, [each.path for each in undone.conflicts]) == (("a",), ["a"])
    assert bench.undo(redo=True).restored == ("a",) and bench.user("cat a") == "mine\nagent\n"
