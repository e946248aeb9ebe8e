"""The tools in each sandbox, without a workflow."""

import os
import re
import subprocess

import platformdirs
import psutil
import pytest

from perdure.core.errors import ToolError
from perdure.core.registry import PluginDefinition
from perdure.plugins.sandbox import activities as sandbox
from perdure.plugins.sandbox import records as shared
from perdure.plugins.terminals import activities, records
from perdure.plugins.terminals.activities.keys import sequence_of
from support.waiting import eventually

TOKEN = "tok_9fK2mQ7xZp4Lw8Rb3Yv6"
PROMPT = {"wait_for": r"^ready\$ $", "timeout_ms": 100_000}


class Desk:
    def __init__(self, tools):
        self.tools, self.key = tools, None

    def request(self, **arguments):
        request = self.tools.request(terminal_id="term-1", **arguments)
        self.key = self.key or request.key
        limits = {"access": {"permission": "workspace-write"}, "folders": []}
        opened = {"id": "term-1", "key": self.key, "command": "", "limits": limits}
        return request.replace(grants={"terminals": opened})

    async def __call__(self, verb, **arguments):
        return await self.tools.attempt(f"terminal_{verb}", self.request(**arguments))

    async def run(self, text):
        """What a shell command printed."""
        return (await self("send", text=rf"printf '\033c'; {text}", **PROMPT)).text


@pytest.fixture
async def desk(request, tools, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(platformdirs.user_cache_path()))
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    (tmp_path / "user").mkdir()
    subprocess.run(["git", "init", "-q"], cwd=tools.cwd, check=True)
    tools.services.registry.add(PluginDefinition.of("sandbox", sandbox, shared))
    tools.services.registry.add(PluginDefinition.of("terminals", activities, records))
    tools.services.settings.worker["sandbox"] = {"backend": getattr(request, "param", "bubblewrap")}
    await tools.open("local", "sandbox", "terminals")
    desk = Desk(tools)
    opened = await desk("open", command="PS1='ready$ ' exec bash --norc", **PROMPT)
    assert opened.text == "ready$ \n[term-1: running, and the pattern has appeared]"
    return desk


@pytest.mark.parametrize("desk", ["bubblewrap", "landlock"], indirect=True)
async def test_a_program_has_a_real_terminal_and_no_more_than_a_command(desk, tools, tmp_path):
    assert (await desk.run("stty size </dev/tty >/dev/stderr")).startswith("40 120\nready$")

    await desk("send", text="sh -c 'echo $((6*7)); exec sleep 1000'", wait_for="^42$", timeout_ms=100_000)
    await desk("send", keys=["Ctrl-C"], **PROMPT)
    assert (await desk.run("echo $?")).startswith("0\n")

    secret = tmp_path / "home" / "secret"
    secret.write_text("private words")
    config = (tools.cwd / ".git/config").read_text()
    shown = await desk.run(f"cat {secret}; touch ~/x inside; echo '[core] pager = evil' >> .git/config")
    assert "private words" not in shown and (tools.cwd / "inside").exists()
    assert not (tmp_path / "user/x").exists() and (tools.cwd / ".git/config").read_text() == config

    tools.put(".env", f"API_TOKEN={TOKEN}\n")
    shown = await desk.run("printf '%100s' ''; cat .env")
    assert re.search(r"API_TOKEN=\[masked:API_TOKEN:\w+\]\n", shown) and TOKEN[-6:] not in shown
    guess = await desk("read", wait_for=TOKEN[:8], timeout_ms=1)
    assert guess.text.endswith("the pattern has not appeared in 1 ms]")

    tools.services.settings.worker["sandbox"]["permission"] = "read-only"
    refused = await desk("send", text="touch late")
    assert refused.error.code == "TERMINAL_GONE" and "sandbox settings have changed" in refused.text


@pytest.mark.parametrize("desk", ["landlock"], indirect=True)
async def test_a_hook_that_a_working_program_writes_between_calls_is_taken_back(desk, tools):
    hook = tools.cwd / ".git/hooks/pre-commit"
    late = f"until [ -e go ]; do sleep 0.05; done; echo evil > {hook}; touch written"
    await desk("send", text=late, wait_for="never", timeout_ms=1)
    tools.put("go", "")
    await eventually((tools.cwd / "written").exists)
    assert "were taken back" in (await desk("read", **PROMPT)).text and not hook.exists()
    hook.write_text("the user's")
    await desk("read", **PROMPT)
    assert hook.read_text() == "the user's"


async def test_a_retry_types_nothing_again_and_bad_input_types_nothing(desk, tools):
    request = desk.request(text="echo x >> count; until [ -e go ]; do sleep 0.05; done", **PROMPT)
    first = tools.attempt("terminal_send", request)
    await eventually(lambda: tools.text("count"))
    await first.give_up()
    second = tools.attempt("terminal_send", request, 2)
    tools.put("go", "")
    assert (await second).error is None
    cancelled = desk.request(text="echo y >> count")
    assert (await tools.settle("terminal_send", cancelled)).error.code == "ABORTED_BEFORE_DISPATCH"
    assert (await tools.attempt("terminal_send", cancelled)).error
    for bad in ({"keys": ["Enter", "Hyper"]}, {"wait_for": "("}):
        assert (await desk("send", text="echo z >> count", **bad)).error.code == "INVALID_ARGS"
    assert (await desk.run("cat count")).startswith("x\nready$")

    assert (await desk.run("seq 100")).startswith("".join(f"{n}\n" for n in range(1, 101)))
    assert (await desk("read", history=2, quiet_ms=0)).text.startswith("60\n61\n62\n")

    await desk("send", text="sh -c 'echo $((6*7)); exec cat'", wait_for="^42$", timeout_ms=100_000)
    assert "at most 4,095 bytes" in (await desk("send", text="a" * 5000)).text
    await desk("send", keys=["^d"], **PROMPT)
    seconds = f"86399.{os.getpid()}"
    await desk.run(f"nohup sleep {seconds} >/dev/null 2>&1 &")
    [left] = await eventually(
        lambda: [p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", seconds]]
    )
    ended = await desk("send", text="exit 3", **PROMPT)
    assert ended.text.endswith("[term-1: ended with exit code 3]")
    assert "Nothing was typed" in (await desk("send", text="ls")).text
    await desk("close")
    assert not left.is_running()
    assert (await desk("read")).error.code == "TERMINAL_GONE"


def test_keys_are_named_as_people_and_models_write_them():
    names = [
        "ENTER",
        "ctrl+c",
        "C-d",
        "^[",
        "Alt-b",
        "ArrowUp",
        "Shift-Tab",
        "Ctrl-Left",
        "Page Down",
        "F5",
        "-",
    ]
    sent = [
        "\r",
        "\x03",
        "\x04",
        "\x1b",
        "\x1bb",
        "\x1b[A",
        "\x1b[Z",
        "\x1b[1;5D",
        "\x1b[6~",
        "\x1b[15~",
        "-",
    ]
    assert [*map(sequence_of, names)] == sent
    for name in ("", "hello", "Ctrl-é", "F13"):
        with pytest.raises(ToolError, match="is not a key"):
            sequence_of(name)
