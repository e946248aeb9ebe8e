import subprocess
import sys

import psutil

from perdure.plugin import SessionFolder
from perdure.plugins.terminals.activities import lending
from perdure.plugins.terminals.link import Link
from perdure.testing import Gate, call, hold
from support.processes import ForkedWorker
from support.terminal import Terminal
from support.waiting import eventually
from support.world import unique

PLUGINS = ["local", "sandbox", "approvals", "shell", "plan", "terminals"]
PASSWORD = "correct hörse battery"
EDITOR = """
import os, sys, tty
lines, row = [line for line in open(sys.argv[1]) if line.startswith("pick")], 0
tty.setcbreak(0)
print("\\x1b[?1049h\\x1b[?1h", end="")
while True:
    print("\\x1b[H\\x1b[2J" + "\\r".join(lines) + f"\\r-- row {row} --\\x1b[{row + 1}H", end="", flush=True)
    key = os.read(0, 1)
    if key == b"\\x1b" and os.read(0, 2) == b"OB":
        row += 1
    elif key == b"d":
        lines[row] = lines[row].replace("pick", "drop")
    elif key == b"w":
        break
open(sys.argv[1], "w").writelines(lines)
print("\\x1b[?1049l", end="")
"""
LOGIN = """
import sys
password = input("Password: ")
open("saved", "a").write(password)
print("Welcome,", password, "<b>")
input("Again? ")
print("It was", repr(password))
input("More? ")
"""


def git(world, *arguments):
    return subprocess.check_output(["git", *arguments], cwd=world.cwd, text=True)


def hosts(session):
    """The processes that keep this session's terminals."""
    found = psutil.process_iter(["cmdline", "cwd"])
    ours = (process for process in found if session.id in (process.info["cwd"] or ""))
    return [
        process
        for process in ours
        if process.info["cmdline"][-1:] and "terminal.host" in process.info["cmdline"][-1]
    ]


async def test_python_pdb_and_an_interactive_rebase_go_on_through_a_workers_death(mortal, model, have):
    (mortal.cwd / "editor.py").write_text(EDITOR)
    (mortal.cwd / "sums.py").write_text("total = 0\nfor n in (20, 22):\n    total += n\nprint(total)\n")
    git(mortal, "init", "-q")
    git(mortal, "config", "user.name", "Ada")
    git(mortal, "config", "user.email", "ada@example.com")
    for name in ("base", "first", "mistake", "last"):
        (mortal.cwd / name).write_text(name)
        git(mortal, "add", ".")
        git(mortal, "commit", "-qm", name)
    session = await mortal.start(using=["checkpoints", *PLUGINS])
    python, pdb, rebase = ({"terminal_id": f"term-{n}"} for n in (1, 2, 3))
    python["wait_for"], pdb["wait_for"] = "^>>> $", r"^\(Pdb\) $"

    await have(session, "terminal_open", command=f"{sys.executable} -i", wait_for=python["wait_for"])
    await have(session, "terminal_open", command=f"{sys.executable} -m pdb sums.py", wait_for=pdb["wait_for"])
    await have(session, "terminal_send", text="until 4", **pdb)
    command = f"GIT_SEQUENCE_EDITOR='{sys.executable} editor.py' git rebase -i HEAD~3"
    await have(session, "terminal_open", command=command, wait_for="row 0")
    shown = await have(session, "terminal_send", keys=["Down"], wait_for="row 1", **rebase)
    assert shown.endswith("The cursor is in row 2, column 1]") and "mistake" in shown.split("\n")[1]

    slow = (
        "import os; n = open('count', 'a').write('x'); _ = os.system('until [ -e go ]; do sleep .05; done')"
    )
    model.add(call("terminal_send", text=slow, timeout_ms=200_000, **python), "Done.")
    await session.signal("followup", "Go on.")
    await eventually(lambda: (mortal.cwd / "count").exists())
    mortal.worker.kill()
    (mortal.cwd / "go").touch()
    mortal.worker.start()
    await eventually(lambda: not model.remaining)
    assert (await session.results())[-1].error is None

    assert "\n(1, 'x')\n>>> " in await have(
        session, "terminal_send", text="n, open('count').read()", **python
    )
    assert "\n42\n(Pdb) " in await have(session, "terminal_send", text="p total", **pdb)
    shown = await have(session, "terminal_send", keys=["d", "w"], wait_for="never", **rebase)
    assert "Successfully rebased" in shown and "row 1" not in shown and "exit code 0" in shown
    assert git(mortal, "log", "--format=%s").split() == ["last", "first", "base"]
    await session.rest()
    assert {"count", "mistake"} <= {file.path for file in (await mortal.client.changes(session.id)).files}

    await session.until("terminal/close")
    assert len(hosts(session)) == 2
    await session.signal("close")
    await session.handle.result()
    assert hosts(session) == []


async def test_a_terminal_does_not_outlast_the_limits_that_it_was_opened_under(
    world, model, have, monkeypatch
):
    shell = {"command": "echo up; exec bash --norc", "wait_for": "up"}
    session = await world.start(using=[*PLUGINS[:-1], {"plugin": "terminals", "config": {"max_open": 2}}])
    assert "no such folder" in await have(session, "terminal_open", workdir="absent")
    await have(session, "terminal_open", **shell)
    model.add(call("terminal_open", sandbox_permissions="danger-full-access", **shell), "Done.")
    await session.signal("followup", "Go on.")
    [question] = (await session.when(lambda status: status.questions)).questions
    await world.client.answer(session.id, question.id, choice=question.choices[0])
    await session.rest()
    assert "which is the limit" in await have(session, "terminal_open", **shell)
    refused = await have(session, "terminal_send", terminal_id="term-3", text="touch ../outside")
    assert "nothing was typed: term-3 runs with danger-full-access" in refused

    monkeypatch.setattr(lending, "SILENCE_SECONDS", 0)
    await session.signal("attach_terminal", {"id": "term-2", "holder": Link(bytes(32)).public})
    await session.until("terminal/return")
    assert "up" in await have(session, "terminal_read", terminal_id="term-2", timeout_ms=1)

    await world.client.command(session.id, "permission", "workspace-write")
    await session.until("terminal/close", 2)
    assert [each["id"] for each in (await session.status()).plugins["terminals"]["terminals"]] == ["term-2"]
    await session.rest()
    await world.client.command(session.id, "plan")
    await session.until("terminal/close", 3)
    assert hosts(session) == []
    assert "no open terminal" in await have(session, "terminal_send", terminal_id="term-2", text="touch x")
    assert "term-2 was closed: the limits" in model.requests[-1].text


async def test_a_host_that_is_allowed_in_a_terminal_lasts_no_longer_than_its_grant(world, model, sites):
    site = sites("127.0.0.2")
    fetch, wait = f"curl -sS {site.url}", {"wait_for": "hello from", "timeout_ms": 100_000}
    model.add(
        call("terminal_open", command=f"{fetch}; echo; exec bash --norc", **wait),
        call("terminal_send", terminal_id="term-1", text=fetch, **wait),
        "Done.",
    )
    session = await world.start("Go.", using=PLUGINS)
    for number, answer in enumerate(("once", "session"), 1):
        assert site.host in (await session.until("person/asked", number)).body.title
        await session.signal("answer", answer)
    await model.arrived(3, timeout=200)
    assert site.connections == 2
    await world.client.command(session.id, "permission", "workspace-write")
    await session.until("terminal/close")
    assert hosts(session) == []


async def test_the_user_types_a_password_on_a_remote_workspace_and_nobody_else_sees_it(
    world, model, have, tmp_path
):
    (world.cwd / "login.py").write_text(LOGIN)
    name = unique("files")
    files = ForkedWorker(world.env, tmp_path / "worker.log", "--role", "workspace", "--workspace", name)
    files.start()
    user = None
    try:
        session = await world.start(using=[*PLUGINS, "files"], workspace=name)
        await have(session, "terminal_open", command=f"{sys.executable} login.py", wait_for="Password:")
        user = Terminal(world, ["terminal", session.id], rows=10, columns=70)
        await user.shows("Password:", "term-1 is yours")
        user.press(PASSWORD[:9] + "x\x7f")
        await user.shows(PASSWORD[:9])
        assert "nothing was typed: the user holds" in await have(session, "terminal_send", text="guess")
        assert "the user holds" in await have(session, "terminal_read", timeout_ms=1)
        assert "the user holds" in await have(session, "terminal_close")
        files.kill()
        user.press(PASSWORD[9:] + "\r")
        files.start()
        await user.shows(f"Welcome, {PASSWORD} <b>", "Again?")
        await session.rest()
        model.add("Thanks.")
        user.press("\x1d")
        assert await user.ended() == 0
        await session.when(lambda status: status.last_answer == "Thanks." and not status.busy)
        assert "handed term-1 back" in model.requests[-1].text

        assert (await have(session, "terminal_send", text="y", wait_for="More")).split("\n")[:4] == [
            "Password: [typed by the user]",
            "Welcome, [typed by the user] <b>",
            "Again? y",
            "It was '[typed by the user]'",
        ]
        assert (world.cwd / "saved").read_text() == PASSWORD
        folder = SessionFolder.of(session.id).path
        kept = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
        assert (await have(session, "bash", command="cat saved")).startswith("[masked:typed:")
        folders = f"{folder}/typed-key {folder}/typed/* {folder.parents[1]}/typed/*/*/typed-key"
        assert (await have(session, "bash", command=f"cat {folders} 2>/dev/null | wc -c")).startswith("0")
        assert "does not let you read" in await have(session, "read", file_path=f"{folder}/typed-key")
        another = await world.start(using=PLUGINS, workspace=name)
        assert (await have(another, "bash", command="cat saved")).startswith("[masked:typed:")
        await world.client.close(another.id)
        await another.handle.result()
        await world.client.close(session.id)
        await session.handle.result()
    finally:
        files.kill()
        if user:
            user.close()
    kept += [request.text.encode() for request in model.requests] + [(tmp_path / "worker.log").read_bytes()]
    kept += [event.SerializeToString() for run in await session.histories() for event in run.events]
    kept += [event.to_json() for event in await session.events()]
    assert not any(word in data for data in kept for word in (b"correct h", b"rse battery"))


async def test_what_a_working_program_changes_between_the_calls_of_a_turn_is_the_agents(world, model, have):
    program = "until [ -e go ]; do sleep .05; done; rm go; echo 1 > built; sleep 1000"
    thinking = Gate()
    look = call("terminal_read", terminal_id="term-1", timeout_ms=1)
    model.add(call("terminal_open", command=program, timeout_ms=1))
    model.add(hold(thinking, then=look), "Done.")
    session = await world.start("Go.", using=["checkpoints", *PLUGINS])
    await model.arrived(2, timeout=200)
    (world.cwd / "go").touch()
    await eventually(lambda: (world.cwd / "built").exists())
    thinking.release()
    await model.arrived(3, timeout=200)
    await session.rest()
    (world.cwd / "the user's").touch()
    await have(session, "terminal_close")
    await session.rest()
    assert [file.path for file in (await world.client.changes(session.id)).files] == ["built"]


def test_the_client_loads_without_the_plugin():
    parts = "perdure.client.chat.conversation, perdure.client.cli.app, perdure.client.web.server"
    script = f"import sys; sys.modules['perdure.plugins.terminals'] = None; import {parts}"
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
