import os
import stat
import subprocess
from pathlib import Path

import psutil

from perdure.activities.workspace.base import Command
from perdure.activities.workspace.cleanup import discard_all, sweep
from perdure.activities.workspace.folders import SessionFolder
from perdure.activities.workspace.launching import LAUNCHER, python_program
from perdure.activities.workspace.processes import SupervisedProcess
from perdure.core import paths
from perdure.core.environment import save_environment
from perdure.core.options import Options
from perdure.store import open_store
from support.waiting import eventually

ESCAPING = """
sleep 300 & echo $! >> pids
(setsid sleep 300 & echo $! >> pids)
echo started; echo $$ >> pids; sleep 300
"""


def living(tools):
    return [pid for pid in map(int, tools.text("pids").split()) if psutil.pid_exists(pid)]


async def test_a_command_gives_its_output_and_exit_code(tools):
    (tools.cwd / "sub").mkdir()
    output = await tools("bash", command="pwd; cat; printf 'caf\\xe9' >&2; exit 3", workdir="sub")
    assert output.text == f"{tools.cwd}/sub\ncaf\ufffd\n[exit code: 3]"
    assert output.error is None and output.meta == {"exit_code": 3} and output.value is None
    assert (await tools("bash", command="kill -TERM 0")).text == "[exit code: 143]"
    assert (await tools("bash", command="yes | head -1")).text == "y\n"
    assert (await tools("bash", command=f"wc -c <<EOF\n{'x' * 300_000}\nEOF")).text.strip() == "300001"
    assert "no such folder" in (await tools("bash", command="true", workdir="none")).text


async def test_commands_get_the_starting_shells_environment_without_secrets(tools, monkeypatch):
    secrets = {"my_api_key": "s3cret", "TEMPORAL_ADDRESS": "s3cret", "PERDURE_STORE": "s3cret"}
    monkeypatch.setenv("LC_WORKER", "worker")
    monkeypatch.setenv("A_TOKEN", "s3cret")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=s3cret")
    of_worker = (await tools("bash", command="env")).text
    digest = save_environment({"PATH": os.environ["PATH"], "LC_SHELL": "é\nx", **secrets})
    await tools.open(options=Options(environment=digest))
    of_shell = (await tools("bash", command="env")).text
    assert "LC_WORKER" in of_worker and "LC_WORKER" not in of_shell and "LC_SHELL=é\nx" in of_shell
    (saved,) = (paths.home() / "environments").iterdir()
    assert "s3cret" not in of_worker + of_shell + saved.read_text()
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600


async def test_a_cancel_ends_the_whole_tree_and_keeps_the_output_that_was_streamed(tools):
    attempt = tools.attempt("bash", tools.request(command=ESCAPING))
    async with tools.services.store.subscribe(tools.session) as subscription:
        (frame,) = await eventually(lambda: subscription.next(1))
    assert (frame.kind, frame.text, frame.offset) == ("output", "started\n", 0)
    await eventually(lambda: len(living(tools)) == 3)
    output = await attempt.cancel()
    assert output.error.code == "ABORTED" and output.text.endswith("started\n")
    assert living(tools) == []


async def test_a_timeout_kills_a_command_that_ignores_being_asked(tools):
    output = await tools("bash", command=f"trap '' TERM; {ESCAPING}", timeout_ms=500)
    assert output.error.code == "TOOL_TIMEOUT" and living(tools) == []


async def test_a_wait_for_a_person_puts_the_deadline_off(tools):
    request, folder = tools.request(), SessionFolder.of(tools.session)
    script = f"printf {'w' * 600} >{folder.control(request.key)}; sleep 3.2; echo done"
    request = request.replace(arguments={"command": script, "timeout_ms": 3000})
    assert (await tools.attempt("bash", request)).text == "done\n"


async def test_what_is_left_in_the_background_runs_on_until_all_is_stopped(tools):
    script = "(until [ -e go ]; do sleep 0.02; done; echo late && touch wrote; sleep 300) & echo $! > pids"
    assert (await tools("bash", command=script)).text == "(no output)"
    tools.put("go", "")
    await eventually((tools.cwd / "wrote").exists)
    await discard_all(paths.home())
    assert living(tools) == []


async def test_a_command_runs_in_the_background_only_where_jobs_are_granted(tools):
    request = tools.request(command="echo $$ > pids; sleep 300", run_in_background=True)
    assert (await tools("bash", **request.arguments)).error.code == "INVALID_ARGS"
    assert (await tools.attempt("bash", request.replace(grants={"jobs": True}))).text == "Started."
    await eventually(lambda: living(tools))


async def test_long_output_is_shortened_and_saved_privately_outside_the_home(tools):
    for count in (11_000, 200_000):
        output = await tools("bash", command=f"seq {count}; exit 1")
        saved = Path(output.meta["spill"])
        assert len(output.text.encode()) <= 50_000 and output.text.count(str(saved)) == 1
        assert output.text.startswith("1\n2\n") and output.text.endswith(f"\n{count}\n[exit code: 1]")
        assert saved.read_text().split()[:count] == [str(n + 1) for n in range(count)]
        assert (saved.stat().st_mode & 0o777, saved.parent.stat().st_mode & 0o777) == (0o600, 0o700)
        assert not saved.is_relative_to(paths.home())


async def test_a_flood_keeps_its_start_and_its_end_within_the_limit(tmp_path):
    process = SupervisedProcess(tmp_path / "process")
    await process.start(Command(["seq", "500000"], tmp_path, max_output=1000), os.environ)
    ended = await process.wait()
    data = await process.read(0, ended.size)
    assert data.startswith(b"1\n") and data.endswith(b"\n500000\n") and b"dropped" in data
    assert ended.code == 0 and ended.size < 300_000


async def test_a_python_program_runs_in_a_fork_as_it_would_in_a_python_of_its_own(tmp_path):
    (tmp_path / "greeter.py").write_text(
        "import os, sys\nheard = []\n"
        "def main():\n"
        "    heard.extend(sys.argv[1:])\n"
        "    print(heard, os.environ.get('NAME'), os.getcwd(), sorted(os.listdir('/dev/fd')), flush=True)\n"
        "    sys.exit('no more')\n"
    )
    for name, environment in (("é 1", {"NAME": "first"}), ("2", {})):
        argv = [*python_program(tmp_path, "greeter"), name]
        process = SupervisedProcess(tmp_path / name)
        await process.start(Command(argv, tmp_path), environment)
        ended = await process.wait()
        alone = subprocess.run(argv, cwd=tmp_path, env=environment, capture_output=True)
        assert (ended.code, await process.read(0, ended.size)) == (1, alone.stdout + b"no more\n")
        assert alone.stdout.decode().startswith(f"[{name!r}] {environment.get('NAME')} {tmp_path}")


async def test_killing_the_launcher_harms_neither_a_running_command_nor_the_next(tmp_path):
    first, second = (SupervisedProcess(tmp_path / name) for name in "ab")
    await first.start(Command(["/bin/sh", "-c", "read code; exit $code"], tmp_path, interactive=True), {})
    (launcher,) = (one for one in psutil.Process().children() if one.cmdline()[-1:] == [LAUNCHER])
    launcher.kill()
    await second.start(Command(["/bin/sh", "-c", "echo once >>count"], tmp_path), {})
    await first.send("code", b"7\n")
    assert [(await each.wait()).code for each in (first, second)] == [7, 0]
    assert (tmp_path / "count").read_text() == "once\n"


async def test_a_sweep_removes_old_records_and_all_of_a_removed_session(tools, tmp_path):
    store, folder = tools.services.store, SessionFolder.of(tools.session)
    saved = Path((await tools("bash", command="seq 20000")).meta["spill"])
    await tools("bash", command="sleep 300 & echo $! > pids")
    another = await open_store(str(tmp_path / "another.db"))
    await sweep(another, older_than=-1)
    await another.close()
    await sweep(store)
    assert saved.exists() and len(list(folder.processes.iterdir())) == 2
    await sweep(store, older_than=-1)
    assert not saved.exists() and not list(folder.ledger.iterdir())
    assert len(list(folder.processes.iterdir())) == 1 and living(tools)
    await store.remove(tools.session)
    await sweep(store)
    assert not folder.path.exists() and not folder.scratch.exists() and not living(tools)
