"""Errors and quirks of real providers, with the status and body that each sends."""

import json
import secrets
from dataclasses import replace

import pytest

from perdure.core import blobs
from perdure.core.activity_types import Aside
from perdure.core.messages import Image, Message, Usage
from perdure.testing import call, calls, chunks, delta, error, raw, say

OVERFLOW = "CONTEXT_WINDOW_EXCEEDED"
TPM = "for gpt-4o in organization org-1 on tokens per min (TPM): Limit 30000, Requested 34954."
TOKENS = {"type": "tokens", "code": "rate_limit_exceeded"}
SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
MODERATED = {"code": 403, "metadata": {"reasons": ["violence"], "flagged_input": "..."}}


def refusal(status, message, **fields):
    """With status 200, it comes inside the stream."""
    body = {"error": {"message": message, **fields}}
    if status == 200:
        return chunks(body, done=False)
    return raw(json.dumps(body).encode(), status=status, content_type="application/json")


@pytest.mark.parametrize(
    ("status", "message", "fields", "code"),
    [
        (200, "Refused.", {"code": "cyber_policy", "type": "invalid_request"}, "CONTENT_FILTER"),
        (200, "Refused.", {"code": "bio_policy"}, "CONTENT_FILTER"),
        (200, "Refused.", {"code": "image_content_policy_violation"}, "CONTENT_FILTER"),
        (200, "Refused.", {"code": "invalid_image_format"}, "INVALID_REQUEST"),
        (200, "Refused.", {"code": "invalid_image"}, "INVALID_REQUEST"),
        (200, "Refused.", {"code": "image_too_large"}, "INVALID_REQUEST"),
        (200, "Something broke.", {"code": "server_error"}, "SERVER"),
        (403, "This model requires moderation.", MODERATED, "CONTENT_FILTER"),
        (403, 'Your input was flagged for "violence".', {"code": 403}, "CONTENT_FILTER"),
        (403, "This key is disabled.", {"code": 403}, "AUTH"),
        (400, "API key not valid. Please pass a valid API key.", {"code": 400}, "AUTH"),
        (429, "Over the cap.", SPEND_CAP, "QUOTA"),
        (429, "You have reached your API usage limits.", {"type": "rate_limit_error"}, "QUOTA"),
        (400, "You have reached your specified workspace API usage limits.", {}, "QUOTA"),
        (429, "Over the cap.", {"code": "project_spend_limit_exceeded"}, "QUOTA"),
        (429, "Over the cap.", {"code": "organization_spend_limit_exceeded"}, "QUOTA"),
        (429, "Over the cap.", {"code": "organization_usage_limit_exceeded"}, "QUOTA"),
        (429, "Over the cap.", {"code": "credit_balance_exhausted"}, "QUOTA"),
        (402, "You requested up to 32000 tokens, but can only afford 0.", {"code": 402}, "QUOTA"),
        (429, f"Request too large {TPM}", TOKENS, OVERFLOW),
        (200, f"Request too large {TPM}", TOKENS, OVERFLOW),
        (429, f"Rate limit reached {TPM}", TOKENS, "RATE_LIMIT"),
        (400, "The prompt (length 9000) is longer than the maximum model length of 8192.", {}, OVERFLOW),
        (
            400,
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            {},
            OVERFLOW,
        ),
        (400, "Input length (9000 tokens) exceeds the maximum allowed length (8186 tokens).", {}, OVERFLOW),
        (400, "the prompt is longer than the context length currently available to the model", {}, OVERFLOW),
        (500, "image input is not supported", {"code": 500}, "INVALID_REQUEST"),
    ],
)
async def test_an_error_has_the_class_that_decides_what_happens_next(converse, status, message, fields, code):
    assert (await converse(refusal(status, message, **fields)).ask("Go.")).failure.code == code


async def test_credit_that_other_requests_hold_is_waited_for(converse):
    held = refusal(402, "Insufficient credits.", code=402, metadata={"reason": "in_flight_budget_exhausted"})
    failure = (
        await converse(replace(held, headers={**held.headers, "Retry-After": "120"})).ask("Go.")
    ).failure
    assert (failure.code, failure.provider_retry_after_ms) == ("RATE_LIMIT", 120_000)


@pytest.mark.parametrize(
    ("key", "shown"), [("sk-0123456789abcdefWXYZ", " that ends in WXYZ"), ("short-WXYZ", "")]
)
async def test_a_refused_key_is_named_with_its_source(converse, monkeypatch, key, shown):
    monkeypatch.setenv("MOCK_KEY", key)
    failure = (await converse(error(401, f"Bad key {key}"), key_env="MOCK_KEY").ask("Go.")).failure
    advice = f"(check the mock key{shown}, which came from MOCK_KEY in the environment)"
    assert failure.message.endswith(f"Bad key [redacted] {advice}")


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (
            500,
            "image input is not supported - hint: if this is unexpected, you may need to provide the mmproj",
        ),
        (400, "Multimodal data provided, but model does not support multimodal requests."),
        (404, "No endpoints found that support image input"),
    ],
)
async def test_a_model_that_refuses_images_gets_none_from_then_on(
    converse, model, log_store, status, message
):
    stored, name = {}, secrets.token_hex(4)
    image = Image(media_type="image/png", blob=blobs.keep(b"pixels", stored))
    await log_store.put_blobs(stored)
    model.add(error(status, message), "First.", "Second.", "Third.")
    for chosen, answer in ((name, "First."), (name, "Second."), (f"{name}-vision", "Third.")):
        talk = converse()
        talk.config = talk.config.replace(model=chosen)
        talk.tell("See.", image)
        assert (await talk.ask()).message.text == answer
    assert ["image_url" in str(request.body) for request in model.requests] == [True, False, False, True]
    assert "An image is left out" in model.requests[1].text
    assert model.requests[1].body == model.requests[2].body


async def test_a_cap_that_the_credit_does_not_cover_is_lowered_once(converse, model):
    def short(tokens):
        return refusal(402, f"You requested up to 65536 tokens, but can only afford {tokens}.", code=402)

    talk = converse(short(30104), "Done.", short(3000), short(2000), dialect="openrouter")
    assert (await talk.ask("Go.")).message.text == "Done."
    assert (await talk.ask("Again.")).failure.code == "QUOTA"
    assert [request.body.get("max_tokens") for request in model.requests] == [None, 27093, None, 2700]


@pytest.mark.parametrize(
    ("more", "cost"),
    [({}, 0.25), ({"is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25)],
)
async def test_openrouters_charge_is_kept_and_its_router_is_asked_to_cache(converse, model, more, cost):
    usage = {"prompt_tokens": 9, "completion_tokens": 3, "cost": 0.25, **more}
    talk = converse(say("Hi.", usage=usage), dialect="openrouter")
    talk.config = talk.config.replace(model="openrouter/auto")
    assert (await talk.ask("Go.")).usage.cost == cost
    assert model.requests[0]["cache_control"] == {"type": "ephemeral"}


async def test_thinking_that_only_the_total_counts_is_output(converse):
    usage = {"prompt_tokens": 20, "completion_tokens": 424, "total_tokens": 1016}
    reply = await converse(say("Hi.", usage=usage)).ask("Go.")
    assert reply.usage == Usage(input_tokens=20, output_tokens=996, reasoning_tokens=572)


async def test_only_gemini_gets_a_placeholder_signature_on_the_calls_of_others(converse, model):
    signed = {"google": {"thought_signature": "S"}}
    own = {"id": "g", "function": {"name": "read_file", "arguments": "{}"}, "extra_content": signed}
    talk = converse(call("read_file"), chunks(delta(tool_calls=[own])), calls(call("read_file")), "Done.")
    for name in ("m", "gemini-3-pro", "gemini-3-pro", "m"):
        talk.config = talk.config.replace(model=name)
        talk.answer(await talk.ask("Go."), "ok")
    gemini, other = (
        [each.get("extra_content") for message in request.messages for each in message.get("tool_calls", ())]
        for request in model.requests[2:]
    )
    assert gemini == [{"google": {"thought_signature": "skip_thought_signature_validator"}}, signed]
    assert other == [None, None, None]


async def summarise(talk):
    task = talk.tell("The task.")
    return await talk.ask(
        aside=Aside(through_seq=task.seq, instruction=Message.of("Sum up."), max_tokens=500)
    )


@pytest.mark.parametrize(
    ("route", "cap"),
    [
        ({}, 500),
        ({"effort": "off"}, 500),
        ({"effort": "high"}, 8692),
        ({"effort": "2000"}, 2500),
        ({"effort": "high", "max_tokens": 4000}, 4000),
    ],
)
async def test_a_summary_has_room_to_think_on_top_of_its_cap(converse, model, route, cap):
    await summarise(converse("Summary.", **route))
    assert model.requests[0]["max_tokens"] == cap


@pytest.mark.parametrize(("route", "second"), [({}, (8692, None)), ({"max_tokens": 500}, (500, "none"))])
async def test_a_summary_whose_cap_went_on_thinking_is_asked_for_again(converse, model, route, second):
    thought = say("", reasoning="Hm.", finish="length", usage=(10, 500))
    reply = await summarise(converse(thought, say("Summary.", usage=(10, 700)), **route))
    assert (reply.message.text, reply.usage) == ("Summary.", Usage(input_tokens=20, output_tokens=1200))
    caps = [(request["max_tokens"], request.body.get("reasoning_effort")) for request in model.requests]
    assert caps == [(500, None), second]
