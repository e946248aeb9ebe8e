"""A user's desk for a benchmark: a project, a local stack with default settings, and the command."""

import asyncio
import json
import os
import random
import subprocess
import sys
import tempfile
import urllib.request
from collections import Counter
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
from checkpoints import make_project
from rig import HERE
from temporalio.client import Client

from perdure.host.local.server import free_port
from perdure.host.local.stack import Stack, State
from support.processes import Process


@dataclass
class Desk:
    home: Path
    project: Path
    model_url: str

    @property
    def env(self) -> dict[str, str]:
        kept = {k: v for k, v in os.environ.items() if not k.startswith(("PERDURE_", "TEMPORAL_"))}
        return kept | {"PERDURE_HOME": str(self.home), "PERDURE_PORT": "0", "PERDURE_UI_PORT": "0"}

    def call(self, *command: str | Path) -> str:
        done = subprocess.run(
            command, env=self.env, cwd=self.project, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr[-4000:])
        return done.stdout.strip()

    def perdure(self, *arguments: str) -> str:
        return self.call(Path(sys.executable).with_name("perdure"), *arguments)

    def run(self, tool: str, steps: int, *flags: str, window: int = 1_000_000) -> list[float]:
        """When each request of the turn reached the model."""
        self.arrivals()
        model = ("--model", tool, "--base-url", f"{self.model_url}/v1", "--context-window", str(window))
        answer = self.perdure("run", f"steps={steps}", *model, *flags)
        assert answer == "done", answer
        return self.arrivals()

    def arrivals(self) -> list[float]:
        with urllib.request.urlopen(f"{self.model_url}/log") as response:
            return json.load(response)

    def cpu_seconds(self) -> Counter[str]:
        """So far, of the stack's parts and of what runs for its commands. The client is not counted."""
        used = Counter[str]()
        parts = {part.pid: name for name, part in self._state().parts.items()}
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                family = (process, *process.parents())
                name = next((parts[each.pid] for each in family if each.pid in parts), None)
                if name or any(map(self._works_in_home, family)):
                    used[name or "commands"] += sum(process.cpu_times()[:2])
        return used

    def _works_in_home(self, process: psutil.Process) -> bool:
        return str(self.home) in str(process.as_dict(["cwd", "cmdline"]))

    def worker_megabytes(self) -> int:
        return psutil.Process(self._state().parts["worker"].pid).memory_info().rss // 2**20

    def history(self, id: str) -> tuple[int, int]:
        """The number of a session's runs, and their bytes."""

        async def sizes() -> list[int]:
            client = await Client.connect(self._state().address)
            return [
                run.raw_info.history_size_bytes async for run in client.list_workflows(f"WorkflowId='{id}'")
            ]

        return len(found := asyncio.run(sizes())), sum(found)

    def _state(self) -> State:
        state = Stack(self.home).read()
        assert state is not None
        return state


@contextmanager
def desk(files: int = 0) -> Generator[Desk]:
    """Outside the temporary folder, which a sandbox treats apart."""
    with tempfile.TemporaryDirectory(prefix="perdure-bench-", dir=Path.home()) as name:
        folder, port = Path(name).resolve(), free_port()
        here = Desk(folder / "home", folder / "project", f"http://127.0.0.1:{port}")
        here.project.mkdir()
        (here.project / "page.txt").write_text(random.Random(0).randbytes(1000).hex("\n", 62))
        make_project(here.project, files)
        model = Process([sys.executable, HERE / "quick_model.py", str(port)], folder / "model.log")
        model.spawn()
        try:
            here.perdure("up")
            yield here
        finally:
            model.kill()
            here.perdure("down")
