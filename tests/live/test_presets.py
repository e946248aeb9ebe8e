"""llama.cpp turns each tool's schema into a grammar, and refuses a request if it cannot."""

from importlib.resources import files

import pytest

from perdure.core.providers import ProviderConfig

pytestmark = [pytest.mark.live, pytest.mark.timeout(1800)]

# The standard preset comes before those that extend it, so that the server has the start of their prompts.
SHIPPED = sorted(
    (path.name.removesuffix(".toml") for path in (files("perdure.core") / "presets").iterdir()),
    key=lambda name: (name != "standard", name),
)


@pytest.mark.parametrize("preset", SHIPPED)
async def test_a_shipped_preset_gets_a_reply(world, tiny, preset, monkeypatch):
    monkeypatch.setitem(world.services.settings.providers, "local", ProviderConfig(max_tokens=8))
    choice = {"model": f"local/{tiny}", "base_url": None, "context_window": 32_768}
    session = await world.start(preset=preset, max_steps=1, **choice)
    outcome = await world.client.ask(session.id, "Say hello.")

    assert [event.body.failure for event in await session.events("assistant/attempt")] == []
    (header,) = await session.events("request/header")
    assert header.body.header.tools
    assert outcome.usage.output_tokens > 0, outcome
