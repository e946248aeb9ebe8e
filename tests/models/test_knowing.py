"""What Perdure learns of a model from its server and from the catalogue, and what it does with that."""

import json
import socket

import httpx
import pytest

from perdure.activities.model.routes import bind_model
from perdure.core import catalogue, listing
from perdure.core.config import Settings
from perdure.core.endpoints import Endpoint
from perdure.core.messages import Usage
from perdure.core.models import offers
from perdure.core.providers import ModelConfig, ProviderConfig
from perdure.core.requests import Price
from perdure.testing import ScriptedModel, chunks, delta, error, raw

FREE = Price(input=0, output=0)


def listed(*entries):
    return {"/v1/models": {"object": "list", "data": list(entries)}}


def llama_cpp(window):
    props = {"default_generation_settings": {"n_ctx": window}, "modalities": {"vision": False}}
    return listed({"id": "any.gguf", "owned_by": "llamacpp", "meta": {"n_ctx_train": 131072}}) | {
        "/props": props
    }


def lm_studio(window):
    """It loads the model, and only then knows its window, when it is first asked something."""
    instances = [{"id": "m", "config": {"context_length": window}}] if window else []
    entry = {"type": "llm", "key": "m", "max_context_length": 131072, "capabilities": {"vision": True}}
    return listed({"id": "m", "owned_by": "organization_owner"}) | {
        "/api/v1/models": {"models": [entry | {"loaded_instances": instances}]}
    }


def ollama(version="0.24.0"):
    running = []

    def load(body):
        running.append({"name": body["model"], "context_length": 4096})
        return {"done": True, "done_reason": "load"}

    return listed({"id": "m:latest", "owned_by": "library"}) | {
        "/api/version": {"version": version},
        "/api/ps": lambda _: {"models": running},
        "/api/show": {"capabilities": ["completion", "tools"], "model_info": {"qwen3.context_length": 40960}},
        "/api/generate": load,
    }


def lines(*events):
    return raw(
        b"".join(json.dumps(each).encode() + b"\n" for each in events), content_type="application/x-ndjson"
    )


OPENROUTER = listed(
    {
        "id": "m",
        "context_length": 200_000,
        "architecture": {"input_modalities": ["text"]},
        "top_provider": {"context_length": 163_840, "max_completion_tokens": 16_384},
        "pricing": {"prompt": "0.0000003", "completion": "0.0000012", "input_cache_read": "0.00000003"},
    },
    {"id": "openrouter/auto", "context_length": 2_000_000, "pricing": {"prompt": "-1", "completion": "-1"}},
)
ANTHROPIC = listed(
    {
        "id": "m",
        "max_input_tokens": 1_000_000,
        "max_tokens": 128_000,
        "capabilities": {"image_input": {"supported": True}},
    }
)


async def bound(talk, **config):
    result = await bind_model(talk.services, talk.config.replace(**config))
    assert result.failure is None
    return result.binding


@pytest.mark.parametrize(
    ("pages", "route", "window", "cap", "sees", "price"),
    [
        (llama_cpp(8192), {}, 8192, 1638, False, FREE),
        (llama_cpp(8192), {"context_window": 32_000}, 8192, 1638, False, FREE),
        (llama_cpp(8192), {"context_window": 4000, "accepts_images": True}, 4000, 800, True, FREE),
        (listed({"id": "m", "owned_by": "vllm", "max_model_len": 32_768}), {}, 32_768, 6553, None, FREE),
        (listed({"id": "m", "owned_by": "sglang", "max_model_len": 65_536}), {}, 65_536, None, None, FREE),
        (lm_studio(4096), {}, 4096, 819, True, FREE),
        (ollama(), {}, 4096, 819, False, FREE),
        (ollama("0.9.0") | {"/api/ps": {"models": [{"name": "m:latest"}]}}, {}, 4096, 819, False, FREE),
        (
            llama_cpp(8192) | listed({"id": "a", "owned_by": "llamacpp"}, {"id": "m"}),
            {},
            None,
            None,
            None,
            None,
        ),
        (ollama(), {"context_window": 100_000}, 40_960, 8192, False, FREE),
        (
            OPENROUTER,
            {"dialect": "openrouter"},
            163_840,
            16_384,
            False,
            Price(input=0.3, output=1.2, cache_read=0.03),
        ),
        (ANTHROPIC, {"protocol": "anthropic"}, 1_000_000, 64_000, True, None),
        (
            listed({"id": "m", "max_model_len": "big", "context_length": -1}, 7, {"id": []}),
            {},
            None,
            None,
            None,
            None,
        ),
        ({"/v1/models": "nonsense"}, {}, None, None, None, None),
    ],
)
async def test_the_server_says_what_the_model_can_take(
    converse, model, pages, route, window, cap, sees, price
):
    model.pages |= pages
    binding = await bound(converse(**route))
    context = binding.context
    assert (context.context_window, binding.config.max_tokens) == (window, cap)
    assert (context.accepts_images, context.price) == (sees, price)


async def test_lm_studio_is_made_to_load_the_model_so_that_its_window_is_known(converse, model):
    def load(_):
        model.pages |= lm_studio(4096)
        return "Hi"

    model.pages |= lm_studio(None)
    assert (await bound(converse(load))).context.context_window == 4096


async def test_a_server_that_was_restarted_differently_is_known_as_it_is_now(converse, model):
    talk, windows = converse(), []
    for pages in (llama_cpp(2048), llama_cpp(32_768), {}):
        model.pages.clear()
        model.pages |= pages
        windows.append((await bound(talk)).context.context_window)
    assert windows == [2048, 32_768, None]


async def test_a_server_that_is_down_leaves_the_window_unknown(converse):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        talk = converse(base_url=f"http://127.0.0.1:{unheard.getsockname()[1]}/v1")
        assert (await bound(talk)).context.context_window is None


@pytest.mark.parametrize("name", ["claude-sonnet-5-5", "claude-haiku-5-5"])
async def test_the_catalogue_gives_the_window_where_the_server_does_not(converse, name):
    assert (await bound(converse(), provider="anthropic", model=name)).context.context_window == 1_000_000


@pytest.mark.parametrize(("name", "window"), [("gpt-5.2", 272_000), ("gpt-6.1-sol", 922_000)])
async def test_a_gpt_window_leaves_out_what_only_the_reply_may_use(converse, name, window):
    assert (await bound(converse(), model=name)).context.context_window == window


@pytest.mark.parametrize(
    "pages",
    [
        listed({"id": "m:q4", "owned_by": "llama-swap"}) | {"/api/version": {"version": "v180"}},
        ollama("0.7.0") | listed({"id": "koboldcpp/m", "owned_by": "koboldcpp"}),
    ],
)
async def test_a_server_that_only_resembles_ollama_keeps_its_protocol(converse, model, pages):
    model.pages |= pages
    assert (await converse("Hi").ask("Go.")).message.text == "Hi"
    assert model.requests[0].path == "/v1/chat/completions"


async def test_ollamas_own_protocol_needs_no_v1_in_the_base_url(converse, model):
    model.pages |= ollama()
    talk = converse(base_url=model.base_url.removesuffix("/v1"), protocol="ollama")
    assert (await bound(talk)).context.context_window == 4096


async def test_a_load_that_takes_too_long_leaves_ollama_known(model, monkeypatch):
    monkeypatch.setattr(listing, "LOAD_SECONDS", 0)
    model.pages |= ollama()
    endpoint = Endpoint(provider="box", settings=ProviderConfig(), base_url=model.base_url)
    assert (await listing.list_models(endpoint, load="m")).server == "ollama"


@pytest.mark.parametrize(("key", "price"), [("a-key", None), (None, FREE)])
async def test_a_seller_that_runs_vllm_is_not_taken_to_be_free(model, monkeypatch, key, price):
    class WithoutTls(httpx.AsyncHTTPTransport):
        async def handle_async_request(self, request):
            request.url = request.url.copy_with(scheme="http")
            return await super().handle_async_request(request)

    monkeypatch.setattr(listing.http, "client", lambda **_: httpx.AsyncClient(transport=WithoutTls()))
    model.pages |= listed({"id": "m", "owned_by": "vllm", "max_model_len": 32_768})
    url = model.base_url.replace("http:", "https:")
    endpoint = Endpoint(provider="box", settings=ProviderConfig(), base_url=url, key=key)
    facts = (await listing.list_models(endpoint)).facts("m")
    assert (facts.context_window, facts.price) == (32_768, price)


def test_a_model_has_its_price_under_the_name_that_gemini_lists():
    url = "https://generativelanguage.googleapis.com/v1beta/openai"
    assert catalogue.look_up("gemini", url, "models/gemini-2.5-pro").price.input > 0


def using(prompt, cached=0, written=1000, **more):
    details = {"prompt_tokens_details": {"cached_tokens": cached}}
    usage = {"prompt_tokens": prompt, "completion_tokens": written, **details, **more}
    return chunks(delta("stop", content="ok"), {"choices": [], "usage": usage})


async def test_a_reply_is_priced_by_its_tier_and_its_cached_tokens(converse):
    talk = converse(using(90_000, cached=80_000), using(110_000, cached=80_000))
    talk.config = talk.config.replace(model="claude-haiku-5-5")
    costs = [(await talk.ask("Go.")).usage.cost for _ in range(2)]
    below = (10_000 * 0.1 + 80_000 * 0.01 + 1000 * 0.5) / 1e6
    above = 5 * (30_000 * 0.1 + 80_000 * 0.01 + 1000 * 0.5) / 1e6
    assert costs == pytest.approx([below, above])


async def test_a_configured_price_comes_before_the_catalogue(converse):
    price = Price(input=7, output=9)
    talk = converse(using(1000), models={"claude-haiku-5-5": ModelConfig(price=price)})
    talk.config = talk.config.replace(model="claude-haiku-5-5")
    assert (await talk.ask("Go.")).usage.cost is None
    assert (await bound(talk)).context.price == price


async def test_a_budget_of_money_needs_no_config(world, model):
    model.add(using(90_000), using(90_000))
    session = await world.run(model="claude-haiku-5-5", max_cost=0.009, using=["budget"])
    status = await session.ask()
    assert (status.cost, status.last_reason.code, model.count) == (pytest.approx(0.0095), "BUDGET", 1)


async def test_what_openrouter_charged_counts_toward_the_budget(world, model):
    model.pages |= OPENROUTER
    model.add(using(10, cost=0.25), using(10, cost=0.5))
    with world.provider(dialect="openrouter") as route:
        session = await world.run(**route | {"model": "mock/openrouter/auto"}, max_cost=0.7, using=["budget"])
        await session.ask()
        status = await session.ask()
    assert (status.cost, status.last_reason.code) == (0.75, "BUDGET")


async def test_ollama_is_told_its_window_and_never_to_cut(converse):
    read = {"function": {"name": "read_file", "arguments": {"path": "é.txt"}}}
    script = [
        lines(
            {"message": {"thinking": "Hm."}},
            {"message": {"content": "", "tool_calls": [read, read]}},
            {"done": True, "done_reason": "stop", "prompt_eval_count": 30, "eval_count": 9},
        ),
        lines({"message": {"content": "Half"}}, {"done": True, "done_reason": "length"}),
        raw(
            b'{"error": "the input length exceeds the context length"}',
            status=400,
            content_type="application/json",
        ),
        lines({"message": {"content": "Half"}}),
    ]
    with ScriptedModel(script, strict=False, pages=ollama()) as server:
        talk = converse(base_url=server.base_url, body={"top_p": 0.5, "keep_alive": "1h"})
        talk.config = talk.config.replace(context_window=16_000)
        reply = await talk.ask("Go.")
        talk.answer(reply, "text")
        later = [await talk.ask() for _ in range(3)]
    assert [call.arguments for call in reply.message.tool_calls] == ['{"path":"é.txt"}'] * 2
    assert reply.usage == Usage(input_tokens=30, output_tokens=9)
    assert [each.failure.code if each.failure else each.finish for each in later] == [
        "max-tokens",
        "CONTEXT_WINDOW_EXCEEDED",
        "TRANSPORT",
    ]
    sent = server.requests[1].body
    assert server.requests[1].path == "/api/chat"
    assert (sent["truncate"], sent["shift"], sent["keep_alive"]) == (False, False, "1h")
    assert sent["options"] == {"num_ctx": 16_000, "num_predict": 3200, "top_p": 0.5}
    assert sent["messages"][2]["tool_calls"][0]["function"] == read["function"]
    assert [message.get("tool_name") for message in sent["messages"][3:]] == ["read_file"] * 2


@pytest.mark.parametrize("pages", [lm_studio(4096), ollama("0.11.4")])
async def test_a_server_that_would_cut_in_silence_is_not_sent_too_much(converse, model, pages):
    model.pages |= pages
    failure = (await converse().ask("word " * 4000)).failure
    assert (failure.code, model.count) == ("CONTEXT_WINDOW_EXCEEDED", 0)


async def test_a_small_window_gets_the_small_preset_with_a_notice(world, model):
    model.pages |= llama_cpp(8192)
    model.add("ok", "ok", "ok")
    small = await world.run()
    assert (await small.status()).preset == "small"
    assert any("8,192" in event.body.text for event in await small.events("agent/notice"))
    assert (await (await world.run(preset="standard")).status()).preset == "standard"
    with ScriptedModel(["ok"], pages=llama_cpp(16_384)) as roomy:
        assert (await (await world.run(base_url=roomy.base_url)).status()).preset == "standard"


async def test_a_prompt_and_tools_that_cannot_fit_are_a_plain_error(world, model):
    model.pages |= llama_cpp(2048)
    done = await world.cli("run", "--base-url", model.base_url, "--model", "m", "--preset", "standard", "Go.")
    assert (done.returncode, model.count) == (3, 0)
    assert "window is 2,048" in done.stderr and "--preset small" in done.stderr


async def test_the_list_has_each_configured_providers_models_and_names_those_that_fail(model, monkeypatch):
    model.pages |= OPENROUTER
    monkeypatch.setenv("OPENROUTER_API_KEY", "a-key-of-some-length")
    with ScriptedModel([error(500)]) as silent:
        providers = {
            "openrouter": ProviderConfig(base_url=model.base_url),
            "box": ProviderConfig(base_url=silent.base_url, model="named"),
        }
        found = await offers(Settings(providers=providers))
    models = {each.name: each for each in found.models if not each.name.startswith("local/")}
    assert {name: each.price and each.price.input for name, each in models.items()} == {
        "openrouter/m": 0.3,
        "openrouter/auto": None,
        "box/named": None,
    }
    assert list(found.problems) == ["box"]
