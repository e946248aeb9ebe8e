"""A small real model that calls tools, served by llama.cpp. Run this file to serve it until Ctrl-C."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Generator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import httpx
from filelock import FileLock

from perdure.core import paths, programs
from perdure.core.errors import SetupError
from perdure.core.records import explain

REPOSITORY = "ibm-granite/granite-4.0-350m"
NAME = "granite-4.0-350m"
LLAMA_CPP = "llama.cpp * cpu*"
WINDOW = 8192
START_SECONDS = 180


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def weights() -> Path:
    """The model's file in the user's cache, made on first use."""
    target = paths.cache() / "models" / f"{NAME}-q8_0.gguf"
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            from granite_to_gguf import convert
            from huggingface_hub import snapshot_download

            note(f"Downloading {REPOSITORY} (715 MB, once) and converting it into {target.parent}")
            try:
                source = snapshot_download(REPOSITORY, allow_patterns=["*.json", "*.jinja", "*.safetensors"])
            except Exception as error:
                raise SetupError(f"Could not download {REPOSITORY}: {explain(error)}") from None
            draft = target.with_suffix(".partial")
            convert(Path(source), draft)
            draft.replace(target)
    return target


@contextmanager
def serve() -> Generator[str]:
    """Yield the base URL of a server on a free loopback port, and stop it afterwards."""
    model = weights()
    note("Starting llama.cpp (a download of about 200 MB, the first time)")
    program = asyncio.run(programs.fetch(LLAMA_CPP)) / "bin" / "llama-server"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [program, "-m", model, "--alias", NAME, "--jinja", "--temp", "0", "-c", str(WINDOW), "-np", "1"]
    command += ["--threads", str(_threads()), "--host", "127.0.0.1", "--port", str(port)]
    # The shell stops the server when its input closes, which happens even if this process is killed.
    watched = ["sh", "-c", 'exec 3<&0; (read _ <&3; kill -9 $$) & exec "$@"', "sh", *command]
    with (
        tempfile.TemporaryFile() as log,
        subprocess.Popen(
            watched, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
        ) as server,
    ):
        _await_health(server, f"http://127.0.0.1:{port}/health", log)
        yield f"http://127.0.0.1:{port}/v1"


def _threads() -> int:
    """llama.cpp's threads spin while they wait for each other, so they need cores to themselves."""
    return max(1, min(8, (os.cpu_count() or 1) // 2))


def _await_health(server: subprocess.Popen[bytes], url: str, log: IO[bytes]) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if client.get(url).is_success:
                    return
            time.sleep(0.1)
    log.seek(0)
    raise SetupError(f"llama.cpp did not start:\n{log.read()[-1500:].decode(errors='replace')}")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt), serve() as base_url:
        print(f"perdure run --base-url {base_url} --model {NAME} --context-window {WINDOW}", flush=True)
        signal.pause()
