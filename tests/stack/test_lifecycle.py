import json
import os
import shutil
import signal
import socket
import subprocess

import httpx
import psutil
import pytest

from perdure.host.local import parts
from perdure.host.local.fingerprint import Fingerprint
from perdure.host.local.server import free_port
from perdure.testing import Gate, call, hold
from support.shell import output_of, refusal_of, using
from support.waiting import eventually


def kill(shell, *names):
    pids = [shell.pid(name) for name in names]
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    return pids


async def test_racing_commands_start_one_stack_beside_a_taken_port_and_down_ends_it(shell, model):
    ui_port = free_port()
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken = squatter.getsockname()[1]
        shell.env |= {"PERDURE_PORT": str(taken), "PERDURE_UI_PORT": str(ui_port)}
        racers = [shell.spawn("status", "--json") for _ in range(2)]
        first, second = [json.loads(output_of(racer)) for racer in racers]
    assert first == second
    assert first["address"] != f"127.0.0.1:{taken}"
    assert first["ui"] == f"http://127.0.0.1:{ui_port}"
    assert httpx.get(f"{first['ui']}/api/v1/namespaces/default", timeout=60).is_success
    running = {os.getpgid(process.pid) for process in shell.processes()}
    assert running == {first["server_pid"], first["worker_pid"], shell.pid("keeper")}

    # Commands get the PATH of the shell that started the session, which the worker has never seen.
    tool = shell.cwd / "bin" / "only-here"
    tool.parent.mkdir()
    tool.write_text("#!/bin/sh\necho found on this path\n")
    tool.chmod(0o755)
    gate = Gate()
    model.add(call("bash", command="only-here"), hold(gate))
    waiting = shell.spawn("run", "Go.", *using(model), PATH=f"{tool.parent}:{os.environ['PATH']}")
    await model.arrived(2)
    assert "found on this path" in model.requests[1].texts("tool")[0]

    shell.run("down")
    assert "perdure up" in refusal_of(waiting)
    assert shell.processes() == []


async def test_a_turn_goes_on_whichever_parts_are_killed(shell, model):
    def step(n):
        return call("bash", command=f"echo {n} >> lines; until [ -e go{n} ]; do sleep 0.05; done")

    async def reached(n):
        lines = shell.cwd / "lines"
        await eventually(lambda: lines.exists() and str(n) in lines.read_text(), f"step {n}")

    model.add(step(1), step(2), step(3), "Done.")
    shell.run("start", "Go.", "--id", "a", *using(model))
    address = shell.stack.read().address

    await reached(1)
    kill(shell, "server", "worker")  # No command is running, so this falls to the keeper.
    (shell.cwd / "go1").touch()
    await reached(2)

    kill(shell, "keeper", "server", "worker")  # As after a reboot, where another process has the old id.
    bystander = subprocess.Popen(["sleep", "300"], start_new_session=True)
    record = shell.stack.folder / "state.json"
    state = json.loads(record.read_text())
    state["parts"]["worker"]["pid"] = bystander.pid
    record.write_text(json.dumps(state))
    (shell.cwd / "go2").touch()
    try:
        waiting = shell.spawn("wait", "a")
        await reached(3)
        assert bystander.poll() is None
    finally:
        bystander.kill()
        bystander.wait()

    kill(shell, "keeper", "server")  # This falls to the waiting command.
    (shell.cwd / "go3").touch()
    assert output_of(waiting) == "Done."
    assert (shell.cwd / "lines").read_text() == "1\n2\n3\n"
    assert shell.stack.read().address == address

    shutil.rmtree(shell.home)
    await eventually(lambda: not shell.processes(), "the stack of a deleted home to end")


def test_a_new_key_or_config_replaces_the_worker_and_a_missing_key_does_not(shell, model):
    config = shell.home / "config.toml"
    route = f'[providers.mine]\nbase_url = "{model.base_url}"\nkey_env = "MY_KEY"\n'
    config.write_text('model = "mine/one"\n' + route)
    model.add("a", "b", "c")
    before = shell.status(MY_KEY="old-secret")

    shell.run("run", "Go.", MY_KEY="new-secret")
    worker = shell.pid("worker")
    shell.run("run", "Go.")
    assert shell.pid("worker") == worker != before["worker_pid"]

    config.write_text("model = ")
    assert "config.toml" in shell.refused("up")
    config.write_text('model = "mine/two"\n' + route)
    assert "PERDURE_TASK_QUEUE" in shell.refused("up", PERDURE_TASK_QUEUE="other")
    assert shell.pid("worker") == worker

    shell.run("run", "Go.")
    assert [request["model"] for request in model.requests] == ["one", "one", "two"]
    assert {request.headers["authorization"] for request in model.requests} == {"Bearer new-secret"}
    assert shell.pid("server") == before["server_pid"]
    assert not any(b"new-secret" in path.read_bytes() for path in shell.home.rglob("*") if path.is_file())


def test_the_keys_of_search_engines_and_mcp_servers_are_watched_too(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path))
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"a": {"url": "http://a/${env:ONE}/${TWO:-x}"}}}')
    (tmp_path / "config.toml").write_text('[worker.web]\nsearch = { provider = "brave" }')
    keys = Fingerprint.of(dict.fromkeys(["ONE", "TWO", "THREE", "BRAVE_API_KEY"], "set")).keys
    assert set(keys) == {"ONE", "TWO", "BRAVE_API_KEY"}


def test_a_worker_that_cannot_start_gives_its_reason(shell):
    (shell.home / "config.toml").write_text("[worker.nonesuch]\nx = 1\n")
    line = shell.refused("up")
    assert "the local worker cannot start" in line and "nonesuch" in line


def test_a_worker_that_waits_for_its_server_stops_when_asked(shell):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(60)
        worker = shell.spawn("worker", TEMPORAL_ADDRESS=f"127.0.0.1:{silent.getsockname()[1]}")
        with silent.accept()[0]:
            os.kill(worker.process.pid, signal.SIGTERM)
            assert output_of(worker) == ""


def test_a_server_that_cannot_start_gives_its_reason(shell):
    broken = shell.cwd / "temporal"
    version = "[ $1 = --version ] && exec echo 'temporal version 1.7.0 (Server 1.31.0)'"
    broken.write_text(f"#!/bin/sh\n{version}\necho 'disk on fire' >&2; exit 1\n")
    broken.chmod(0o755)
    line = shell.refused("up", PATH=f"{shell.cwd}:{os.environ['PATH']}")
    assert line.endswith("the local server cannot start: disk on fire")


@pytest.mark.parametrize("killed", [False, True])
async def test_an_ephemeral_run_uses_the_config_and_leaves_nothing_behind(shell, model, killed):
    config = shell.home / "config.toml"
    config.write_text(f'model = "mine/one"\n[providers.mine]\nbase_url = "{model.base_url}"\n')
    script = "sleep 600 & touch started; until [ -e go ]; do sleep 0.05; done"
    model.add(call("bash", command=script), "Done.")
    command = shell.spawn("run", "Go.", "--ephemeral")
    await eventually(
        lambda: (shell.cwd / "started").exists() or command.process.poll() is not None, "the command"
    )
    await eventually(lambda: "sleep 600" in [" ".join(p.info["cmdline"] or ()) for p in described(shell)])
    if killed:
        command.kill()
        await eventually(lambda: not shell.processes(), "the private stack to end")
    else:
        (shell.cwd / "go").touch()
        assert output_of(command) == "Done."
    assert shell.processes() == []
    assert list(shell.home.iterdir()) == [config]
    assert list((shell.folder / "tmp").iterdir()) == []


def described(shell):
    ours = {process.pid for process in shell.processes()}
    return [process for process in psutil.process_iter(["cmdline"]) if process.pid in ours]


def test_a_forgotten_variable_leaves_the_worker_and_the_other_keys_stay(shell, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(shell.home))
    assert not shell.stack.forget(["OPENAI_API_KEY"]) and shell.stack.read() is None
    before = shell.status(OPENAI_API_KEY="wrong", DEEPSEEK_API_KEY="right")
    assert not shell.stack.forget(["ANTHROPIC_API_KEY"])
    assert shell.stack.forget(["OPENAI_API_KEY"])
    assert shell.status()["server_pid"] == before["server_pid"]
    held = shell.stack.read().parts["worker"].environment()
    assert "OPENAI_API_KEY" not in held and held["DEEPSEEK_API_KEY"] == "right"


def test_a_long_log_is_cut_under_its_writer(tmp_path):
    log = tmp_path / "worker.log"
    with log.open("ab", buffering=0) as writer:
        writer.write(b"x" * (parts.LOG_BYTES + 1))
        parts.trim(log)
        writer.write(b"later")
    assert log.read_bytes() == b"later"
    assert (tmp_path / "worker.log.1").stat().st_size == parts.LOG_BYTES + 1
