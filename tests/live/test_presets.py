"""llama.cpp turns each tool's schema into a grammar, and refuses a request if it cannot."""

import subprocess
from importlib.resources import files

import pytest

from perdure.core import binaries, local_model
from perdure.core.providers import ProviderConfig

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]

SHIPPED = sorted(path.name.removesuffix(".toml") for path in (files("perdure.core") / "presets").iterdir())


@pytest.fixture(scope="module")
async def shallow(tiny, tmp_path_factory):
    """The model with one layer of its 28, and its own template. The whole one needs minutes for a preset."""
    prefix = binaries.fetch(binaries.PROGRAMS["llama-server"].package)
    cut = tmp_path_factory.mktemp("model") / "shallow.gguf"
    prune = ["--prune-layers", ",".join(map(str, range(1, 28)))]
    command = [prefix / "bin" / "llama-quantize", *prune, local_model.weights(tiny), cut, "COPY"]
    subprocess.run(command, check=True, capture_output=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(local_model, "weights", lambda name: cut)
        yield tiny


@pytest.mark.parametrize("preset", SHIPPED)
async def test_a_shipped_preset_gets_a_reply(world, shallow, preset, monkeypatch):
    monkeypatch.setitem(world.services.settings.providers, "local", ProviderConfig(max_tokens=8))
    choice = {"model": f"local/{shallow}", "base_url": None, "context_window": 32_768}
    session = await world.start(preset=preset, max_steps=1, **choice)
    outcome = await world.client.ask(session.id, "Say hello.")

    assert [event.body.failure for event in await session.events("assistant/attempt")] == []
    (header,) = await session.events("request/header")
    assert header.body.header.tools
    assert outcome.usage.output_tokens > 0, outcome
