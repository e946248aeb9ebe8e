import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest
from temporalio.testing import ActivityEnvironment

from perdure.client.cli.describe import describe_state
from perdure.core.errors import PerdureError, SetupError
from perdure.plugins.attempts.activities import run_attempts
from perdure.plugins.attempts.records import Compare, Run
from perdure.testing import Gate, hold
from support.attempts import CHECK, PLUGINS, by_name, flags, project, virtual_environment
from support.folders import picture, sh
from support.terminal import Terminal
from support.waiting import eventually
from support.world import unique


def is_tidy(world):
    listed = sh(world.cwd, "git branch --format='%(refname:short)'; git worktree list | wc -l").split()
    return listed == ["main", "1"] and not Path(f"{world.cwd}.worktrees").exists()


async def test_the_smallest_honest_pass_wins_through_a_closed_terminal_and_a_killed_worker(mortal, model):
    world, id = mortal, unique("agent")
    project(world.cwd, "echo x >> runs; until test -e go; do sleep .05; done; grep -x right answer")
    sh(world.cwd, "echo mine > draft")
    model.otherwise = by_name
    terminal = Terminal(
        world, ["run", "--id", id, *flags(world, "long", "cheat", "short"), "--pick=smallest", "Fix."]
    )
    await terminal.shows("Attempt 2: passed, but flagged.", "3 > bash: sed -i s/wrong/right/ answer")
    world.session(id)
    attempts = (await world.client.comparison(id)).attempts
    checked = [Path(attempts[index].replica.folder) for index in (0, 2)]
    await eventually(lambda: all((folder / "runs").exists() for folder in checked), "the checks to start")
    terminal.close()
    world.worker.restart()
    with (checked[0] / "runs").open() as runs:
        sh(world.cwd, "sed -i s/9/nine/ answer; rm draft")
        for folder in checked:
            (folder / "go").touch()
        done = await world.cli("wait", id)
        assert runs.read() == "x\n"

    assert (done.returncode, done.stdout) == (0, "I went the short way.\n"), done.stderr
    assert "changed the check's own script tests/run.sh" in done.stderr
    assert sh(world.cwd, "git status --short; grep '[a-z]' answer") == " M answer\nright\nnine\n"
    assert is_tidy(world) and len(model.requests) == 6 and (await world.client.status(id)).steps == 6
    assert [bool(await world.store.session(each.session)) for each in attempts] == [False, False, True]
    assert "+3\n" in "".join(
        each.text
        for each in (await world.client.evidence((await world.client.comparison(id)).attempts[0])).patches
    )

    winner = world.session(attempts[2].session)
    await winner.ask("And now?")
    assert "I went the short way." in model.requests[-1].text and (await winner.status()).cwd == str(
        world.cwd
    )
    await world.client.ask(id, "And you?")
    assert "It changed:\n\nanswer\n\nIt reported:\n\nI went the short way." in model.requests[-1].text


async def test_with_no_pass_all_is_kept_until_a_person_picks_and_a_conflict_changes_nothing(world, model):
    project(world.cwd)
    model.add("Noted.")
    session = await world.run("The word is kumquat.", using=PLUGINS, max_steps=10)
    model.otherwise, before = by_name, picture(world.cwd)
    arguments = ["--id", session.id, "--attempts", 3, "--check", CHECK, "--json"]
    models = [f"--attempt-model={name}" for name in ("bad", "idle", "endless")]
    done = await world.cli("run", *arguments, *models, "Fix.")
    assert done.returncode == 1 and picture(world.cwd) == before
    assert json.loads(done.stdout.splitlines()[-1])["data"]["stage"] == "undecided"
    assert all("kumquat" in request.text for request in model.requests)
    comparison = await world.client.comparison(session.id)
    assert [each.result for each in comparison.attempts] == [
        "check failed",
        "changed nothing",
        "out of budget",
    ]
    assert (await session.status()).steps == len(model.requests) == 1 + 2 + 2 + 3
    assert describe_state(await session.status()) == "needs you"
    assert session.id in [stored.header.id for stored in await world.client.overview(limit=0)]
    with pytest.raises(SetupError, match="still open"):
        await world.client.compare(session.id, Compare(prompt="Again."))
    with pytest.raises(PerdureError, match="numbered 1 to 3"):
        await world.client.pick(session.id, 4)

    sh(world.cwd, "sed -i s/wrong/mine/ answer")
    refused = await world.client.pick(session.id, 1)
    assert refused.stage == "undecided" and "answer: both sides have changed it" in refused.problem
    assert sh(world.cwd, "head -1 answer; git checkout -q answer") == "mine\n"
    done = await world.cli("attempts", session.id, "--pick", 1, "--json")
    assert (done.returncode, json.loads(done.stdout)["stage"]) == (0, "applied")
    assert sh(world.cwd, "head -1 answer") == "worse\n" and is_tidy(world)
    assert (await world.session(comparison.attempts[0].session).rest()).plugins["budget"] == {
        "steps": {"spent": 2, "limit": 4}
    }
    with pytest.raises(SetupError, match="too few steps"):
        await world.client.compare(session.id, Compare(prompt="Again."))


async def test_a_terminal_takes_the_attempts_questions_and_the_pick(world, model):
    project(world.cwd)
    model.otherwise, id = by_name, unique("agent")
    world.session(id)
    terminal = Terminal(world, ["run", "--id", id, *flags(world, "asker", "short"), "Fix."])
    try:
        await terminal.shows("-1 asks:", "Which word?", "Your answer:")
        terminal.press("quince\n")
        await terminal.shows("1  changed nothing", "2  passed", "`later`? [2]")
        assert any("quince" in request.text for request in model.requests)
        terminal.press("show 2\n")
        await terminal.shows("-wrong\n+right", "Check: passed\nright\nApply")
        assert sh(world.cwd, "head -1 answer") == "wrong\n"
        terminal.press("\n")
        assert await terminal.ended() == 0, terminal.text
    finally:
        terminal.close()
    assert sh(world.cwd, "head -1 answer") == "right\n"


async def test_a_cancel_stops_work_and_checks_and_keeps_what_there_is(world, model):
    session, gate = await world.run(None, using=PLUGINS, history={"events": 20}), Gate()
    request = Compare(prompt="Fix.", count=2, models=("short", "slow"), check="touch began; sleep 600")
    await world.client.compare(session.id, request)
    await session.rest()
    assert "not a git repository" in (await world.client.comparison(session.id)).summary()

    project(world.cwd)
    model.otherwise = lambda request: hold(gate) if request["model"] == "slow" else by_name(request)
    await world.client.compare(session.id, request)
    await gate.wait()
    folder = Path((await world.client.comparison(session.id)).attempts[0].replica.folder)
    await eventually((folder / "began").exists, "the check to start")
    await world.client.cancel(session.id)
    await session.rest()
    gate.release()
    comparison = await world.client.comparison(session.id)
    assert [each.result for each in comparison.attempts] == ["not checked", "cancelled"]
    assert sh(folder, "git status --short") == " M answer\n"
    assert (await world.client.pick(session.id, None)).stage == "discarded"
    assert is_tidy(world) and not sh(world.cwd, "git status --short")
    assert len(await session.histories()) > 2 and len(model.requests) == 3


async def test_the_check_runs_the_attempts_own_code_with_the_users_dependencies(
    world, model, monkeypatch, tmp_path
):
    project(world.cwd)
    sh(
        world.cwd,
        "mkdir src lib node_modules; echo WHO=0 | tee src/calc.py lib/other.py; echo dep >node_modules/a",
    )
    sh(world.cwd, "printf '.venv\nnode_modules\n.env\n' > .gitignore; git add .; git commit -qm more")
    sh(
        world.cwd,
        "git init -q sub; cd sub; echo s >s; git add .; git commit -qm 1; cd ..; git submodule add ./sub",
    )
    sh(world.cwd, "ln -s $PWD/src node_modules/self; echo bug >> answer")
    virtual_environment(world.cwd / ".venv", world.cwd / "src")
    outside = virtual_environment(tmp_path / "env", world.cwd / "src")
    (outside / "__editable___other_finder.py").write_text(f"MAPPING = {{'other': '{world.cwd}/lib/other'}}\n")
    monkeypatch.setenv("PATH", f"{world.cwd}/.venv/bin:{os.environ['PATH']}")
    monkeypatch.setenv("CONDA_PREFIX", str(tmp_path / "env"))
    fix = "echo WHO=1 | tee src/calc.py lib/other.py; git checkout answer; tool"
    ways = {
        "own": f"{fix}; echo A=1 > .env; touch {world.cwd}/lib/stray; echo new > node_modules/a",
        "inner": f"{fix}; echo t > sub/s; touch .venv/bin/pytest",
    }
    model.otherwise = partial(by_name, ways=ways)
    check = (
        "(unset PYTHONPATH; tool); $CONDA_PREFIX/bin/tool; cat node_modules/self/calc.py sub/s; "
        "touch litter; $CONDA_PREFIX/bin/python -c 'import other; print(other.WHO)'"
    )
    session, before = await world.run(None, using=PLUGINS, add_dirs=[f"{world.cwd}/lib"]), picture(world.cwd)
    request = Compare(id="a", prompt="Fix.", count=2, models=tuple(ways), check=check, keep_winner=False)
    job = ActivityEnvironment(world.temporal)
    job.info = replace(job.info, task_queue=world.queue)
    start = partial(job.run, run_attempts, world.services, Run(session=session.id, request=request))
    comparison = await start()
    assert await start() == comparison and len(model.requests) == 4

    own, inner = comparison.attempts
    assert (await world.client.evidence(own)).output == "1\n1\nWHO=1\ns\n1\n"
    assert comparison.picked == 1 and await world.store.session(own.session) is None
    assert own.verdict.notes == ("changed its copy of node_modules, which is not applied",)
    assert inner.verdict.flags == (
        "changed the inner repository sub, which is not applied",
        "changed the test runner in .venv",
    )
    after = picture(world.cwd)
    changed = {path for path in {*before, *after} if before.get(path) != after.get(path)}
    assert changed == {"src/calc.py", "lib/other.py", "answer", ".env"} and b"bug" not in after["answer"][1]
