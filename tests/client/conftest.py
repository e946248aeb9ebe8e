import asyncio
import subprocess
import sys

import pytest
import structlog
from structlog.testing import capture_logs

from perdure.__main__ import try_model
from perdure.client.cli.app import run
from perdure.core.options import Options
from support.world import unique


@pytest.fixture
def agents(world):
    return world.client


@pytest.fixture
def begin(world):
    """Start an agent through the client, with file and shell tools or the plugins in `using`."""

    async def begin(prompt=None, *, using=("local", "spill", "files", "shell"), **options):
        options = Options.model_validate(world.options | {"preset": world.preset(*using)} | options)
        return await world.client.start(prompt, id=world.session(unique("agent")).id, options=options)

    return begin


@pytest.fixture
def perdure(world, monkeypatch, capsys):
    """A command in this process, which spares the start of an interpreter. `run` needs a process."""
    for name in ("TEMPORAL_ADDRESS", "PERDURE_TASK_QUEUE"):
        monkeypatch.setenv(name, world.env[name])

    def invoke():
        with pytest.raises(SystemExit) as ended:
            run(try_model)
        return ended.value.code

    async def perdure(*arguments):
        monkeypatch.setattr(sys, "argv", ["perdure", *map(str, arguments)])
        capsys.readouterr()
        code = await asyncio.to_thread(invoke)
        return subprocess.CompletedProcess(arguments, code, *capsys.readouterr())

    with capture_logs():  # The worker shares this process, and would log to the same stdout.
        yield perdure
    structlog.reset_defaults()


@pytest.fixture
def model_flags(world):
    return ["--model", "scripted", "--base-url", world.model.base_url]
