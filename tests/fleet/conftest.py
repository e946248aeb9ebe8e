import json
import os

import pytest

from support.processes import ForkedWorker
from support.waiting import eventually


class Workers:
    """Worker processes, each with a home of its own unless it is given another's."""

    def __init__(self, folder):
        self.folder, self.started = folder, []

    def start(self, name, env, *arguments):
        env = {
            name: value
            for name, value in env.items()
            if not name.startswith("OTEL_") or name not in os.environ
        }
        worker = ForkedWorker(
            env | {"PERDURE_HOME": str(self.folder / name)}, self.folder / f"{name}.log", *arguments
        )
        worker.start()
        self.started.append(worker)
        return worker

    def lines(self, worker, event=None):
        """Every line of a worker's output must be JSON."""
        lines = [json.loads(line) for line in worker.log.read_text().split("\n")[:-1]]
        return [line for line in lines if event in (None, line["event"])]

    async def ready(self, *workers):
        await eventually(
            lambda: all(self.lines(each, "worker started") for each in workers), "workers to start"
        )


@pytest.fixture
def workers(tmp_path):
    workers = Workers(tmp_path)
    yield workers
    for worker in workers.started:
        worker.kill()
