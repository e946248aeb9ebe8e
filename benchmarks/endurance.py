"""The figures behind the guarantees: `make bench-endurance`. Usage: endurance.py [MEASURE...]"""

import asyncio
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil
from rig import Rig, rig
from temporalio.client import Client

from perdure import AgentClient
from perdure.core.options import Options
from perdure.store import open_store
from perdure.testing import ScriptedModel, call
from support.processes import WorkerProcess
from support.waiting import eventually

AGENTS = int(os.environ.get("AGENTS", 5000))
CANCELS = 40


@dataclass
class Stack:
    bench: Rig
    client: AgentClient
    worker: WorkerProcess

    async def start(self, base_url: str, prompt: str | None = None) -> str:
        options = Options(cwd=str(self.bench.folder / "work"), model="scripted", base_url=base_url)
        return await self.client.start(prompt, options=options)


@asynccontextmanager
async def stack() -> AsyncGenerator[Stack]:
    """A server with the local stack's settings, and `perdure worker`."""
    async with rig() as bench:
        (bench.folder / "work").mkdir()
        worker = WorkerProcess(bench.env, bench.folder / "worker.log")
        store = await open_store(str(bench.folder / "home" / "store.db"))
        worker.start()
        try:
            yield Stack(bench, AgentClient(await Client.connect(bench.server.address), store), worker)
        finally:
            worker.kill()
            await store.close()


def spread(seconds: list[float]) -> str:
    p95 = statistics.quantiles(seconds, n=20, method="inclusive")[-1]
    median = statistics.median(seconds)
    return f"median {median:.3f} s, p95 {p95:.3f} s, max {max(seconds):.3f} s of {len(seconds)}"


async def cancel() -> None:
    """From sending the signal until the command's pipe, or the provider's connection, is closed."""
    opened: asyncio.Queue[asyncio.StreamReader] = asyncio.Queue()

    writers: list[asyncio.StreamWriter] = []

    async def stream(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if b"/chat/completions" not in await reader.readline():  # A session first asks about the model.
            writer.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            writer.close()
            return
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        opened.put_nowait(reader)
        writers.append(writer)  # A writer that is collected closes its connection.

    async def timed(running: Stack, id: str, closed: asyncio.Future[bytes]) -> float:
        await asyncio.sleep(0.2 + random.random() / 2)
        began = time.monotonic()
        await running.client.cancel(id)
        await closed
        took = time.monotonic() - began
        await running.client.wait(id)
        return took

    async with stack() as running, await asyncio.start_server(stream, "127.0.0.1", 0) as provider:
        os.mkfifo(pipe := running.bench.folder / "work" / "pipe")
        commands, streams = [], []
        with ScriptedModel(otherwise=lambda _: call("bash", command="sleep 50 > pipe")) as model:
            id = await running.start(model.base_url)
            for _ in range(CANCELS):
                await running.client.followup(id, "go")
                with await asyncio.to_thread(pipe.open, "rb") as file:
                    commands.append(
                        await timed(running, id, asyncio.ensure_future(asyncio.to_thread(file.read)))
                    )
        id = await running.start(f"http://127.0.0.1:{provider.sockets[0].getsockname()[1]}/v1")
        for _ in range(CANCELS):
            await running.client.followup(id, "go")
            streams.append(await timed(running, id, asyncio.ensure_future((await opened.get()).read())))
        for writer in writers:
            writer.close()
    print(f"Cancel of a command: {spread(commands)}\nCancel of a stream: {spread(streams)}")


async def recovery() -> None:
    """From starting the killed processes again until the turn's next request."""
    async with stack() as running:
        with ScriptedModel(
            otherwise=lambda _: call("bash", command="sleep 0.2"), keep_requests=False
        ) as model:
            await running.start(model.base_url, "go")
            for victims in (["worker"], ["server"], ["worker", "server"]):
                took = []
                for _ in range(5):
                    await model.arrived(model.count + 3)
                    await asyncio.sleep(random.random() / 3)
                    for victim in victims:
                        (running.worker if victim == "worker" else running.bench.server).kill()
                    began = time.monotonic()
                    if "server" in victims:
                        await running.bench.server.start()
                    if "worker" in victims:
                        running.worker.start()
                    # Two requests, since one may be the repeat of a request that was in flight.
                    await model.arrived(model.count + 2)
                    took.append(time.monotonic() - began)
                print(f"After SIGKILL of {' and '.join(victims)}: {spread(took)}", flush=True)


async def idle() -> None:
    async with stack() as running:
        with ScriptedModel(otherwise="Here.", keep_requests=False) as model:
            slots, process, peak = asyncio.Semaphore(8), psutil.Process(running.worker.process.pid), 0

            async def rest() -> str:
                nonlocal peak
                async with slots:
                    id = await running.start(model.base_url)
                    await eventually(lambda: running.client.store.session(id))
                    peak = max(peak, process.memory_info().rss)
                    return id

            ids, took = await asyncio.gather(*(rest() for _ in range(AGENTS))), []
            for id in random.sample(ids, 30):
                began = time.monotonic()
                await running.client.ask(id, "Are you there?")
                took.append(time.monotonic() - began)
    print(f"{AGENTS} idle agents: the worker peaks at {peak // 2**20} MB. An answer takes: {spread(took)}")


async def commands() -> None:
    with tempfile.TemporaryDirectory(prefix="perdure-bench-") as name:
        (work := Path(name) / "work").mkdir()
        env = os.environ | {"PERDURE_HOME": f"{name}/home", "PERDURE_PORT": "0", "PERDURE_UI_PORT": "0"}
        env.pop("TEMPORAL_ADDRESS", None)

        def timed(*arguments: str, program: tuple[str, ...] = ("-m", "perdure")) -> float:
            began = time.monotonic()
            command = [sys.executable, *program, *arguments]
            subprocess.run(command, env=env, cwd=work, check=True, capture_output=True)
            return time.monotonic() - began

        try:
            cold = [(timed("down"), timed("up"))[1] for _ in range(3)]
        finally:
            timed("down")
        print(f"Cold start: {spread(cold)}")
        print(f"--help: {spread([timed('--help') for _ in range(7)])}")
        imports = ("-c", "import temporalio.client, typer; from pydantic import BaseModel")
        print(f"Importing the libraries alone: {spread([timed(program=imports) for _ in range(7)])}")


if __name__ == "__main__":
    measures = {measure.__name__: measure for measure in (commands, cancel, recovery, idle)}
    for name in sys.argv[1:] or measures:
        asyncio.run(measures[name]())
