"""The Anthropic Messages and OpenAI Responses adapters, and moving a session between protocols."""

import json

import pytest

from perdure.core.messages import Reasoning, Text, Usage
from perdure.testing import ScriptedModel, chunks, delta, error
from support.conversation import READ
from support.plugins import needs

THINKING = {"type": "thinking", "thinking": "hm", "signature": "S1"}
REDACTED = {"type": "redacted_thinking", "data": "R"}
CACHED = {"cache_control": {"type": "ephemeral"}}
REASONED = {
    "type": "reasoning",
    "summary": [{"type": "summary_text", "text": "hm"}],
    "encrypted_content": "E",
}


def claude(*blocks, stop="end_turn"):
    usage = {
        "input_tokens": 5,
        "output_tokens": 1,
        "cache_read_input_tokens": 7,
        "cache_creation_input_tokens": 3,
    }
    events = [{"type": "message_start", "message": {"usage": usage}}, {"type": "ping"}]
    for index, block in enumerate(blocks):
        streamed = {name: block[name] for name in ("text", "thinking", "signature") if name in block}
        start = block | dict.fromkeys(streamed, "")
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for name, text in streamed.items():
            events.append(
                {
                    "type": "content_block_delta",
                    "index": index,
                    "delta": {"type": f"{name}_delta", name: text},
                }
            )
        events.append({"type": "content_block_stop", "index": index})
    usage = {"output_tokens": 9, "input_tokens": None}
    events += [
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]
    return chunks(*events, done=False)


def text(words):
    return {"type": "text", "text": words}


def use(id):
    return {"type": "tool_use", "id": id, "name": "read_file", "input": {}}


def gpt(*items, **ending):
    events = []
    for index, item in enumerate(items):
        place = {"output_index": index}
        events.append({"type": "response.output_item.added", "item": item | {"id": f"i{index}"}, **place})
        if item["type"] == "message":
            events.append(
                {"type": "response.output_text.delta", "delta": item["content"][0]["text"], **place}
            )
        events.append({"type": "response.output_item.done", "item": item | {"id": f"i{index}"}, **place})
    usage = {"input_tokens": 10, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 6}}
    response = {"status": "completed", "usage": usage} | ending
    return chunks(*events, {"type": f"response.{response['status']}", "response": response}, done=False)


def spoken(words, **more):
    content = [{"type": "output_text", "text": words, "annotations": []}]
    return {"type": "message", "role": "assistant", "content": content, **more}


def function(id):
    return {"type": "function_call", "call_id": id, "name": "read_file", "arguments": '{"path":"a"}'}


def blocks_of(request):
    """Every block in order, without cache marks."""
    content = [block for message in request.messages for block in message["content"]]
    return [{name: value for name, value in block.items() if name != "cache_control"} for block in content]


async def test_anthropic_gets_its_thinking_back_unchanged_and_the_ends_are_marked_for_the_cache(
    converse, model, monkeypatch
):
    monkeypatch.setenv("MOCK_KEY", "sk-secret-value")
    first = claude(THINKING, REDACTED, use("t1"), use("t2"), stop="tool_use")
    talk = converse(first, claude(text("ok")), protocol="anthropic", key_env="MOCK_KEY", effort="high")
    reply = await talk.ask("Go.")
    assert reply.usage == Usage(input_tokens=5, output_tokens=9, cache_read_tokens=7, cache_write_tokens=3)
    talk.answer(reply, "no such file", is_error=True)
    await talk.ask("Also this.")
    request = model.requests[1]
    results = [
        {"type": "tool_result", "tool_use_id": id, "content": [text("no such file")], "is_error": True}
        for id in ("t1", "t2")
    ]
    assert request.messages == [
        {"role": "user", "content": [text("Go.") | CACHED]},
        {"role": "assistant", "content": [THINKING, REDACTED, use("t1"), use("t2")]},
        {"role": "user", "content": [*results, text("Also this.") | CACHED]},
    ]
    assert request["system"] == [text("Be brief.") | CACHED]
    assert (request["thinking"]["type"], request["output_config"]) == ("adaptive", {"effort": "high"})
    assert (request.path, request.headers["x-api-key"]) == ("/v1/messages", "sk-secret-value")
    assert "authorization" not in request.headers


async def test_thinking_is_left_out_once_the_history_before_it_changes_and_later_thinking_is_kept(
    converse, model
):
    later = THINKING | {"signature": "S2"}
    talk = converse(
        claude(THINKING, text("a")), claude(later, text("b")), claude(text("c")), protocol="anthropic"
    )
    await talk.ask("One.")
    talk.tools = (READ, READ.replace(name="another"))
    await talk.ask("Two.")
    await talk.ask("Three.")
    second, third = map(blocks_of, model.requests[1:])
    assert second == [text("One."), text("a"), text("Two.")]
    assert third == [*second, later, text("b"), text("Three.")]


@pytest.mark.parametrize("newer", [[], [THINKING | {"signature": "S2"}]])
async def test_a_refused_signature_is_never_sent_again_and_newer_thinking_is(converse, model, newer):
    refusal, newest = error(400, "Invalid `signature` in `thinking` block"), THINKING | {"signature": "S3"}
    replies = claude(THINKING, text("a")), refusal, claude(*newer, text("b")), claude(newest, text("c"))
    talk = converse(*replies, claude(text("d")), protocol="anthropic")
    answers = [(await talk.ask(words)).message.text for words in ("One.", "Two.", "Three.", "Four.")]
    assert answers == ["a", "b", "c", "d"]
    sent = [[block for block in blocks_of(request) if "signature" in block] for request in model.requests]
    assert sent == [[], [THINKING], [], newer, [*newer, newest]]


async def test_the_cap_is_always_above_a_thinking_budget(converse, model):
    await converse(claude(text("a")), protocol="anthropic", effort="10000", max_tokens=4000).ask("Go.")
    assert (model.requests[0]["thinking"]["budget_tokens"], model.requests[0]["max_tokens"]) == (
        10_000,
        14_000,
    )


@needs("nudge")
async def test_an_empty_end_turn_gets_one_new_message_and_a_second_ends_the_turn(world):
    with ScriptedModel([claude(use("t1"), stop="tool_use"), claude(), claude()], strict=False) as model:
        world.model = model
        with world.provider(protocol="anthropic") as route:
            session = await world.run(using=["retry", "nudge"], **route)
    assert (await session.endings(), model.count) == (["completed"], 3)
    *same, added = blocks_of(model.requests[2])
    assert same == blocks_of(model.requests[1]) and "continue" in added["text"]


async def test_a_cut_call_is_dropped_with_its_part_of_the_replay_state(converse):
    reply = await converse(claude(THINKING, use("t1"), stop="max_tokens"), protocol="anthropic").ask("Go.")
    assert (reply.message.content, reply.dropped_calls) == ((Reasoning(text="hm"),), ("read_file",))
    assert reply.message.replay_state.blocks == ({"signature": "S1"},)


async def test_an_overload_after_the_200_counts_as_a_529_and_a_cut_stream_as_transport(converse):
    start = claude().parts[0]
    overload = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    overloaded = chunks(start, b"event: error\ndata: %b\n\n" % json.dumps(overload).encode(), done=False)
    talk = converse(overloaded, chunks(start, done=False), protocol="anthropic")
    failure = (await talk.ask("Go.")).failure
    assert (failure.code, failure.status, failure.message) == ("SERVER", 529, "Overloaded")
    assert (await talk.ask()).failure.code == "TRANSPORT"


async def test_responses_are_stateless_and_get_their_encrypted_reasoning_back(converse, model):
    output = [REASONED, spoken("Looking.", phase="commentary"), function("c1")]
    talk = converse(gpt(*output), gpt(spoken("ok")), protocol="responses", effort="low")
    reply = await talk.ask("Go.")
    assert reply.message.content[:2] == (Reasoning(text="hm"), Text(text="Looking."))
    assert (reply.finish, reply.usage) == (
        "tool-calls",
        Usage(input_tokens=4, output_tokens=4, cache_read_tokens=6),
    )
    talk.answer(reply, "walnut")
    await talk.ask()
    first, second = model.requests
    result = {"type": "function_call_output", "call_id": "c1", "output": "walnut"}
    assert second["input"] == [*first["input"], *output, result]
    assert (second.path, second["store"], second["reasoning"]) == ("/v1/responses", False, {"effort": "low"})
    assert second["include"] == ["reasoning.encrypted_content"]
    assert second["tools"] == [{"type": "function", **READ.to_data(), "strict": False}]
    assert first["prompt_cache_key"] == second["prompt_cache_key"]


async def test_responses_that_are_cut_off_or_fail_leave_a_valid_history(converse, model):
    cut = gpt(
        REASONED, function("c1"), status="incomplete", incomplete_details={"reason": "max_output_tokens"}
    )
    overflow = gpt(status="failed", error={"code": "context_length_exceeded", "message": "Too long."})
    talk = converse(cut, overflow, chunks(*gpt(spoken("a")).parts[:-1], done=False), protocol="responses")
    assert (await talk.ask("Go.")).dropped_calls == ("read_file",)
    assert (await talk.ask("Again.")).failure.code == "CONTEXT_WINDOW_EXCEEDED"
    assert [entry["role"] for entry in model.requests[1]["input"]] == ["system", "user", "user"]
    assert (await talk.ask()).failure.code == "TRANSPORT"


async def test_a_session_moves_between_protocols_with_valid_ids_and_no_foreign_state(converse, model):
    odd = {"index": 0, "id": "functions.read:0", "function": {"name": "read file", "arguments": "{}"}}
    kimi = chunks(delta(reasoning_content="private"), delta("tool_calls", tool_calls=[odd]))
    talk = converse(
        kimi, kimi, claude(THINKING, use("t1")), gpt(REASONED, function("t1")), claude(text("z")), "ok"
    )
    for provider in ("chat-completions", "chat-completions", "anthropic", "responses", "anthropic", "mock"):
        talk.config = talk.config.replace(provider=provider, model=f"{provider}-model")
        reply = await talk.ask("Go on.")
        assert reply.failure is None
        talk.answer(reply, "result")
    sent = [json.dumps(request.body) for request in model.requests]
    assert ["private" in body for body in sent] == [False, True, False, False, False, False]
    assert ['"S1"' in body for body in sent] == [False, False, False, False, True, False]
    assert not any('"E"' in body for body in sent)
    assert ["functions.read:0" in body for body in sent] == [False, True, False, False, False, False]
    blocks = blocks_of(model.requests[4])
    uses = [block for block in blocks if block["type"] == "tool_use"]
    ids = [block["id"] for block in uses]
    assert len(set(ids)) == 4 and {block["name"] for block in uses} == {"read_file"}
    assert [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"] == ids
