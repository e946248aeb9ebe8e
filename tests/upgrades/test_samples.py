"""What a release stored must open whole under this code. If one fails here, write a migration."""

import json
import tarfile

import pytest

from perdure.core.encryption import KEY_VARIABLE
from perdure.host.discovery import load_plugins
from perdure.store import blobs, open_store
from support.invariants import check_log
from support.postgres import Postgres
from support.sample import HOME, KEY, PLACE, PROJECT, SAMPLES, SCHEMA, agents, empty_place, logs_in


@pytest.fixture(params=sorted(SAMPLES.glob("*.tar.xz")), ids=lambda path: path.name.partition(".")[0])
def sample(request):
    with empty_place(), tarfile.open(request.param) as archive:
        archive.extractall(PLACE, filter="data")
        yield


async def check_store(url):
    store = await open_store(url)
    try:
        logs = await logs_in(store)
        assert {id: [event.to_data() for event in log] for id, log in logs.items()} == json.loads(
            (PLACE / "events.json").read_text()
        )
        events = [event for log in logs.values() for event in log]
        assert all(event.body for event in events)
        cited = {digest for event in events for digest in blobs.cited(event.data)}
        assert len(cited) > 1 and all([await store.get_blob(digest) for digest in cited])
        assert await store.search("CAFE creme") and await store.search("last words")
        assert (await store.session("edits")).status.title == "The menu"
    finally:
        await store.close()


async def test_the_store_opens_whole_on_sqlite_on_postgres_and_encrypted(sample, monkeypatch):
    load_plugins()
    await check_store(str(HOME / "store.db"))
    async with Postgres() as server:
        server.execute((PLACE / "postgres.sql").read_text())
        await check_store(server.url_of(SCHEMA))
    monkeypatch.setenv(KEY_VARIABLE, KEY)
    await check_store(str(PLACE / "encrypted.db"))


async def test_its_sessions_go_on_with_their_config_and_their_changes_can_be_undone(
    sample, server, model, tmp_path
):
    async with agents(server.address, model, tmp_path / "worker.log") as client:
        remembered = {
            "edits": "very last words",
            "compacted": "The menu was improved.",
            "program": "It has two lines.",
            "interrupted": "This one was still queued.",
        }
        model.add(*["Still here."] * 5)
        for id, text in remembered.items():
            assert (await client.ask(id, "Are you there?")).answer == "Still here."
            assert text in model.requests[-1].text
            check_log(await client.events(id))
        assert "bash" not in model.requests[-1].tools

        assert "+café crème" in (await client.diff("edits")).decode()
        await client.undo("edits")
        assert (PROJECT / "menu.txt").read_text() == "tea\ncoffee\n"
        assert not (PROJECT / "sweets.txt").exists()
        for id in remembered:
            await client.close(id)
            await client.wait(id)
            await client.delete(id)  # The next sample has the same ids, and the same server.
