"""Streams that real servers send, and the faults that other clients had with them."""

import json
from pathlib import Path

import pytest

from perdure.core.messages import Reasoning, Text, Usage
from perdure.testing import Scripted, call, calls, chunks, delta, raw, say

WIRE = Path(__file__).parent / "wire"


def fragment(index=0, id=None, name=None, arguments="", finish=None, **more):
    wire = {"id": id, "function": {"name": name, "arguments": arguments}, **more}
    return delta(finish, tool_calls=[wire | ({} if index is None else {"index": index})])


def bytewise(body):
    return Scripted(tuple(bytes([byte]) for byte in body))


def outline(reply):
    return [(b.name, json.loads(b.arguments)) if b.type == "tool-call" else b for b in reply.message.content]


def read(path):
    return ("read_file", {"path": path})


CAPTURES = {
    "text": ("stop", [Text(text="The capital of France is Paris.")], 45),
    "tool_call": ("tool-calls", [read("notes.txt")], 204),
    "parallel_tool_calls": ("tool-calls", [read("a.txt"), read("b.txt")], 229),
    "tool_result": ("stop", [Text(text="The code word from the notes.txt file is walnut.")], 241),
    "reasoning_only": ("stop", [Reasoning(text="One plus one makes two.")], 54),
    "length_mid_tool_call": ("max-tokens", [], 241),
}
SERVED = [("openai", "chat-completions"), ("anthropic", "anthropic")]


@pytest.mark.parametrize("name", CAPTURES)
@pytest.mark.parametrize(("prefix", "protocol"), SERVED)
async def test_a_captured_stream_reads_the_same_whole_with_crlf_and_byte_by_byte(
    converse, prefix, protocol, name
):
    body = (WIRE / f"{prefix}_{name}.response.sse").read_bytes()
    for served in (raw(body), raw(b"\xef\xbb\xbf" + body.replace(b"\n", b"\r\n")), bytewise(body)):
        reply = await converse(served, protocol=protocol).ask("Go.")
        assert (reply.finish, outline(reply), reply.usage.total_tokens) == CAPTURES[name]
        assert reply.dropped_calls == (("write_file",) if reply.finish == "max-tokens" else None)


@pytest.mark.parametrize(("prefix", "protocol"), SERVED)
async def test_captured_reasoning_comes_before_the_answer(converse, prefix, protocol):
    reply = await converse(
        raw((WIRE / f"{prefix}_reasoning.response.sse").read_bytes()), protocol=protocol
    ).ask("?")
    thought, answer = reply.message.content
    assert (thought.type, answer.type) == ("reasoning", "text")
    assert "User asked" in thought.text and answer.text.endswith("The answer to this question is 5.")


@pytest.mark.parametrize(
    ("name", "protocol", "code"),
    [
        ("openai_context_overflow.response.400", "chat-completions", "CONTEXT_WINDOW_EXCEEDED"),
        ("anthropic_context_overflow.response.400", "anthropic", "CONTEXT_WINDOW_EXCEEDED"),
        ("openai_truncated_args_in_history.response.500", "chat-completions", "INVALID_REQUEST"),
    ],
)
async def test_a_captured_error_gets_its_code(converse, name, protocol, code):
    served = raw((WIRE / f"{name}.json").read_bytes(), status=int(name[-3:]), content_type="application/json")
    assert (await converse(served, protocol=protocol).ask("Go.")).failure.code == code


async def test_a_unicode_line_separator_is_text(converse):
    body = 'data: {"choices":[{"delta":{"content":"a\u2028b"},"finish_reason":"stop"}]}\n\n'.encode()
    for served in (raw(body), bytewise(body)):
        assert (await converse(served).ask("Go.")).message.text == "a\u2028b"


async def test_an_escaped_surrogate_pair_is_one_character_and_half_of_one_is_an_error(converse):
    served = chunks(delta("stop", content="a\ud83d\ude00b"))
    assert (await converse(served).ask("Go.")).message.text == "a😀b"
    for half in ("a\ud83d", "\ude00b"):
        failure = (await converse(chunks(delta(content=half), delta("stop"))).ask("Go.")).failure
        assert failure.code == "BAD_RESPONSE" and "hex escape" in failure.message


async def test_comments_and_chunks_without_choices_are_harmless_and_cached_tokens_are_counted_apart(converse):
    usage = {"prompt_tokens": 5, "completion_tokens": 3, "prompt_cache_hit_tokens": 4}
    usage["completion_tokens_details"] = {"reasoning_tokens": 2}
    parts = (b"id: 1\n: PROCESSING\n\n", {"choices": []}, {}, delta("stop", content="hi"))
    reply = await converse(chunks(*parts, {"choices": [], "usage": usage})).ask("Go.")
    assert reply.message.text == "hi"
    assert reply.usage == Usage(input_tokens=1, output_tokens=3, cache_read_tokens=4, reasoning_tokens=2)


async def test_an_empty_id_or_name_on_a_later_fragment_changes_nothing(converse):
    served = chunks(
        fragment(0, "c1", "read"), fragment(0, None, None, "{"), fragment(0, "", "", "}", "tool_calls")
    )
    (only,) = (await converse(served).ask("Go.")).message.content
    assert (only.id, only.name, only.arguments) == ("c1", "read", "{}")


@pytest.mark.parametrize(("index", "ids"), [(0, ("c1", "c2")), (None, ("c1", "c2")), (None, ("", ""))])
async def test_calls_that_share_an_index_or_have_none_stay_apart(converse, index, ids):
    served = chunks(
        fragment(index, ids[0], "read", '{"p":1}'), fragment(index, ids[1], "read", '{"p":2}', "stop")
    )
    reply = await converse(served).ask("Go.")
    assert (reply.finish, outline(reply)) == ("tool-calls", [("read", {"p": 1}), ("read", {"p": 2})])
    assert [each.id for each in reply.message.tool_calls] == [ids[0] or "call-0", ids[1] or "call-1"]


async def test_interleaved_fragments_join_by_index(converse):
    first = (fragment(0, "a", "read", '{"p":'), fragment(1, "b", "read", '{"p":'))
    reply = await converse(chunks(*first, fragment(0, "a", "read", "1}"), fragment(1, arguments="2}"))).ask(
        "Go."
    )
    assert outline(reply) == [("read", {"p": 1}), ("read", {"p": 2})]


async def test_a_thought_signature_goes_back_with_its_call(converse, model):
    extra = {"google": {"thought_signature": "S"}}
    talk = converse(chunks(fragment(None, "c1", "read", "{}", extra_content=extra), delta("stop")), "ok")
    talk.answer(await talk.ask("Go."), "text")
    await talk.ask()
    assert model.requests[1].messages[2]["tool_calls"][0]["extra_content"] == extra


async def test_an_error_inside_a_200_keeps_its_message(converse):
    served = chunks({"choices": [], "error": {"code": 502, "message": "upstream unavailable"}})
    failure = (await converse(served).ask("Go.")).failure
    assert (failure.code, failure.status, failure.message) == ("SERVER", 502, "upstream unavailable")


async def test_a_stream_needs_a_finish_reason_or_done_and_an_empty_reason_is_none(converse):
    part = delta("", content="a")
    for cut in (chunks(part, done=False), chunks(part, b'data: {"choices":[{"del', done=False)):
        reply = await converse(cut).ask("Go.")
        assert (reply.failure.code, reply.message.content) == ("TRANSPORT", ())
    assert (await converse(chunks(part)).ask("Go.")).message.text == "a"
    assert (
        await converse(chunks(part, delta("stop", content="b"), done=False)).ask("Go.")
    ).message.text == "ab"


async def test_arguments_that_are_not_json_are_logged_as_written_and_never_sent_back(converse, model):
    talk = converse(chunks(fragment(0, "c1", "write", '{"text":"ab', "tool_calls")), "ok")
    reply = await talk.ask("Go.")
    assert reply.message.tool_calls[0].arguments == '{"text":"ab'
    talk.answer(reply, "invalid arguments", is_error=True)
    await talk.ask()
    assert model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_call_that_used_the_whole_cap_counts_as_cut_off(converse):
    reply = await converse(calls(call("write"), text="Writing.", usage=(9, 50)), max_tokens=50).ask("Go.")
    assert (reply.finish, outline(reply), reply.dropped_calls) == (
        "max-tokens",
        [Text(text="Writing.")],
        ("write",),
    )


@pytest.mark.parametrize(
    ("field", "thought"),
    [("reasoning", "hm"), ("reasoning_content", "look first"), ("reasoning_content", "")],
)
async def test_reasoning_goes_back_in_every_later_request_under_its_own_name(converse, model, field, thought):
    thinking = (delta(**{field: ""}), delta(**{field: thought}))
    talk = converse(chunks(*thinking, fragment(0, "c1", "read", "{}", "tool_calls")), "4", "5")
    reply = await talk.ask("Go.")
    assert [block.text for block in reply.message.content[:-1]] == ([thought] if thought else [])
    talk.answer(reply, "text")
    await talk.ask()
    await talk.ask("More.")
    for request in model.requests[1:]:
        assert (request.messages[2][field], request.messages[2]["content"]) == (thought, "")
    assert set(model.requests[2].messages[4]) == {"role", "content"}


async def test_reasoning_details_go_back_whole_and_in_order(converse, model):
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "data": "X", "index": 1}
    pieces = [text | {"text": "a"}, text | {"text": "b"}, text | {"signature": "S"}, sealed]
    talk = converse(
        chunks(*(delta(reasoning_details=[each]) for each in pieces), delta("stop", content="4")), "ok"
    )
    await talk.ask("Go.")
    await talk.ask("More.")
    assert model.requests[1].messages[2]["reasoning_details"] == [
        text | {"text": "ab", "signature": "S"},
        sealed,
    ]


async def test_deepseek_gets_the_reasoning_field_even_on_another_models_replies(converse, model):
    talk = converse("first", "second", dialect="deepseek")
    talk.config = talk.config.replace(provider="chat-completions", model="other")
    await talk.ask("Go.")
    talk.config = talk.config.replace(provider="mock", model="m")
    await talk.ask("More.")
    assert model.requests[1].messages[2]["reasoning_content"] == ""


@pytest.mark.parametrize(
    ("dialect", "effort", "expected"),
    [
        (None, "low", {"max_tokens": 9, "reasoning_effort": "low"}),
        ("openai", "off", {"max_completion_tokens": 9, "reasoning_effort": "none"}),
        ("deepseek", "off", {"max_tokens": 9, "thinking": {"type": "disabled"}}),
        ("deepseek", "max", {"max_tokens": 9, "thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("openrouter", "high", {"max_tokens": 9, "reasoning": {"effort": "high"}}),
    ],
)
async def test_each_dialect_names_the_cap_and_the_effort_its_own_way(
    converse, model, dialect, effort, expected
):
    await converse("ok", dialect=dialect, effort=effort, max_tokens=9, body={"top_k": 3}).ask("Go.")
    common = {"model": "m", "stream": True, "stream_options": {"include_usage": True}, "top_k": 3}
    assert {
        k: v for k, v in model.requests[0].body.items() if k not in ("messages", "tools")
    } == common | expected


async def test_claude_is_asked_to_cache_when_it_is_reached_through_openrouter(converse, model):
    talk = converse("ok", dialect="openrouter")
    talk.config = talk.config.replace(model="anthropic/claude-opus-5.5")
    await talk.ask("Go.")
    assert model.requests[0]["cache_control"] == {"type": "ephemeral"}


@pytest.mark.parametrize(
    ("served", "code"),
    [
        (say(""), "EMPTY_RESPONSE"),
        (say("some", finish="content_filter"), "CONTENT_FILTER"),
        (say("some", finish="insufficient_system_resource"), "SERVER"),
        (chunks(b"data: nonsense\n\n"), "BAD_RESPONSE"),
    ],
)
async def test_an_ending_that_is_no_answer_is_a_failure(converse, served, code):
    reply = await converse(served).ask("Go.")
    assert (reply.finish, reply.failure.code) == ("error", code)
