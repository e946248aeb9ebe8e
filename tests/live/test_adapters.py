"""The real model through each protocol that llama.cpp serves."""

import json

import pytest

from perdure.store import open_store
from support.conversation import PROTOCOLS, Conversation

pytestmark = [pytest.mark.live, pytest.mark.timeout(900)]


@pytest.fixture
async def log_store(tmp_path):
    store = await open_store(str(tmp_path / "log.db"))
    yield store
    await store.close()


def conversation(store, llama, **route):
    talk = Conversation(store, llama.base_url, system="", **route)
    providers = talk.services.settings.providers
    providers.update({name: each.replace(key_env="LLAMA_KEY") for name, each in providers.items()})
    return talk


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_model_calls_a_tool_and_answers_from_its_result(llama, log_store, protocol):
    talk = conversation(log_store, llama, protocol=protocol, max_tokens=64)
    reply = await talk.ask("Use read_file on notes.txt and tell me the code word.")
    calls = [(call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]
    assert calls == [("read_file", {"path": "notes.txt"})], reply
    talk.answer(reply, "The code word is walnut.")
    answer = await talk.ask()
    assert answer.finish == "stop" and "walnut" in answer.message.text, answer
    assert answer.usage.cache_read_tokens > 100, "the second request extends the first, so the cache hits"


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_the_cap_and_an_overflow_are_recognised(llama, log_store, protocol):
    talk = conversation(log_store, llama, protocol=protocol, max_tokens=14)
    cut = await talk.ask("Use read_file on notes.txt and tell me the code word.")
    assert (cut.finish, cut.message.tool_calls) == ("max-tokens", []), cut
    assert (await talk.ask("a " * 10_000)).failure.code == "CONTEXT_WINDOW_EXCEEDED"


async def test_a_session_changes_protocol_between_a_call_and_its_answer(llama, log_store):
    talk = conversation(log_store, llama, protocol="responses", max_tokens=64)
    talk.answer(
        await talk.ask("Use read_file on notes.txt and tell me the code word."), "The code word is walnut."
    )
    talk.config = talk.config.replace(provider="anthropic", max_tokens=64)
    assert "walnut" in (await talk.ask()).message.text
