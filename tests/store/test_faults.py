"""Opening, upgrading, and a store that is locked, full or restarted."""

import asyncio
import sqlite3
import sys
import threading
from contextlib import closing

import pytest

from perdure.core.errors import SetupError, StoreUnavailable
from perdure.core.stream import Frame
from perdure.store import schema
from support.stored_log import StoredLog, texts

START = Frame(kind="start", stream="m", turn=1, step=1)
OPEN_ON_A_LINE = """
import asyncio, perdure.store.sqlite
print(flush=True), input()
async def main():
    store = await perdure.store.open_store()
    await store.put_blobs({"a": b""})
    await store.close()
asyncio.run(main())
"""


async def test_processes_that_race_to_create_the_default_store_all_get_it(tmp_path, monkeypatch):
    monkeypatch.setenv("PERDURE_HOME", str(home := tmp_path / "home"))
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    racers = [
        await asyncio.create_subprocess_exec(sys.executable, "-c", OPEN_ON_A_LINE, **pipes) for _ in "abc"
    ]
    for racer in racers:
        await racer.stdout.readline()
    await asyncio.gather(*(racer.communicate(b"\n") for racer in racers))
    assert [racer.returncode for racer in racers] == [0, 0, 0]
    assert (home.stat().st_mode & 0o777, (home / "store.db").stat().st_mode & 0o777) == (0o700, 0o600)


async def test_a_migration_runs_once_and_whole_and_a_newer_store_is_refused_by_name(opened, url, monkeypatch):
    first, *_ = await asyncio.gather(*(opened(url) for _ in range(3)))
    head = await StoredLog(first).say("kept")
    released = schema.MIGRATIONS

    def add_table(sql, dialect):
        sql.run("CREATE TABLE added (n BIGINT)")

    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_table, lambda *_: 1 / 0])
    with pytest.raises(ZeroDivisionError):
        await opened(url)
    monkeypatch.setattr(schema, "MIGRATIONS", [*released, add_table])
    for store in await asyncio.gather(opened(url), opened(url)):
        assert await texts(store, head) == ["kept"]
        assert await store.backend.log.read(lambda sql: sql.rows("SELECT * FROM added")) == []
    monkeypatch.setattr(schema, "MIGRATIONS", released)
    with pytest.raises(SetupError, match=f"format version {len(released) + 1}.*upgrade Perdure"):
        await opened(url)


async def test_a_locked_store_refuses_appends_but_still_opens_reads_and_streams(store, opened, url):
    log = StoredLog(store)
    head = await log.say("a")
    held, release = threading.Event(), threading.Event()
    holder = await opened(url)
    lock = asyncio.create_task(holder.backend.log.write(lambda _: held.set() or release.wait(120)))
    try:
        await asyncio.to_thread(held.wait)
        stalled = asyncio.create_task(log.say("b"))
        assert await texts(store, head) == ["a"]
        assert not stalled.done()
        await (await opened(url)).publish("a", [START])
        async with store.subscribe("a") as subscription:
            assert await subscription.next() == [START]
        with pytest.raises(StoreUnavailable, match="lock"):
            await stalled
    finally:
        release.set()
        await lock
    assert await texts(store, await log.say("b")) == ["a", "b"]


async def test_a_full_store_says_so_and_loses_nothing(opened, tmp_path):
    store = await opened(f"sqlite://{tmp_path}/store.db")
    log = StoredLog(store)
    await log.say("a")
    await store.backend.log.write(lambda sql: sql.rows("PRAGMA max_page_count = 1"))
    with pytest.raises(StoreUnavailable, match="full"):
        await log.say("b" * 100_000)
    await store.backend.log.write(lambda sql: sql.rows("PRAGMA max_page_count = 100000"))
    assert await texts(store, await log.say("b")) == ["a", "b"]


async def test_appends_that_wait_together_share_one_synced_commit(opened, tmp_path):
    store, statements, release = await opened(str(tmp_path / "store.db")), [], threading.Event()
    assert await store.backend.log.write(lambda sql: sql.rows("PRAGMA synchronous")) == [(2,)]

    def trace_and_wait(sql):
        sql.raw.set_trace_callback(statements.append)
        release.wait(120)

    appends = (StoredLog(store, str(n)).say(str(n)) for n in range(100))
    everything = asyncio.gather(store.backend.log.write(trace_and_wait), *appends)
    await asyncio.sleep(0)
    release.set()
    await everything
    assert 1 <= statements.count("COMMIT") <= 2


async def test_the_store_and_its_subscribers_outlive_a_postgres_crash(postgres, opened):
    store = await opened(postgres.new_store())
    log = StoredLog(store)
    await log.say("a")
    async with store.subscribe("a") as subscription, asyncio.timeout(200):
        await store.publish("a", [START])
        assert await subscription.next() == [START]
        await postgres.stop(crash=True)
        try:
            with pytest.raises(StoreUnavailable):
                await log.say("b")
            await store.publish("a", [START])
            with pytest.raises(StoreUnavailable, match=str(postgres.port)) as refused:
                await opened(postgres.url().replace("@", ":sesame@"))
            assert "sesame" not in str(refused.value)
        finally:
            await postgres.start()
        assert await texts(store, await log.say("b")) == ["a", "b"]
        await store.publish("a", [after := START.replace(stream="after")])
        while not (frames := await subscription.next()):
            pass
        assert frames == [after]


async def test_what_is_not_a_store_is_named_and_left_alone(opened, tmp_path, monkeypatch):
    (notes := tmp_path / "notes.txt").write_text("my notes\n" * 100)
    with closing(sqlite3.connect(other := tmp_path / "other.db")) as connection:
        connection.execute("CREATE TABLE theirs (n)")
    for url, message in [
        (notes, "not a Perdure store"),
        (other, "some other program"),
        (tmp_path, "is a folder"),
        ("mysql://db", "not mysql://"),
        ("postgresql://db?nonsense", "not of the form"),
    ]:
        with pytest.raises(SetupError, match=message):
            await opened(str(url))
    assert notes.read_text() == "my notes\n" * 100
    monkeypatch.delitem(sys.modules, "perdure.store.postgres")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(SetupError, match=r"perdure\[postgres\]"):
        await opened("postgresql://db")
