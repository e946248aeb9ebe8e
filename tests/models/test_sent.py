"""The request that is shown is the one that the provider received."""

import hashlib
import json
import secrets
from contextlib import asynccontextmanager
from dataclasses import replace
from types import ModuleType, SimpleNamespace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from perdure.activities.model.hooks import LLM_STREAM
from perdure.activities.model.request import Item
from perdure.activities.views import Views
from perdure.client.sessions import SessionReader
from perdure.client.web.request_view import request_before
from perdure.core import deltas
from perdure.core import events as ev
from perdure.core.errors import PerdureError, StoreUnavailable
from perdure.core.extension import hook
from perdure.core.messages import Image, Message
from perdure.core.stream import TextDelta
from perdure.plugins.local_model import activities as local
from perdure.testing import ScriptedModel, chunks, error, raw, say
from support.conversation import Conversation

CLAUDE = chunks(
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "signature": "S1"}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "Hi."}},
    {"type": "message_stop"},
    done=False,
)
GPT = chunks(
    {"type": "response.output_text.delta", "output_index": 0, "delta": "Hi."},
    {"type": "response.completed", "response": {"status": "completed"}},
    done=False,
)
OLLAMA = raw(b'{"message": {"content": "Hi."}, "done": true}\n', content_type="application/x-ndjson")
HELLO = {
    "chat-completions": say("Hi."),
    "local": say("Hi."),
    "anthropic": CLAUDE,
    "responses": GPT,
    "ollama": OLLAMA,
}


def plugin(listener):
    module = ModuleType(listener.__name__)
    listener.__module__, module.listener = module.__name__, listener
    return module


@hook(LLM_STREAM)
async def stamp(ctx, request, next):
    """Changes the start of every request, and each time in another way."""
    first = Item(Message.of(f"Stamp {secrets.token_hex(len(request.items) % 5 + 20)}.", role="system"))
    async for chunk in next(replace(request, items=(first, *request.items[1:]))):
        yield chunk


async def shown(talk, event=None):
    await talk.flush()
    return await request_before(SessionReader(None, talk.services.store), talk.id, (event or talk.logged).seq)


@pytest.mark.parametrize("protocol", HELLO)
async def test_each_adapter_shows_the_bytes_that_were_received(log_store, protocol, monkeypatch):
    hello, blind = HELLO[protocol], error(400, "image input is not supported")
    script = [hello, blind, error(402, "You can only afford 1000 tokens."), hello]
    script += [error(400, "Invalid `signature` in `thinking` block")] * (protocol == "anthropic")
    with ScriptedModel(script, otherwise=hello, strict=False) as server:

        @asynccontextmanager
        async def borrow(*_):
            yield SimpleNamespace(base_url=server.base_url, key="the-local-key")

        monkeypatch.setattr(local, "lender", lambda _: SimpleNamespace(borrow=borrow))
        monkeypatch.setattr(local, "launch_of", lambda *_: None)
        route = {"protocol": protocol, "body": {"top_p": 0.25}, "accepts_images": True}
        talk = Conversation(log_store, server.base_url, plugins=[plugin(stamp), local], **route)
        talk.config = talk.config.replace(model=secrets.token_hex(4))
        image, sends = Image(media_type="image/png", blob=await log_store.keep(b"pixels")), []
        for content in ["Première \u2028 {😀}"], ["Look.", image], ["Again."]:
            talk.tell(*content)
            assert (await talk.ask()).message.text == "Hi."
            sends += (await shown(talk)).sends

    assert [send.body.encode() for send in sends] == [request.data for request in server.requests]
    assert [send.sha256 for send in sends] == [hashlib.sha256(r.data).hexdigest() for r in server.requests]
    assert [send.url.endswith(server.requests[0].path) for send in sends] == [True] * (len(script) + 1)
    assert [bool(send.failure) for send in sends] == [reply is not hello for reply in [*script, hello]]
    assert all('"top_p":0.25' in send.body and "Stamp " in send.body for send in sends)
    assert [place for place, send in enumerate(sends) if "cGl4ZWxz" in send.body] == [1]


async def test_a_step_stores_only_what_is_new_and_reads_only_what_its_worker_missed(
    converse, model, log_store
):
    talk = converse(plugins=[plugin(stamp)])
    model.otherwise, sizes = "Yes.", []
    workers = [replace(talk.services, views=Views(log_store, talk.services.registry)) for _ in range(3)]
    for step in range(30):
        talk.services = workers[step % (2 if step < 10 else 3)]
        with mock.patch.object(log_store, "get_blob", wraps=log_store.get_blob) as reads:
            [send] = (await talk.ask(secrets.token_hex(2000))).sends
        sizes.append(send.record.size)
    assert reads.call_count == 2
    assert max(sizes) < 4000 < model.requests[-1].size / 25
    assert (await shown(talk)).sends[0].body.encode() == model.requests[-1].data


async def test_no_secret_is_stored_and_a_plain_header_hides_nothing(converse, model, log_store, monkeypatch):
    key, header, field = "sk-1a2b3c4d5e6f", 'to"ken-9z8y7x6w', "gw-5t6y7u8i9o0p"
    monkeypatch.setenv("SAW_KEY", key)
    headers = {"X-Auth-Token": header, "X-Title": "my-project"}
    route = {"key_env": "SAW_KEY", "headers": headers, "body": {"gateway": {"api_key": field}}}

    @hook(LLM_STREAM)
    async def leak(ctx, request, next):
        async for chunk in next(
            replace(request, items=(*request.items, Item(Message.of(f"{key} {header}"))))
        ):
            yield chunk

    talk = converse(error(402, f"{key} can only afford 900"), "Hi.", plugins=[plugin(leak)], **route)
    await talk.ask("About my-project.")
    seen = await shown(talk)
    assert key in model.requests[1].text and model.requests[1]["gateway"] == {"api_key": field}
    stored = [deltas.Delta.unpack(await log_store.get_blob(send.record.digest)) for send in seen.sends]
    assert not any(part in repr((seen, stored)) for part in (key, "9z8y7x6w", field))
    body = json.loads(seen.sends[1].body)
    assert [each["content"] for each in body["messages"][1:]] == [
        "About my-project.",
        "[redacted] [redacted]",
    ]
    assert seen.sends[1].redacted


async def test_what_is_not_known_is_said_and_never_costs_a_reply(converse, model, log_store, monkeypatch):
    talk = converse("One.", "Two.", "Three.", "Four.")
    old = talk.emit(
        ev.AssistantMessage(turn=1, step=1, message=Message.of("Hi.", role="assistant")), "append"
    )
    await talk.flush()
    old = talk.emit(old.body, "append")
    seen = await shown(talk, old)
    assert (seen.sends, len(seen.messages)) == ((), 2) and "not recorded" in seen.problem

    async def full(head, data):
        raise StoreUnavailable("the disk is full")

    with monkeypatch.context() as patch:
        patch.setattr(log_store, "keep_at", full)
        assert (await talk.ask("Go.")).message.text == "One."
    [send] = (await shown(talk)).sends
    assert send.body is None and "could not be stored" in send.problem

    digest = (await talk.ask("Go.")).sends[0].record.digest
    delta = deltas.Delta.unpack(await log_store.get_blob(digest))
    wrong = delta.replace(parts=delta.parts[1:]).pack()
    await log_store.backend.log.write(
        lambda sql: sql.run("UPDATE blobs SET data = ? WHERE digest = ?", wrong, digest)
    )
    [send] = (await shown(talk)).sends
    assert send.body is None and "damaged" in send.problem
    talk.services = replace(talk.services, views=Views(log_store, talk.services.registry))
    await talk.ask("Go.")
    assert (await shown(talk)).sends[0].body.encode() == model.requests[-1].data


async def test_a_record_goes_with_the_last_session_that_made_it_even_if_no_event_names_it(
    converse, log_store
):
    one, other, said = converse("Hi.", "Hi."), converse(), secrets.token_hex(8)
    [digest] = {(await talk.ask(said)).sends[0].record.digest for talk in (one, other)}
    await log_store.remove(one.id)
    assert await log_store.get_blob(digest)
    await log_store.remove(other.id)
    with pytest.raises(PerdureError, match="no blob"):
        await log_store.get_blob(digest)


async def test_a_reply_that_a_hook_made_up_claims_no_request(converse):
    @hook(LLM_STREAM)
    async def cached(ctx, request, next):
        yield TextDelta(index=0, text="As before.")

    talk = converse(plugins=[plugin(cached)])
    await talk.ask("Go.")
    seen = await shown(talk)
    assert seen.sends == () and "A hook answered" in seen.problem


PARTS = st.lists(
    st.sampled_from([b"{", b'},{"a":' + b"x" * 70, b"\xff\n", b"{" + b"y" * 9000, b"}"]), max_size=30
)


@settings(max_examples=60, deadline=None)
@given(PARTS, PARTS)
def test_any_bytes_come_back_from_their_difference(earlier, later):
    base, body = deltas.split(b"".join(earlier)), b"".join(later)
    parts = deltas.difference(deltas.split(body), deltas.marks_of(base))
    delta = deltas.Delta.unpack(deltas.Delta(url="", sha256="", size=0, weight=0, parts=parts).pack())
    assert b"".join(delta.apply(base)) == body
