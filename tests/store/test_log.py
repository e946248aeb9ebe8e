import asyncio

import pytest

from perdure.core.blobs import keep
from perdure.core.errors import PerdureError
from perdure.core.messages import Message, Text
from perdure.core.segments import Head, Segment
from perdure.store import branches
from support.stored_log import StoredLog, texts


def citing(data, blobs):
    return Message(content=(Text(text="preview", blob=keep(data, blobs)),))


async def code_of(awaitable):
    with pytest.raises(PerdureError) as caught:
        await awaitable
    return caught.value.code


async def test_what_is_appended_reads_back_and_repeating_it_is_harmless(store):
    log = StoredLog(store, "it's ? 100%")
    first = await log.say("nul \0 and 日本語", "b")
    earlier = log.last_append
    assert first == earlier[1].head
    head = await log.say("c")
    assert await store.append(*earlier) == first
    assert await store.append(*log.last_append) == head
    header, _, writer, status, _ = log.last_append
    stored = await store.session(log.id)
    assert (stored.header, stored.head, stored.writer, stored.status) == (header, head, writer, status)
    assert await texts(store, head) == ["nul \0 and 日本語", "b", "c"]
    assert await texts(store, head, start=3) == []
    assert await store.session("other") is None


async def test_the_head_moves_only_forward_by_run_then_history_length_then_seq(store):
    log = StoredLog(store)
    root = await log.say("root")

    async def moves(run, history_length, *said):
        log.head, log.run, log.history_length = root, run, history_length - 1
        return await log.say(*said) == (await store.session("a")).head

    assert await moves("run-1", 5, "a", "b")
    assert not await moves("run-1", 5, "shorter")
    assert not await moves("run-1", 4, "c", "d", "e")
    assert await moves("run-1", 6, "f")
    assert await moves("reset", 2, "g")
    assert not await moves("run-1", 99, "from a paused worker")


async def test_sessions_are_listed_most_recent_first(store):
    for id in "abc":
        await StoredLog(store, id).say(id)
    assert [each.header.id for each in await store.sessions()] == ["c", "b", "a"]
    assert [each.header.id for each in await store.sessions(limit=1)] == ["c"]


async def test_a_hundred_appends_at_once_succeed_though_one_among_them_is_bad(store):
    logs = [StoredLog(store, str(n)) for n in range(100)]
    logs[50].head = Head(digest="0" * 32, seq=3)
    heads = await asyncio.gather(*(log.say(log.id) for log in logs), return_exceptions=True)
    assert heads.pop(50).code == "UNKNOWN_HEAD"
    assert {each.head for each in await store.sessions()} == set(heads)


async def test_a_segment_with_a_gap_and_a_point_outside_the_log_are_refused(store):
    log = StoredLog(store)
    head = await log.say("a")
    header, _, *rest = log.last_append
    log.head = head.replace(seq=5)
    assert await code_of(log.say("b")) == "INVALID_SEGMENT"
    assert await code_of(store.append(header, Segment(events=()), *rest)) == "INVALID_SEGMENT"
    assert await code_of(store.seek(head, 1)) == "UNKNOWN_SEQ"
    assert await code_of(texts(store, log.head)) == "UNKNOWN_HEAD"
    assert await code_of(store.get_blob("0" * 32)) == "UNKNOWN_BLOB"


async def test_a_read_decodes_a_bounded_page_at_a_time_and_nothing_outside_its_range(store, monkeypatch):
    log = StoredLog(store)
    for n in range(12):
        await log.say(str(n % 10) * 300_000)
    decoded, decode = [], branches.decode
    monkeypatch.setattr(branches, "decode", lambda *given: decoded.append(1) or decode(*given))
    events = store.read(log.head)
    await anext(events)
    assert len(decoded) == 4
    assert [event.seq async for event in events] == list(range(1, 12))
    decoded.clear()
    assert [text[0] for text in await texts(store, log.head, start=8, stop=10)] == ["8", "9"]
    assert len(decoded) == 2


async def test_collection_takes_only_what_is_old_and_unused(store):
    log, blobs = StoredLog(store), {}
    root = await log.say(citing(b"cited", blobs), blobs=blobs)
    dead = await log.say(citing(b"dead", blobs), blobs=blobs)
    log.head = root
    await log.say("live")
    keep(b"loose", blobs)
    again = keep(b"again", blobs).digest
    await store.put_blobs(blobs)
    await store.collect_garbage()
    assert len(await texts(store, dead)) == 2
    assert [await store.get_blob(digest) for digest in blobs] == list(blobs.values())

    def age(sql):
        sql.run("UPDATE blob_ages SET put_at = 0")
        sql.run("UPDATE segments SET stored_at = 0")

    await store.backend.log.write(age)
    await store.put_blobs({again: b"again"})
    await store.collect_garbage()
    left = await asyncio.gather(*map(store.get_blob, blobs), return_exceptions=True)
    assert [data for data in left if isinstance(data, bytes)] == [b"cited", b"again"]
    assert await code_of(texts(store, dead)) == "UNKNOWN_HEAD"
    assert await store.shared_length(dead, log.head) == 0


async def test_removal_deletes_a_sessions_blobs_but_not_one_on_its_way_to_another(store):
    blobs = {}
    messages = [citing(b"own", blobs), citing(b"shared", blobs)]
    own, shared = blobs
    await store.put_blobs(blobs)
    await StoredLog(store).say(*messages)
    await store.put_blobs({shared: b"shared"})
    await store.remove("a")
    assert await code_of(store.get_blob(own)) == "UNKNOWN_BLOB"
    assert await store.get_blob(shared) == b"shared"


async def test_removal_leaves_no_text_in_the_files_beyond_what_a_fork_shows(opened, tmp_path):
    store, blobs = await opened(str(tmp_path / "store.db")), {}
    log = StoredLog(store)
    head = await log.say("inherited", "hunter2 in the same segment")
    await log.say("hunter2 later", citing(b"hunter2 " * 5000, blobs), blobs=blobs)
    fork = StoredLog(store, "fork", await store.seek(head, 0))
    await fork.say("own")
    assert len(await store.search("hunter2")) == 3
    await store.remove("a")
    on_disk = b"".join(path.read_bytes() for path in tmp_path.iterdir() if "shm" not in path.name)
    assert b"inherited" in on_disk
    assert b"hunter2" not in on_disk
    assert b"er2" not in on_disk
    assert await texts(store, fork.head) == ["inherited", "own"]
