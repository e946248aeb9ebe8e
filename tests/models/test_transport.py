"""Proxies, and answers of one JSON object to a line."""

import asyncio
import os

import httpx
import httpx2
import pytest

from perdure.activities.model.routes import find_route
from perdure.activities.model.transport import post_stream
from perdure.core.errors import ModelError, SetupError
from perdure.core.http import client, client_of
from perdure.testing import Scripted, raw, say

NDJSON = "application/x-ndjson"


@pytest.fixture
def proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    return monkeypatch.setenv


@pytest.mark.parametrize("library", [httpx, httpx2])
@pytest.mark.parametrize(
    ("name", "value"),
    [("ALL_PROXY", "socks://me:hunter2@127.0.0.1:1"), ("https_proxy", "http://me:hunter2@127.0.0.1:port")],
)
async def test_a_bad_proxy_is_named_and_does_not_affect_this_machine(proxy, model, library, name, value):
    proxy(name, value)
    model.add(say("hi"))
    async with client_of(library) as http:
        assert (await http.post(model.base_url, json={})).status_code == 200
        with pytest.raises(SetupError, match=f"^{name} is not a usable") as raised:
            await http.get("https://models.invalid")
    assert "hunter2" not in str(raised.value)


async def test_a_socks_proxy_carries_all_but_loopback(proxy, model):
    asked = []

    async def serve(reader, writer):
        await reader.readexactly(3)
        writer.write(b"\x05\x00")
        size = (await reader.readexactly(5))[-1]
        asked.append((await reader.readexactly(size + 2))[:-2])
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        proxy("ALL_PROXY", f"socks5://127.0.0.1:{server.sockets[0].getsockname()[1]}")
        model.add(say("hi"))
        async with client() as http:
            assert (await http.post(model.base_url, json={})).status_code == 200
            assert (await http.get("http://models.invalid")).status_code == 204
    assert asked == [b"models.invalid"]


async def lines_of(session):
    route = await find_route(session.services.settings, session.services.registry, session.config)
    async with post_stream(route, "/chat", b"{}", lines=True) as events:
        return [event async for event in events]


async def test_lines_are_read_however_they_are_cut(converse):
    data = '{"a": "é\u2028"}\r\n\n{"b": 2}'.encode()
    reply = Scripted(tuple(bytes([byte]) for byte in data), headers={"Content-Type": NDJSON})
    assert await lines_of(converse(reply)) == [{"a": "é\u2028"}, {"b": 2}]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b'{"a": 1}\n{"error": "the runner stopped"}\n', "SERVER"),
        (b'{"a": 1}\n{"b"', "TRANSPORT"),
        (b"hello\n", "BAD_RESPONSE"),
    ],
)
async def test_a_line_that_is_an_error_or_is_cut_fails(converse, data, code):
    with pytest.raises(ModelError) as raised:
        await lines_of(converse(raw(data, content_type=NDJSON)))
    assert raised.value.failure.code == code
