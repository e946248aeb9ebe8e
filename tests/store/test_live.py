import asyncio

import pytest

from perdure.core.stream import Frame
from perdure.store import live
from support.stored_log import StoredLog


def frame(kind, stream="m1", text=None):
    return Frame(kind=kind, stream=stream, turn=1, step=1, text=text)


async def streaming_now(store, session="a"):
    async with store.subscribe(session) as subscription:
        return await subscription.next()


@pytest.mark.parametrize("writer", ["the same store", "another connection"])
async def test_a_subscriber_gets_each_frame_once_and_wakes_when_the_head_moves(store, opened, url, writer):
    other = store if writer == "the same store" else await opened(url)
    async with store.subscribe("a") as subscription, asyncio.timeout(60):
        assert await subscription.next() == []
        sent, got = [frame("start"), *(frame("chunks", text=f"\0{n}") for n in range(20)), frame("end")], []
        await other.publish("b", [frame("start", "elsewhere")])
        for each in sent:
            await other.publish("a", [each])
        while len(got) < len(sent):
            got += await subscription.next()
        assert got == sent

        log = StoredLog(other)
        for _ in range(3):
            waiting = asyncio.create_task(subscription.next())
            while (await asyncio.wait([waiting], timeout=0.05))[0]:
                assert waiting.result() == []
                waiting = asyncio.create_task(subscription.next())
            await log.say("moved")
            assert await waiting == []
        assert await subscription.next(0.01) == []


async def test_a_late_subscriber_gets_only_what_is_streaming_now(store):
    await store.publish("a", [frame("start"), frame("chunks", text="from a lost worker")])
    await store.publish("a", again := [frame("start", "m2"), frame("chunks", "m2")])
    assert await streaming_now(store) == again
    await store.publish("a", [frame("end", "m2"), output := frame("output", "call", "ls")])
    assert await streaming_now(store) == [output]
    await store.remove("a")
    assert await streaming_now(store) == []


async def test_frames_do_not_pile_up(store, monkeypatch):
    await store.publish("a", [frame("start")])
    for n in range(60):
        await store.publish("a", [frame("chunks", text=f"{n:100000}")])
    start, *kept = await streaming_now(store)
    assert start.kind == "start"
    assert [int(each.text) for each in kept] == list(range(60 - len(kept), 60))
    assert 40 <= len(kept) <= 45

    monkeypatch.setattr(live, "FINISHED_MS", -1000)
    await store.publish("b", [frame("start")])
    await store.publish("a", [frame("end")])
    assert await store.backend.live.read(lambda sql: sql.rows("SELECT session FROM frames")) == [("b",)]
