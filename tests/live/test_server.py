"""The life of the llama.cpp server that a worker starts."""

import asyncio
import sys

import httpx
import psutil
import pytest

from perdure.core import local_model
from perdure.core.errors import SetupError
from perdure.plugins.local_model.activities.llama import Launch, Lender, Server
from support.waiting import eventually

pytestmark = pytest.mark.live

OWNER = """
import asyncio, sys
from perdure.plugins.local_model.activities.llama import Launch, Server
server = Server(Launch(sys.argv[1], 512))
asyncio.run(server.start())
print(server.process.pid, flush=True)
input()
"""


async def test_it_listens_on_loopback_and_needs_a_key_that_is_not_in_its_command_line(llama):
    process = psutil.Process(llama.process.pid)
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    assert llama.key not in " ".join(process.cmdline())
    body = {"prompt": "a", "max_tokens": 1}
    async with httpx.AsyncClient(base_url=llama.base_url, trust_env=False, timeout=120) as client:
        assert (await client.post("/completions", json=body)).status_code == 401
        client.headers["Authorization"] = f"Bearer {llama.key}"
        assert (await client.post("/completions", json=body)).status_code == 200


async def test_it_is_kept_between_requests_replaced_when_dead_and_stopped_when_idle(tiny):
    lender, launch = Lender(), Launch(tiny, 512)
    async with lender.borrow(launch, idle_seconds=3600) as first:
        pass
    async with lender.borrow(launch, idle_seconds=3600) as same:
        assert same is first
    first.process.kill()
    await eventually(lambda: not first.alive)
    async with lender.borrow(launch, idle_seconds=0) as second:
        assert second.alive
    await eventually(lambda: not second.alive, "the idle server to stop")


async def test_it_ends_when_its_worker_is_killed(tiny):
    pipe = asyncio.subprocess.PIPE
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, tiny, stdin=pipe, stdout=pipe)
    server = psutil.Process(int(await owner.stdout.readline()))
    owner.kill()
    await owner.wait()

    def ended():
        try:
            return server.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    await eventually(ended, "the server to end")


async def test_a_damaged_file_is_named(tiny, tmp_path, monkeypatch):
    (tmp_path / "damaged.gguf").write_text("not a model")
    monkeypatch.setattr(local_model, "weights", lambda name: tmp_path / "damaged.gguf")
    with pytest.raises(SetupError, match=r"did not start with .*damaged\.gguf"):
        await Server(Launch(tiny, 512)).start()
