"""A real Ollama, serving the small model."""

import asyncio
import os
import socket
import subprocess
from pathlib import Path

import httpx
import pytest

from perdure.activities.model.routes import bind_model
from perdure.core import binaries, local_model
from support.conversation import Conversation
from support.processes import Process
from support.waiting import eventually

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
async def ollama(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ollama")
    program = await asyncio.to_thread(binaries.fetch, "ollama >=0.12.6 cpu*") / "bin" / "ollama"
    weights = local_model.weights(local_model.prepare(local_model.FALLBACK, print))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        origin = f"http://127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"HOME": str(folder), "OLLAMA_HOST": origin, "OLLAMA_NO_CLOUD": "1"}
    server = Process([program, "serve"], folder / "log", env | {"OLLAMA_CONTEXT_LENGTH": "2048"})
    server.spawn()
    try:
        await eventually(lambda: "Listening on" in server.log.read_text(), "Ollama to listen")
        (folder / "Modelfile").write_text(
            f"FROM {weights}\n{Path(__file__).with_name('Modelfile').read_text()}"
        )
        subprocess.run([program, "create", "small"], cwd=folder, env=env, check=True, capture_output=True)
        yield origin
    finally:
        server.process.terminate()
        server.process.wait()


async def test_ollama_reports_its_window_takes_a_larger_one_and_refuses_what_it_would_cut(ollama, services):
    talk = Conversation(services.store, f"{ollama}/v1")
    talk.config = talk.config.replace(model="small")
    context = (await bind_model(talk.services, talk.config)).binding.context
    assert (context.context_window, context.accepts_images) == (2048, False)

    reply = await talk.ask("Read the file notes.txt.")
    assert [call.name for call in reply.message.tool_calls] == ["read_file"], reply
    talk.answer(reply, "The fruit of the day is tangerine.")
    assert "tangerine" in (await talk.ask("What is the fruit of the day?")).message.text.lower()

    talk.config = talk.config.replace(context_window=2560)
    for _ in range(4):
        talk.tell("one two three four five " * 150)
    assert (await talk.ask("Go on.")).failure.code == "CONTEXT_WINDOW_EXCEEDED"
    running = httpx.get(f"{ollama}/api/ps", trust_env=False).json()["models"]
    assert [each["context_length"] for each in running] == [2560]
