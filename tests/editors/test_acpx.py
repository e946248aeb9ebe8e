"""A client that is not ours, on a local stack that `perdure acp` starts. `make test-editors` runs it."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from perdure.core import binaries
from perdure.testing import Gate, call, calls, hold
from support import forking
from support.editor import outside, thread
from support.shell import Shell, using
from support.waiting import eventually

ACPX = Path(sys.prefix, "editors/node_modules/acpx/dist/cli.js")
SECOND = "until [ -e go ]; do sleep 0.1; done; echo two >> count"

pytestmark = pytest.mark.soak


class Acpx:
    """It prints nothing of a replay, so `tee` keeps what each `perdure acp` tells it."""

    def __init__(self, shell, model):
        self._shell = shell
        self._node = binaries.fetch("nodejs=22") / "bin/node"
        (shell.folder / "wire").mkdir()
        agent = shlex.join([*forking.PERDURE, "acp", *using(model)])
        self._agent = shlex.join(["sh", "-c", f"{agent} | tee {shell.folder}/wire/$(date +%s%N)"])
        # Its state goes with the test, and Perdure's programs are not fetched again.
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        self._env = shell.env | {"HOME": str(shell.folder / "user"), "XDG_CACHE_HOME": cache}
        (shell.folder / "user").mkdir()

    def spawn(self, *arguments):
        command = [self._node, ACPX, "--agent", self._agent, "--approve-all", "--format", "json", *arguments]
        return subprocess.Popen(
            command, env=self._env, cwd=self._shell.cwd, stdout=subprocess.PIPE, text=True
        )

    async def run(self, *arguments):
        process = self.spawn(*arguments)
        output, _ = await asyncio.to_thread(process.communicate, timeout=180)
        assert process.returncode == 0, output
        return [json.loads(line) for line in output.splitlines()]

    @property
    def thread(self):
        return thread(one["update"] for one in self.notifications)

    @property
    def notifications(self):
        """Of the latest connection."""
        *lines, _ = max((self._shell.folder / "wire").iterdir()).read_text().split("\n")
        sent = map(json.loads, lines)
        return [one["params"] for one in sent if one.get("method") == "session/update"]

    def kill(self):
        """With all that descends from it, as an editor does when it closes."""
        mine = [one for one in self._shell.processes() if str(ACPX) in _command_line(one)]
        for process in [*mine, *(child for one in mine for child in one.children(recursive=True))]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return mine


def _command_line(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


async def test_acpx_runs_a_task_with_an_approval_is_killed_in_the_turn_and_loads_it_whole(tmp_path, model):
    streaming = Gate()
    model.add(
        calls(outside("echo one >> count"), text="First.", reasoning="Hm."),
        hold(streaming, "Sec", calls(call("write", file_path="meanwhile", content="x"), text="ond.")),
        outside(SECOND),
        "All done.",
    )
    with Shell(tmp_path) as shell:
        acpx = Acpx(shell, model)
        try:
            await acpx.run("sessions", "new")
            parts = [shell.pid(name) for name in ("server", "worker")]
            assert all(parts), "acpx took the stack with it"
            with acpx.spawn("prompt", "Count."):
                try:
                    await eventually(lambda: ("agent", "Sec") in acpx.thread, "half of the second reply")
                finally:
                    assert acpx.kill()
            id = acpx.notifications[0]["sessionId"]
            streaming.release()
            await model.arrived(3)
            await eventually(lambda: "needs you" in shell.run("ls"), "the second question")
            assert [shell.pid(name) for name in ("server", "worker")] == parts

            thanking = asyncio.create_task(acpx.run("prompt", "Thanks."))
            await eventually(lambda: "Thanks." in shell.run("status", id), "the message to be queued")
            (shell.cwd / "go").touch()
            printed = await thanking
            assert "session/load" in [one.get("method") for one in printed]
            assert printed[-1]["result"] == {"stopReason": "end_turn"}
            followed = acpx.thread
        finally:
            acpx.kill()
        assert (shell.cwd / "count").read_text() == "one\ntwo\n"

    asked = followed[4]
    assert "It must." in asked[1]
    assert followed == [
        ("user", "Count."),
        ("thought", "Hm."),
        ("agent", "First."),
        ("card", "bash: echo one >> count", "completed"),
        ("card", asked[1], "completed"),
        ("agent", "Second."),
        ("card", "write: meanwhile", "completed"),
        ("card", f"bash: {SECOND}", "completed"),
        ("card", asked[1], "completed"),
        ("agent", "All done."),
    ]
