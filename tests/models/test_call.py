"""One attempt at a request: what is derived from the log, streamed, stored and returned."""

import asyncio
import json
import types
from contextlib import AsyncExitStack

import pytest
from temporalio.activity import ActivityCancellationDetails

from perdure.activities.model import assembly, live, transport
from perdure.activities.model.assembly import Assembly
from perdure.activities.model.hooks import ASSISTANT_STREAM, LLM_STREAM
from perdure.activities.model.live import end_stream
from perdure.activities.views import Views
from perdure.core import blobs
from perdure.core.activity_types import Aside
from perdure.core.errors import ModelError
from perdure.core.extension import adapter, hook
from perdure.core.messages import Image, Message, Reasoning, ReplayState, Text, ToolCall, Usage
from perdure.core.stream import BlockEnd, BlockStart, Finish, Frame, TextDelta, ToolCallDelta, UsageReport
from perdure.testing import Gate, call, calls, chunks, delta, hold, say
from perdure.testing.replies import until


def plugin(name, *functions):
    module = types.ModuleType(name)
    for function in functions:
        function.__module__ = name
        setattr(module, function.__name__, function)
    return module


def assemble(*stream):
    folded = Assembly("id")
    for chunk in stream:
        folded.add(chunk)
    return folded.reply()


def test_blocks_keep_the_order_of_first_appearance_and_the_first_end_wins():
    reply = assemble(
        TextDelta(index=5, text="draft"),
        ToolCallDelta(index=2, name="read", arguments_delta="{}"),
        BlockEnd(index=5, block=Text(text="final")),
        TextDelta(index=5, text="late"),
        BlockEnd(index=5, block=Text(text="later")),
        UsageReport(usage=Usage(input_tokens=1)),
        UsageReport(usage=Usage(input_tokens=2)),
    )
    assert reply.message.content == (Text(text="final"), ToolCall(id="call-2", name="read", arguments="{}"))
    assert (reply.finish, reply.usage) == ("tool-calls", Usage(input_tokens=2))


def test_a_stream_without_a_finish_stops_and_an_unclosed_unknown_block_is_an_error():
    assert assemble(TextDelta(index=0, text="a")).finish == "stop"
    with pytest.raises(ModelError, match="unclosed block of the type 'audio'"):
        assemble(BlockStart(index=0, block_type="audio"))


def test_replay_state_that_does_not_fit_the_blocks_is_discarded():
    finish = Finish(reason="max-tokens", replay_state=ReplayState(adapter="a", blocks=(1, 2)))
    assert assemble(TextDelta(index=0, text="a"), finish).message.replay_state is None


async def test_each_request_extends_the_last_and_a_cold_worker_derives_the_same(converse, model):
    same = {"id": "same", "function": {"name": "read", "arguments": "{}"}}
    twice = chunks(delta("tool_calls", tool_calls=[same | {"index": 0}, same | {"index": 1}]))
    talk = converse(twice, twice, say("a", reasoning="r"), "b", "summary")
    for _ in range(3):
        talk.answer(await talk.ask("Go."), "result")
    last = talk.tell("More.")
    await talk.ask()
    object.__setattr__(talk.services, "views", Views(talk.services.store, talk.services.registry))
    await talk.ask(aside=Aside(through_seq=last.seq, instruction=Message.of("Sum up.")))
    for earlier, later in zip(model.requests, model.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
    ids = [each["id"] for message in model.requests[3].messages for each in message.get("tool_calls", ())]
    assert len(set(ids)) == 4


async def test_an_aside_cuts_the_surface_by_position_and_is_not_shown(converse, model, log_store):
    talk = converse("summary", max_tokens=100)
    first, second = talk.tell("one"), talk.tell("two")
    talk.tell("three")
    talk.tell("ONE", replacing=first)
    await talk.ask(aside=Aside(through_seq=second.seq, instruction=Message.of("Sum up."), max_tokens=8192))
    request = model.requests[0]
    assert (request.texts(), request.tools) == (["Be brief.", "ONE", "two", "Sum up."], ["read_file"])
    assert request["max_tokens"] == 100
    async with log_store.subscribe(talk.id) as channel:
        assert await channel.next(0) == []


@pytest.mark.parametrize(("update", "role"), [(None, "user"), ("append", "system")])
async def test_an_empty_prompt_is_omitted_and_later_instructions_take_a_role_the_route_accepts(
    converse, model, update, role
):
    talk = converse("ok", system="", system_prompt_update=update)
    talk.tell("Go.")
    talk.tell("Tools added: x.", role="developer")
    talk.tell("New prompt.", role="system")
    await talk.ask()
    request = model.requests[0]
    assert [message["role"] for message in request.messages] == ["user", "user", role]
    assert "Tools added: x." in request.texts()[1] and "New prompt." in request.texts()[2]


@pytest.mark.parametrize("protocol", ["chat-completions", "anthropic", "responses"])
async def test_images_reach_a_model_that_sees_and_become_a_note_for_one_that_does_not(
    converse, model, log_store, protocol
):
    stored = {}
    image = Image(media_type="image/png", blob=blobs.keep(b"pixels", stored))
    await log_store.put_blobs(stored)
    talk = converse(calls(call("look"), call("look")), "", "", protocol=protocol, accepts_images=False)
    talk.tell("See.", image)
    talk.config = talk.config.replace(provider="chat-completions")
    talk.answer(await talk.ask(), "Here.", image)
    for provider in (protocol, "mock"):
        talk.config = talk.config.replace(provider=provider)
        await talk.ask()
    seeing, blind = (json.dumps(request.body) for request in model.requests[1:])
    assert (seeing.count("cGl4ZWxz"), blind.count("cGl4ZWxz"), blind.count("An image is left out")) == (
        3,
        0,
        3,
    )


async def test_a_large_reply_travels_as_a_preview_and_is_sent_back_whole(converse, model, log_store):
    content = "é" * 1_500_000
    talk = converse(call("write", path="big.txt", content=content), "ok")
    reply = await talk.ask("Go.")
    assert len(reply.to_json()) < 20_000
    talk.answer(reply, "written")
    await talk.ask()
    sent = model.requests[1].messages[2]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(sent)["content"] == content


async def test_a_reply_or_an_event_past_the_limit_fails_without_waiting_for_its_end(converse, monkeypatch):
    monkeypatch.setattr(assembly, "MAX_CONTENT_BYTES", 1000)
    monkeypatch.setattr(transport, "MAX_EVENT_BYTES", 5000)
    talk = converse(hold(Gate(), "x" * 1001), chunks(b"data: " + b"x" * 5001, Gate()))
    assert [(await talk.ask("Go.")).failure.code for _ in range(2)] == ["TOO_LARGE"] * 2


async def test_tokens_are_live_before_the_reply_ends_and_a_cut_stream_is_stored_packed(converse, log_store):
    seen = []

    @hook(ASSISTANT_STREAM)
    def broken(ctx, frame):
        raise RuntimeError("ignored")

    @hook(ASSISTANT_STREAM)
    async def watch(ctx, frame):
        seen.append((ctx.entry.id, frame.kind))

    gate = Gate()
    rest = chunks(*[delta(content="!")] * 300, delta("length"))
    talk = converse(hold(gate, "Hello", then=rest), plugins=[plugin("watcher", broken, watch)])
    frames = []
    async with asyncio.timeout(60), log_store.subscribe(talk.id) as channel:
        asking = asyncio.create_task(talk.ask("Go."))
        while len(frames) < 2:
            frames += await channel.next(1)
        assert frames[1].chunks == (TextDelta(index=0, text="Hello"),)
        await until(lambda: "Hello" in talk.heartbeats, 60, "a heartbeat")
        gate.release()
        reply = await asking
        await end_stream(talk.services, talk.id, talk.head, talk.logged)
        while frames[-1].kind != "end":
            frames += await channel.next(1)
    assert {(frame.stream, frame.turn, frame.step) for frame in frames} == {(reply.message.id, 1, 1)}
    assert seen[0] == ("watcher", "start") and seen[-1] == ("watcher", "end") and len(seen) < 150
    assert json.loads(await log_store.get_blob(reply.stream.digest)) == [
        {"type": "text-delta", "index": 0, "text": "Hello" + "!" * 300},
        {"type": "finish", "reason": "max-tokens"},
    ]


async def test_a_reply_is_published_only_once_someone_follows_who_then_gets_all_of_it(converse, log_store):
    gate = Gate()
    talk = converse("Unseen.", hold(gate, "Hello", then=chunks(delta("stop"))))
    await talk.ask("Go.")
    await end_stream(talk.services, talk.id, talk.head, talk.logged)
    asking = asyncio.create_task(talk.ask("Again."))
    await until(lambda: "Hello" in talk.heartbeats, 60, "the reply to begin")
    stored = await log_store.backend.live.read(lambda sql: sql.rows("SELECT session FROM frames"))
    assert (talk.id,) not in stored
    frames = []
    async with asyncio.timeout(60), log_store.subscribe(talk.id) as channel:
        while len(frames) < 2:
            frames += await channel.next()
    assert (frames[0].kind, frames[1].chunks) == ("start", (TextDelta(index=0, text="Hello"),))
    gate.release()
    await asking


async def test_an_image_is_read_from_the_store_once_while_the_worker_has_room_for_it(
    converse, model, log_store, monkeypatch
):
    stored, reads, read = {}, [], log_store.get_blob
    images = [Image(media_type="image/png", blob=blobs.keep(data, stored)) for data in (b"pixels", b"others")]
    await log_store.put_blobs(stored)
    monkeypatch.setattr(log_store, "get_blob", lambda digest: reads.append(digest) or read(digest))
    talk = converse(*"abcd", accepts_images=True)
    talk.tell("See.", images[0])
    await talk.ask()
    await talk.ask("Again.")
    assert reads.count(images[0].blob.digest) == 1
    monkeypatch.setattr("perdure.activities.model.request.MAX_IMAGE_BYTES", 8)
    talk.tell("And this.", images[1])
    await talk.ask()
    await talk.ask("Again.")
    assert reads.count(images[0].blob.digest) == 2
    assert ["cGl4ZWxz" in json.dumps(request.messages) for request in model.requests] == [True] * 4


async def test_the_more_followed_replies_a_worker_streams_the_less_often_each_sends_a_frame(log_store):
    async with AsyncExitStack() as streams:
        for number, session in enumerate(["few"] * 50 + ["many"] * 100):
            start = Frame(kind="start", stream=f"busy-{number}", turn=1, step=1)
            await streams.enter_async_context(live.broadcast(log_store, session, start, []))
        assert live.batch_seconds() < 0.1
        await streams.enter_async_context(log_store.subscribe("few"))
        await until(lambda: live.batch_seconds() == 0.5, 60, "fifty streams to share the writes")
        await streams.enter_async_context(log_store.subscribe("many"))
        await until(lambda: live.batch_seconds() == 1, 60, "the slowest pace")
    await until(lambda: live.batch_seconds() == 0.02, 60, "the last frames")


@pytest.mark.parametrize("requested", [True, False])
async def test_only_a_requested_cancel_returns_the_text_so_far(converse, requested):
    gate = Gate()
    fragment = {"index": 0, "id": "c", "function": {"name": "write", "arguments": '{"pa'}}
    talk = converse(
        chunks(delta(reasoning_content="hm"), delta(content=" "), delta(tool_calls=[fragment]), gate)
    )
    asking = asyncio.create_task(talk.ask("Go."))
    await until(lambda: 'hm {"pa' in talk.heartbeats, 60, "the partial reply")
    talk.activity.cancel(
        ActivityCancellationDetails(cancel_requested=requested, worker_shutdown=not requested)
    )
    if requested:
        reply = await asking
        assert (reply.finish, reply.message.content) == ("aborted", (Reasoning(text="hm"),))
    else:
        with pytest.raises(asyncio.CancelledError):
            await asking
    await until(gate.abandoned.is_set, 60, "the connection to close")


async def test_middleware_wraps_the_adapter_outermost_first_and_its_exception_is_fatal(converse, model):
    @hook(LLM_STREAM)
    async def shout(ctx, request, next):
        async for chunk in next():
            yield chunk.replace(text=chunk.text.upper()) if chunk.type == "text-delta" else chunk

    @hook(LLM_STREAM)
    async def sign(ctx, request, next):
        async for chunk in next(request):
            if chunk.type == "text-delta" and chunk.text == "fail":
                raise RuntimeError("refused")
            yield chunk.replace(text=f"{chunk.text} {ctx.entry.id}") if chunk.type == "text-delta" else chunk

    gate = Gate()
    talk = converse(
        "hi", hold(gate, "fail"), chunks(done=False), plugins=[plugin("a", shout), plugin("b", sign)]
    )
    assert (await talk.ask("Go.")).message.text == "HI B"
    fatal = await talk.ask("Go.")
    assert (fatal.fatal, fatal.failure.message) == (True, "b: refused")
    await until(gate.abandoned.is_set, 60, "the connection to close")
    passing = await talk.ask()
    assert (passing.fatal, passing.failure.code) == (None, "TRANSPORT")


async def test_a_plugins_adapter_is_found_by_protocol_and_its_exception_is_a_returned_failure(converse):
    @adapter("echo")
    async def echo(request):
        yield TextDelta(index=0, text=str(1 / int(request.items[-1].message.text)))

    talk = converse(protocol="echo", plugins=[plugin("echoing", echo)])
    assert (await talk.ask("2")).message.text == "0.5"
    reply = await talk.ask("0")
    assert (reply.fatal, reply.failure.message) == (None, "division by zero")
    missing = (await converse(protocol="absent").ask("Go.")).failure
    assert missing.code == "NO_ADAPTER" and "chat-completions" in missing.message


@pytest.mark.parametrize("chunk", ["text", BlockEnd(index=0, block=Text.model_construct(text="\ud83d"))])
async def test_a_chunk_that_cannot_be_stored_fails_the_attempt_and_not_the_activity(converse, chunk):
    @adapter("faulty")
    async def faulty(request):
        yield chunk

    reply = await converse(protocol="faulty", plugins=[plugin("faulty", faulty)]).ask("Go.")
    assert (reply.finish, reply.stream) == ("error", None)
