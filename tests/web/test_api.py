import base64
import io
import json
from urllib.parse import quote

import httpx
from httpx_sse import aconnect_sse
from PIL import Image

from perdure.client.web.problems import answer_error
from perdure.core.messages import Message
from perdure.host.local.stack import StackDown
from perdure.testing import Gate, call, hold, say
from support import stranger as second_user
from support.stored_log import StoredLog
from support.world import unique


async def stream(api, id, last_id=None, **query):
    headers = {"Last-Event-ID": last_id} if last_id else {}
    params = {"follow": False, **query}
    async with aconnect_sse(api, "GET", f"/sessions/{id}/stream", headers=headers, params=params) as source:
        return [message async for message in source.aiter_sse()]


async def test_the_server_needs_its_token_its_own_host_and_its_own_origin(api, web):
    async def code(path="/sessions", **headers):
        return (await api.get(path, headers=headers)).json()["error"]["code"]

    assert (await api.get("/sessions", headers={"Origin": web.origin})).status_code == 200
    assert await code(Authorization="") == "BAD_TOKEN"
    assert await code(Authorization=f"Bearer {web.token[:-1]}") == "BAD_TOKEN"
    assert await code(Authorization=b"Bearer \xe9") == "BAD_TOKEN"
    assert await code(f"/sessions?token={web.token}", Authorization="") == "BAD_TOKEN"
    assert await code(Host="127.0.0.1.example.test") == "BAD_HOST"
    assert await code(Origin="http://127.0.0.1:1") == "BAD_ORIGIN"
    assert await code(Origin="null") == "BAD_ORIGIN"
    async with httpx.AsyncClient(trust_env=False) as stranger:
        assert (await stranger.get(f"{web.origin}/%61pi/sessions")).status_code == 404
        page = await stranger.get(web.origin)
    assert "default-src 'none'" in page.headers["content-security-policy"]
    assert web.token not in page.text
    assert web.origin.startswith("http://127.0.0.1:")


def test_a_second_user_is_refused_even_with_the_token(web):
    request = f"GET /api/sessions HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {web.token}\r\n\r\n"
    answer = second_user.ask(httpx.URL(web.origin).port, request.encode())
    assert answer.startswith(b"HTTP/1.1 403")


async def test_bad_requests_get_an_error_that_names_the_cause(api, world):
    session = await world.start(using=["local"])
    await session.rest()
    own = f"/sessions/{session.id}"
    for method, path, body, status, words in [
        ("GET", "/sessions/nobody/stream", None, 404, "no session 'nobody'"),
        ("POST", "/sessions/nobody/steer", b'{"text": "Hi"}', 404, "no session"),
        ("POST", f"{own}/steer", b"{", 400, "JSON"),
        ("POST", f"{own}/steer", b'{"text": " "}', 400, "empty"),
        ("POST", f"{own}/steer", b'{"txet": "Hi"}', 400, "txet"),
        ("POST", f"{own}/steer", b'{"images": ["aGk="]}', 400, "image 1"),
        ("POST", f"{own}/fork", b'{"at": 99999}', 400, "there is no 99999"),
        ("PATCH", f"{own}/inbox/gone", b'{"text": "Hi"}', 409, "no longer in the queue"),
        ("GET", f"{own}/events?limit=100000", None, 400, "limit"),
        ("GET", f"{own}/request?before=1", None, 400, "no request"),
        ("GET", f"/blobs/{'0' * 32}", None, 404, "0" * 32),
        ("POST", "/sessions", b'{"options": {"permission": "all"}}', 400, "permission"),
        ("GET", "/nothing", None, 404, "Not Found"),
    ]:
        response = await api.request(method, path, content=body)
        assert (response.status_code, words in response.json()["error"]["message"]) == (status, True), path
    assert (await api.get(f"{own}/stream", headers={"Last-Event-ID": "x"})).status_code == 400


async def test_a_stream_resumes_from_its_last_id_and_reports_a_rewind(api, world):
    log = StoredLog(world.store, unique("log"))
    shared = await log.say("one", "two\u2028lines")
    await log.say("dead")
    first = await stream(api, log.id)
    assert [message.event for message in first] == ["event", "event", "event", "status"]
    assert first[1].json()["data"]["content"][0]["text"] == "two\u2028lines"
    assert [message.json().get("seq") for message in await stream(api, log.id, first[0].id)] == [1, 2, None]
    assert [message.event for message in await stream(api, log.id, first[-1].id)] == ["status"]

    log.head = shared
    await log.say("alive", Message.of("more"))
    resumed = [
        (message.event, message.json().get("seq")) for message in await stream(api, log.id, first[-1].id)
    ]
    assert resumed == [("rewind", 2), ("event", 2), ("event", 3), ("status", None)]
    await world.store.remove(log.id)


async def test_the_request_of_a_step_is_what_the_provider_received(api, world, model):
    (world.cwd / "notes.txt").write_text("première ligne\n")
    model.add(call("read", file_path="notes.txt"), "Read it. " * 500, "Second.", "A summary.", "Third.")
    session = await world.run(
        "Read the notes.", using=["persona", "local", "files", "compaction"], context_window=6000
    )
    await session.ask("Again. " * 600)
    done = await api.post(f"/sessions/{session.id}/command", json={"name": "compact"})
    assert done.json()["kind"] == "success"
    await session.ask("Once more.")

    replies, sent = await session.events("assistant/message"), [*model.requests[:3], model.requests[-1]]
    for reply, received in zip(replies, sent, strict=True):
        seen = (await api.get(f"/sessions/{session.id}/request", params={"before": reply.seq})).json()
        messages = [Message.model_validate(each["message"]) for each in seen["messages"]]
        assert [(message.role, message.text) for message in messages] == [
            (message["role"], message["content"] or "") for message in received.messages
        ]
        assert "read" in [tool["name"] for tool in seen["header"]["tools"]]
    assert "A summary." in json.dumps(seen)

    shown = [
        (await api.get(f"/sessions/{session.id}/request", params={"before": event.seq})).json()
        for event in await session.events("assistant/message", "request/side")
    ]
    assert [[send["body"].encode() for send in seen["sends"]] for seen in shown] == [
        [received.data] for received in model.requests
    ]
    summary = [Message.model_validate(each["message"]).text for each in shown[3]["messages"]]
    assert summary == model.requests[3].texts()
    other = (await api.get(f"/sessions/{session.id}/request", params={"before": reply.seq + 999})).json()
    assert (other["sends"], other["messages"][-1]["seq"]) == ([], reply.seq)


async def test_editing_a_queued_message_keeps_its_image_and_an_id_may_hold_a_slash(api, world, model):
    model.add(hold(gate := Gate(), "Hm."), say("Seen."))
    id, picture = world.session(unique("team/é")).id, io.BytesIO()
    Image.new("RGB", (4, 4)).save(picture, "PNG")
    options = world.options | {"preset": world.preset("local")}
    for given in (options, {}):
        started = await api.post(
            "/sessions", json={"id": id, "options": given, "message": {"id": "a", "text": "Go."}}
        )
        assert started.json() == {"id": id}
    await gate.wait()
    own, long = f"/sessions/{quote(id, safe='')}", "word " * 500
    await api.post(
        f"{own}/followup",
        json={"id": "b", "text": long, "images": [base64.b64encode(picture.getvalue()).decode()]},
    )
    session = world.session(id)
    await session.until("agent/inbox/spliced", 3)
    assert (await api.get(f"{own}/inbox/b")).json()["content"][0]["text"] == long
    assert (await api.patch(f"{own}/inbox/b", json={"text": "Look."})).status_code == 204
    await session.when(lambda status: status.inbox[0].text == "Look.")
    gate.release()
    await session.rest()

    _, edited = await session.events("user/message")
    text, image = edited.body.content
    blob = await api.get(f"/blobs/{image.blob.digest}")
    assert (text.text, Image.open(io.BytesIO(blob.content)).size) == ("Look.", (4, 4))
    assert blob.headers["content-type"] == "application/octet-stream"
    assert "Seen." in (await api.get(f"{own}/export")).text
    assert (await api.get("/folders", params={"path": str(world.cwd)[:-2]})).json() == [str(world.cwd)]
    assert (await api.delete(own)).status_code == 204
    assert id not in [listed["id"] for listed in (await api.get("/sessions")).json()]


async def test_a_stopped_stack_is_an_outage_and_not_the_callers_mistake():
    assert (await answer_error(None, StackDown())).status_code == 503
