"""llama.cpp as a child of this process: started on demand, and stopped when it is idle."""

import asyncio
import os
import platform
import secrets
import signal
import subprocess
import tempfile
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

import httpx
import psutil

from ....plugin import SetupError, binaries, http, local_model, note, paths

START_SECONDS = 600
_WATCHED = 'exec 3<&0; (read _ <&3; kill -9 0) & exec "$@"'
"""Ends the server when its input closes, which happens even if this process is killed."""
_WITHOUT_AVX = ("--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32")
"""conda-forge's x86 build converts 16-bit floats in software. This way its BLAS does the attention."""
_INHERITED = ("PATH", "HOME", "LD_LIBRARY_PATH", "CUDA_", "HIP_", "GGML_")
"""How the names of the variables begin that the server gets. `LLAMA_ARG_*` could open it to others."""


@dataclass(frozen=True)
class Launch:
    model: str
    context_window: int
    threads: int | None = None


class Server:
    """One llama-server on loopback. It answers only to its own random key."""

    def __init__(self, launch: Launch) -> None:
        self.launch, self.key, self.base_url = launch, secrets.token_urlsafe(32), ""
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def alive(self) -> bool:
        return self.process is not None and self.process.poll() is None

    async def start(self) -> None:
        """Raises `SetupError`."""
        await asyncio.to_thread(local_model.prepare, self.launch.model, note)
        program = await binaries.find("llama-server")
        without_avx = program.is_relative_to(paths.cache()) and platform.machine() == "x86_64"
        command = [str(program), *self._arguments(), *(_WITHOUT_AVX if without_avx else ())]
        inherited = {name: value for name, value in os.environ.items() if name.startswith(_INHERITED)}
        with tempfile.TemporaryFile() as log:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _WATCHED, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                cwd="/",
                env=inherited | {"LLAMA_API_KEY": self.key},  # Every user can read a command line.
                start_new_session=True,
            )
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(START_SECONDS):
                        await self._until_healthy(self.process.pid)
            finally:
                if not self.base_url:
                    self.stop()
            if not self.base_url:
                log.seek(0)
                said = log.read()[-1000:].decode(errors="replace")
                file = local_model.weights(self.launch.model)
                raise SetupError(f"llama.cpp did not start with {file}:\n{said}", code="NO_MODEL")

    def stop(self) -> None:
        if self.process and self.process.stdin:
            self.process.stdin.close()
            self.process.send_signal(signal.SIGKILL)
            self.process.wait()

    def _arguments(self) -> list[str]:
        launch = self.launch
        return [
            *("--model", str(local_model.weights(launch.model)), "--alias", launch.model, "--jinja"),
            *("--ctx-size", str(launch.context_window), "--parallel", "1", "--cache-ram", "1024"),
            *("--threads", str(launch.threads or _threads())),
            # It picks the port itself, so nobody else can take that first and be sent the key.
            *("--host", "127.0.0.1", "--port", "0", "--no-ui", "--no-slots"),
            *local_model.MODELS[launch.model].flags,
        ]

    async def _until_healthy(self, pid: int) -> None:
        async with http.client() as client:
            while self.alive:
                with suppress(psutil.Error, httpx.TransportError):
                    for socket in psutil.Process(pid).net_connections("tcp4"):
                        origin = f"http://127.0.0.1:{socket.laddr.port}"
                        if socket.status == "LISTEN" and (await client.get(f"{origin}/health")).is_success:
                            self.base_url = f"{origin}/v1"
                            return
                await asyncio.sleep(0.1)


def _threads() -> int:
    """llama.cpp's threads spin while they wait for each other, so a core is left for everything else."""
    cores = psutil.cpu_count(logical=False) or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else cores
    return max(1, min(cores - 1, allowed - 1, 8))


class Lender:
    """Lends a server to one request at a time, so that only one model is ever in memory."""

    def __init__(self) -> None:
        self._server: Server | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    @asynccontextmanager
    async def borrow(self, launch: Launch, idle_seconds: float) -> AsyncGenerator[Server]:
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            if not (self._server and self._server.alive and self._server.launch == launch):
                self.stop()
                self._server = Server(launch)
                await self._server.start()
            try:
                yield self._server
            finally:
                self._idle = asyncio.get_running_loop().call_later(idle_seconds, self.stop)

    def stop(self) -> None:
        if self._server:
            self._server.stop()
            self._server = None
