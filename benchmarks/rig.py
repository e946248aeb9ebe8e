"""A private Temporal server and model for a benchmark, and a way to run a driver against them."""

import asyncio
import json
import os
import sys
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from perdure.core import binaries
from perdure.host.local.server import free_port
from support.processes import Process, Server

HERE = Path(__file__).absolute().parent
ENVIRONMENTS = HERE.parent / ".venv" / "bench"


@dataclass
class Rig:
    folder: Path
    server: Server
    env: dict[str, str]

    async def spawn(self, driver: str, *cases: str, python: str = sys.executable, **env: str) -> Any:
        (work := self.folder / "work").mkdir(exist_ok=True)
        with (self.folder / "driver.log").open("wb") as log:
            command = [python, HERE / "drivers" / f"{driver}.py", *cases]
            return await asyncio.create_subprocess_exec(
                *command, env=self.env | env, cwd=work, stdout=asyncio.subprocess.PIPE, stderr=log
            )

    async def rows(self, process: Any) -> list[dict[str, Any]]:
        output, _ = await process.communicate()
        if process.returncode:
            raise RuntimeError((self.folder / "driver.log").read_text()[-4000:])
        rows = [json.loads(line) for line in output.splitlines() if line.startswith(b"{")]
        if unfinished := [row["outcome"] for row in rows if row["outcome"] != "done"]:
            raise RuntimeError(f"a turn did not finish: {unfinished}")
        return rows

    async def drive(self, driver: str, *cases: str, **options: str) -> list[dict[str, Any]]:
        return await self.rows(await self.spawn(driver, *cases, **options))


@asynccontextmanager
async def rig(*, tuned: bool = True) -> AsyncGenerator[Rig]:
    """The server keeps its state in a file, with the local stack's settings or with its own defaults."""
    with tempfile.TemporaryDirectory(prefix="perdure-bench-") as name:
        folder, port = Path(name), free_port()
        server = Server(await binaries.find("temporal"), folder)
        if not tuned:
            server.command = server.command[: server.command.index("--db-filename") + 2]
        mock = Process([sys.executable, HERE / "quick_model.py", str(port)], folder / "mock.log")
        env = os.environ | {
            "TEMPORAL_ADDRESS": server.address,
            "MOCK_URL": f"http://127.0.0.1:{port}",
            "PERDURE_HOME": str(folder / "home"),
            "OTEL_SDK_DISABLED": "true",
            "OPENAI_AGENTS_DISABLE_TRACING": "1",
            "PYDANTIC_AI_NO_VERSION_CHECK": "1",
            "DO_NOT_TRACK": "1",
        }
        try:
            mock.spawn()
            await server.start()
            yield Rig(folder, server, env | {"SERVER_PID": str(server.process.pid)})
        finally:
            mock.kill()
            server.kill()
