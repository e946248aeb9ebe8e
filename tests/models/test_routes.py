"""Choosing a model, where its key may go, and what goes wrong on the way there."""

import asyncio
import socket
import time
from email.utils import formatdate

import pytest

from perdure.activities.model.routes import bind_model
from perdure.core.errors import SetupError
from perdure.core.options import Adjustable
from perdure.core.providers import ModelConfig, ProviderConfig, choose, key_variables, routes
from perdure.core.requests import CallConfig, Price
from perdure.testing import Gate, Scripted, ScriptedModel, chunks, delta, error, hang_up, hold, raw

KEY = "sk-very-secret-key"
GATEWAY = {"gw": ProviderConfig(base_url="https://gw.example/v1", key_env="GW_KEY", model="big")}


@pytest.mark.parametrize(
    ("options", "default", "keys", "expected"),
    [
        ({}, None, ["OPENAI_API_KEY", "DEEPSEEK_API_KEY"], ("deepseek", "deepseek-flash")),
        ({}, None, ["GW_KEY"], ("gw", "big")),
        ({}, "ollama/qwen3:8b", ["DEEPSEEK_API_KEY"], ("ollama", "qwen3:8b")),
        ({"model": "llama3"}, "ollama/qwen3:8b", ["DEEPSEEK_API_KEY"], ("ollama", "llama3")),
        ({"model": "qwen3.5-4b"}, "gw/big", [], ("gw", "qwen3.5-4b")),
        ({"model": "qwen3.5-4b"}, None, ["GW_KEY"], ("local", "qwen3.5-4b")),
        ({"model": "claude-x"}, None, ["DEEPSEEK_API_KEY"], ("anthropic", "claude-x")),
        ({"model": "OpenRouter/meta/llama"}, None, [], ("openrouter", "meta/llama")),
        ({"model": "openrouter/free"}, None, [], ("openrouter", "openrouter/free")),
        ({"model": "OpenRouter/auto"}, None, [], ("openrouter", "openrouter/auto")),
        ({"model": "openrouter/openrouter/auto"}, None, [], ("openrouter", "openrouter/auto")),
        ({"model": "gw"}, None, [], ("gw", "big")),
        ({"model": "openai/x", "base_url": "http://box.example/v1"}, None, [], ("custom", "openai/x")),
        ({"model": "a/b", "base_url": "https://GW.example:443/v2"}, None, [], ("gw", "a/b")),
    ],
)
def test_the_model_is_the_named_one_else_the_configured_one_else_that_of_a_key(
    options, default, keys, expected
):
    config = choose(Adjustable(**options), default, GATEWAY, dict.fromkeys(keys, KEY))
    assert (config.provider, config.model) == expected


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({}, "DEEPSEEK_API_KEY"),
        ({"model": "llama3"}, "No provider is known for the model 'llama3'"),
        ({"model": "opnai/gpt"}, "'opnai' in the model"),
        ({"model": "ollama"}, "ollama/NAME"),
        ({"base_url": "http://box.example/v1"}, "needs --model"),
        ({"base_url": "http://box.example:99999/v1", "model": "m"}, "not a valid"),
    ],
)
def test_a_choice_that_cannot_be_made_says_how_to_make_it(options, hint):
    with pytest.raises(SetupError, match=hint) as raised:
        choose(Adjustable(**options), None, {}, {"DEEPSEEK_API_KEY": " "})
    assert raised.value.code == "NO_MODEL"


def test_a_route_of_the_users_that_is_named_local_stays_their_own_server():
    own = ProviderConfig(base_url="http://127.0.0.1:8080/v1", model="big")
    assert routes({"local": own}, {})["local"] == own
    assert routes({"local": ProviderConfig(context_window=4096)}, {})["local"].protocol == "local"


def test_an_override_changes_only_what_it_names():
    own = {
        "anthropic": ProviderConfig(headers={"X-Team": "${TEAM}"}, models={"new": ModelConfig(max_tokens=5)})
    }
    route = routes(own, {"ANTHROPIC_BASE_URL": "https://gw.example"})["anthropic"]
    assert (route.protocol, route.base_url) == ("anthropic", "https://gw.example")
    assert (route.for_model("new").max_tokens, route.for_model(route.model).effort) == (5, "high")
    assert {"TEAM", "ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL"} <= set(key_variables(own))


async def test_a_binding_fills_in_defaults_that_suit_the_window(converse, model, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", KEY)
    monkeypatch.setenv("DEEPSEEK_BASE_URL", model.base_url)
    price = Price(input=1, output=2)
    services = converse(effort="low", models={"m": ModelConfig(price=price, max_tokens=3000)}).services

    async def bind(provider, **config):
        return (await bind_model(services, CallConfig(provider=provider, model="m", **config))).binding

    caps = [(await bind("deepseek", context_window=size)).config.max_tokens for size in (None, 8192, 4096)]
    assert caps == [64_000, 1638, 819]
    caps = [
        (await bind("responses", context_window=size)).config.max_tokens for size in (None, 4096, 128_000)
    ]
    assert caps == [None, 819, None]
    for name, sees in {"deepseek-flash": True, "deepseek-v4-pro": False}.items():
        bound = await bind_model(services, CallConfig(provider="deepseek", model=name))
        assert bound.binding.context.accepts_images is sees
    own = await bind("mock", context_window=4096, reasoning_effort="high")
    assert (own.config.max_tokens, own.config.reasoning_effort) == (3000, "high")
    assert (own.adapter_defaults, own.context.price, own.context.context_window) == (
        ("max_tokens",),
        price,
        4096,
    )


async def test_a_key_and_extra_headers_go_only_to_the_configured_origin(converse, model, monkeypatch):
    monkeypatch.setenv("MOCK_KEY", f"{KEY}\r\n")
    with ScriptedModel(["ok"]) as elsewhere:
        redirect = Scripted((), 307, {"Location": f"{elsewhere.base_url}/chat/completions"})
        talk = converse("ok", redirect, key_env="MOCK_KEY", headers={"X-Gateway": "id ${MOCK_KEY}"})
        await talk.ask("Go.")
        headers = model.requests[0].headers
        assert (headers["authorization"], headers["x-gateway"]) == (f"Bearer {KEY}", f"id {KEY}")
        assert "redirects to" in (await talk.ask("Go.")).failure.message
        assert elsewhere.count == 0
        talk.config = talk.config.replace(base_url=elsewhere.base_url)
        assert (await talk.ask()).message.text == "ok"
        assert not {"authorization", "x-gateway"} & set(elsewhere.requests[0].headers)


async def test_a_missing_or_wrong_key_is_named_but_never_shown(converse, model, monkeypatch):
    talk = converse(error(401, f"Incorrect key: {KEY}"), key_env="MOCK_KEY")
    failures = [(await bind_model(talk.services, talk.config)).failure]
    for value in (f"{KEY}\nmore", KEY):
        monkeypatch.setenv("MOCK_KEY", value)
        failures.append((await talk.ask("Go.")).failure)
    assert [failure.code for failure in failures] == ["MISSING_KEY", "MISSING_KEY", "AUTH"]
    assert all("MOCK_KEY" in failure.message and KEY not in failure.message for failure in failures)


async def test_each_failure_gets_the_code_that_decides_its_retry(converse):
    overflows = [
        "This model's maximum context length is 8192 tokens",
        "Your input exceeds the context window of this model",
        "The input token count (9) exceeds the maximum number of tokens allowed",
        "tokens to keep from the initial prompt is greater than the context length",
        "prompt is too long: 9 tokens > 8 maximum",
        "Too much media: 0 document pages + 101 images > 100",
    ]
    cases = [
        *((error(400, text), "CONTEXT_WINDOW_EXCEEDED") for text in overflows),
        (chunks({"error": {"message": overflows[0]}}), "CONTEXT_WINDOW_EXCEEDED"),
        (error(400, "no", code="context_length_exceeded"), "CONTEXT_WINDOW_EXCEEDED"),
        (error(429, code="insufficient_quota"), "QUOTA"),
        (error(402), "QUOTA"),
        (error(403), "AUTH"),
        (error(404), "NOT_FOUND"),
        (error(408), "TIMEOUT"),
        (error(422), "INVALID_REQUEST"),
        (error(429), "RATE_LIMIT"),
        (error(529), "SERVER"),
        (raw(b"<html>Bad gateway</html>", status=502, content_type="text/html"), "SERVER"),
        (raw(b"<html>Welcome</html>", content_type="text/html"), "BAD_RESPONSE"),
        (raw(b"It works", content_type="text/plain"), "BAD_RESPONSE"),
        (raw(b'{"error": {"code": 429, "message": "Slow"}}', content_type="application/json"), "RATE_LIMIT"),
        (hang_up(), "TRANSPORT"),
        (hang_up("half"), "TRANSPORT"),
    ]
    talk = converse(*(served for served, _ in cases))
    assert [(await talk.ask("Go.")).failure.code for _ in cases] == [code for _, code in cases]


async def test_retry_after_is_read_in_each_of_its_forms(converse):
    later = formatdate(time.time() + 3600, usegmt=True)
    forms = [{"Retry-After": "7"}, {"retry-after-ms": "250"}, {"Retry-After": "inf"}, {"Retry-After": later}]
    talk = converse(*(error(429, headers=form | {"x-request-id": "r1"}) for form in forms))
    failures = [(await talk.ask("Go.")).failure for _ in forms]
    *exact, dated = [failure.provider_retry_after_ms for failure in failures]
    assert exact == [7000, 250, None] and 3_300_000 < dated <= 3_600_000
    assert failures[0].request_id == "r1"


async def test_an_endpoint_that_refuses_connections_is_named_without_its_password(converse):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unheard.getsockname()[1]}/v1"
        failure = (await converse(base_url=f"http://me:hunter2@{address}").ask("Go.")).failure
    assert failure.code == "TRANSPORT" and f"Cannot connect to http://{address}" in failure.message


async def test_a_base_url_may_have_a_slash_the_whole_path_or_a_query(converse, model):
    for ending in ("/", "/chat/completions", "?version=1"):
        await converse("ok", base_url=model.base_url + ending).ask("Go.")
    assert [request.path.removeprefix("/v1/chat/completions") for request in model.requests] == [
        "",
        "",
        "?version=1",
    ]


async def test_silence_times_out_but_comments_keep_a_stream_alive(converse):
    assert (await converse(hold(Gate(), "a"), idle_timeout_ms=300).ask("Go.")).failure.code == "TIMEOUT"
    waiting = chunks(*[b": keep-alive\n\n", 0.05] * 50, delta("stop", content="ok"))
    assert (await converse(waiting, idle_timeout_ms=2000).ask("Go.")).message.text == "ok"


async def test_requests_past_a_providers_limit_wait_and_then_reuse_the_connection(converse, model):
    gate = Gate()
    first, second = (converse(reply, max_concurrent_requests=1) for reply in (hold(gate, "a"), "b"))
    held = asyncio.create_task(first.ask("Go."))
    await gate.wait()
    queued = asyncio.create_task(second.ask("Go."))
    await asyncio.wait([queued], timeout=0.3)
    assert model.count == 1
    gate.release()
    assert [(await task).message.text for task in (held, queued)] == ["a", "b"]
    assert model.requests[0].port == model.requests[1].port
