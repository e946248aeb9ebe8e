"""`perdure service`. systemctl and loginctl are scripts here, so that no test changes the machine."""

import os
import plistlib
import re
import shlex
import shutil
import signal
import subprocess
import sys

import pytest

from perdure.core import keys
from perdure.core.errors import SetupError
from perdure.host.local.boot import plan_boot
from perdure.host.local.units import LaunchAgent, SystemdUnit
from perdure.testing import Gate, call, hold
from support.shell import Shell
from support.waiting import eventually

AWKWARD = 'it\'s 100%h "$HOME" é\\'
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")


class System:
    def __init__(self, folder):
        self.folder = folder / "system"
        self.folder.mkdir()
        self.env = {"PATH": f"{self.folder}:{os.environ['PATH']}", "XDG_CONFIG_HOME": str(self.folder)}
        for program in ("systemctl", "loginctl"):
            self.script(program, f'echo {program} "$@" >> {shlex.quote(str(self.folder))}/calls')

    def script(self, program, text):
        (self.folder / program).write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / program).chmod(0o755)

    def calls(self):
        return (self.folder / "calls").read_text().splitlines()

    def units(self):
        return list(self.folder.glob("systemd/user/*.service"))


@pytest.fixture
def system(tmp_path, monkeypatch):
    system = System(tmp_path)
    for name, value in system.env.items():
        monkeypatch.setenv(name, value)
    return system


def words(unit, key):
    line = re.search(f"^{key}=(.*)$", unit.read_text(), re.MULTILINE)[1]
    return [word.replace("%%", "%") for word in shlex.split(line)]


@on_linux
async def test_after_a_reboot_the_units_command_fires_a_schedule_with_the_stored_key(system, tmp_path, model):
    (folder := tmp_path / "100% a home").mkdir()
    with Shell(folder) as shell:
        route = f'[providers.mine]\nbase_url = "{model.base_url}"\nkey_env = "MY_KEY"\n'
        (shell.home / "config.toml").write_text('model = "mine/one"\npreset = "standard"\n' + route)
        refusal = shell.refused("service", "install", PERDURE_STORE="postgresql://me:word@127.0.0.1:1/none")
        assert "PERDURE_STORE" in refusal and system.units() == [] and shell.stack.read() is None

        warnings = shell.spawn("service", "install", MY_KEY="a-secret").finish().stderr
        assert "MY_KEY is only in a shell, so the service starts without it" in warnings
        assert "MY_KEY is now stored" in shell.run("service", "install", "--store-keys")
        [unit] = system.units()
        assert f"systemctl --user enable {unit}" in system.calls()
        assert "a-secret" not in unit.read_text() + (shell.home / "service.json").read_text()

        # The schedule cannot fire before the reboot, since the turn that made it has not ended.
        model.add(call("schedule_create", prompt="Check it.", after_seconds=1), hold(Gate()), "Set.", "Done.")
        shell.run("start", "Go.", "--permission", "danger-full-access")
        await model.arrived(2)
        for pid in [shell.pid(name) for name in ("keeper", "worker", "server")]:
            os.kill(pid, signal.SIGKILL)
        await eventually(lambda: not shell.processes(), "the stack to die")

        bare = {"HOME": os.environ["HOME"], "PATH": os.defpath, "TMPDIR": shell.env["TMPDIR"]}
        bare |= dict(word.split("=", 1) for word in words(unit, "Environment"))
        subprocess.run(words(unit, "ExecStart"), env=bare, cwd="/", check=True)
        fired = await eventually(lambda: [r for r in model.requests if "<scheduled-prompt>" in r.text])
        assert fired[0].headers["authorization"] == "Bearer a-secret"
        assert shell.stack.read().parts["worker"].environment()["PATH"].startswith(f"{system.folder}:")

        shell.run("service", "uninstall")
        assert system.units() == [] and not (shell.home / "service.json").exists()
        assert shell.stack.read().dead() == []


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="there is no systemd-analyze")
def test_systemd_reads_awkward_paths_as_they_are(system, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", f"/opt/{AWKWARD}/python")
    unit = SystemdUnit(tmp_path / AWKWARD)
    unit.install()

    def verify(**more):
        env = os.environ | {"XDG_RUNTIME_DIR": str(tmp_path)} | more
        command = ["systemd-analyze", "--user", "verify", unit.path]
        return subprocess.run(command, env=env, capture_output=True, text=True, check=True)

    assert unit.name not in verify().stderr
    read = verify(SYSTEMD_LOG_LEVEL="debug").stdout
    assert f"Environment: PERDURE_HOME={tmp_path / AWKWARD}\n" in read
    assert "/opt/it's 100%h " in re.search("Command Line: (.*)", read)[1]


def test_each_home_has_its_own_unit_and_a_system_that_would_not_run_it_says_so(system, tmp_path):
    one, other = SystemdUnit(tmp_path / "one"), SystemdUnit(tmp_path / "other")
    assert one.install().startswith("at boot")
    other.install()
    one.uninstall()
    assert system.units() == [other.path]

    system.script("loginctl", "exit 1")
    if any("enable-linger" in line for line in system.calls()):  # Else this user lingers already.
        assert "sudo loginctl enable-linger" in other.install()
    system.script("systemctl", "echo Failed to connect to bus >&2; exit 1")
    for step in (one.check, one.install):
        with pytest.raises(SetupError, match="Failed to connect to bus"):
            step()
    assert system.units() == [other.path]


def test_a_launch_agent_leaves_the_stack_running_when_its_command_ends(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    agent = LaunchAgent(tmp_path / AWKWARD)
    agent.install()
    [file] = (tmp_path / "Library" / "LaunchAgents").iterdir()
    job = plistlib.loads(file.read_bytes())
    assert job["Label"] == file.stem and job["RunAtLoad"] and job["AbandonProcessGroup"]
    assert job["EnvironmentVariables"]["PERDURE_HOME"] == str(tmp_path / AWKWARD)


@on_linux
def test_settings_are_carried_and_no_secret_is_unasked(tmp_path, monkeypatch):
    (tmp_path / "mcp.json").write_text('{"mcpServers": {"a": {"url": "http://a/${GH_PAT}/${HOME}"}}}')
    (tmp_path / "keys.toml").write_text('[providers.anthropic]\nbase_url = "https://a.test"\nkeyring = "x"\n')
    plain = {"PATH": "/usr/bin", "PERDURE_TASK_QUEUE": "q", "OPENAI_BASE_URL": "http://127.0.0.1:1/v1"}
    plain |= {"http_proxy": "http://proxy.test:3128"}
    hidden = {"GH_PAT": "hush", "OPENAI_API_KEY": "hush", "OTEL_EXPORTER_OTLP_HEADERS": "a=hush"}
    hidden |= {"HTTPS_PROXY": "me:hush@proxy.test", "PERDURE_ENCRYPTION_KEY": "hush"}
    given = {"PERDURE_HOME": str(tmp_path), "HOME": str(tmp_path), "UNRELATED": "hush"}
    monkeypatch.setattr(os, "environ", plain | hidden | given | {"PATH": ".:/usr/bin:bin"})

    boot, secrets = plan_boot()
    assert boot.variables == plain
    assert {secret.name for secret in secrets} == {*hidden, "The key of anthropic"}
    assert [secret.name for secret in secrets if secret.essential] == ["PERDURE_ENCRYPTION_KEY"]

    for secret in secrets:
        if secret.name in hidden:
            secret.store()
    boot.write()
    assert (tmp_path / "service.json").stat().st_mode & 0o077 == 0
    assert keys.stored()["openai"].base_url == plain["OPENAI_BASE_URL"]
    del os.environ["GH_PAT"]
    again, secrets = plan_boot()
    assert again == boot and "OPENAI_API_KEY" not in again.variables
    assert [secret.name for secret in secrets] == ["The key of anthropic"]
