"""Worker processes with homes of their own, on one PostgreSQL store."""

import asyncio
import re
import signal
from dataclasses import replace

import psycopg
import pytest
from temporalio.client import Client, WorkflowFailureError

from perdure.core.encryption import KEY_VARIABLE, data_converter
from perdure.core.errors import SetupError, StoreUnavailable
from perdure.store import open_store
from perdure.testing import call, error, say
from support.invariants import check_log
from support.postgres import Postgres
from support.waiting import eventually
from support.world import World, unique

PRESET = "plugins = ['persona', 'retry', 'local', 'files', 'shell']"
STEPS = 4


@pytest.fixture(scope="module")
async def postgres():
    async with Postgres() as server:
        yield server


@pytest.fixture
def fleet(postgres, server, services, model, tmp_path, monkeypatch):
    """Opens a world on a new store, once the test has set its environment."""
    (tmp_path / "presets").mkdir()
    (tmp_path / "presets" / "plain.toml").write_text(PRESET)
    monkeypatch.setenv("PERDURE_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("PERDURE_STORE", postgres.new_store())

    class Fleet:
        async def __aenter__(self):
            client = await Client.connect(server.address, data_converter=data_converter())
            own = replace(services, store=await open_store())
            self.world = World(client, own, unique("queue"), model, tmp_path / "work")
            return self.world

        async def __aexit__(self, *_):
            await self.world.__aexit__()
            await self.world.store.close()

    return Fleet()


def numbered_lines(request):
    """Each command writes where it ran. The second then waits, so that the kills find it running."""
    step = sum(message["role"] == "tool" for message in request.messages)
    if step == STEPS:
        return say("done")
    wait = "; until [ -e ../go ]; do sleep 0.1; done" if step == 1 else ""
    return call("bash", command=f"echo {step}-$APP_ENV >> lines{wait}")


async def test_agents_outlive_a_worker_of_each_role_and_do_nothing_twice(fleet, workers, model):
    model.add(*[numbered_lines] * 100)
    async with fleet as world:

        def serve(name):
            return workers.start(
                name, world.env | {"APP_ENV": name}, "--role", "workspace", "--workspace", name
            )

        first = workers.start("first", world.env | {"APP_ENV": "first"}, "--role", "agents")
        north = serve("north")
        sessions = {}
        for number, place in enumerate(["north", "south"] * 2):
            (cwd := world.cwd / str(number)).mkdir()
            session = await world.start("Go.", cwd=str(cwd), workspace=place, preset="plain")
            sessions[session] = cwd / "lines", place

        unserved = await world.start("Go.", workspace="nowhere", preset="plain")
        await world.client.close(unserved.id)

        await workers.ready(first)
        waiting = list(sessions)[1]

        async def says_so():
            return "no worker serves the workspace 'south'" in (
                (await world.client.status(waiting.id)).stalled or ""
            )

        await eventually(says_so, "status to name the missing workspace")
        serve("south")
        for lines, _ in sessions.values():
            await eventually(
                lambda lines=lines: lines.exists() and "1-" in lines.read_text(), "the long command"
            )

        second = workers.start("second", world.env | {"APP_ENV": "second"}, "--role", "agents")
        first.kill()
        north.restart()
        (world.cwd / "go").touch()
        for session, (lines, place) in sessions.items():
            assert (await session.rest()).last_answer == "done"
            assert lines.read_text().split() == [f"{step}-{place}" for step in range(STEPS)]
            assert [result.error for result in await session.results()] == [None] * STEPS
            check_log(await session.events())
        assert workers.lines(second, "model replied") and not workers.lines(second, "tool returned")
        assert workers.lines(north, "tool returned") and not workers.lines(north, "model replied")

        homeless = await world.start("Go.", preset="plain")
        with pytest.raises(WorkflowFailureError):
            await homeless.handle.result()
        with pytest.raises(SetupError, match="Name a workspace"):
            await world.client.status(homeless.id)
        with pytest.raises(SetupError, match="closed before a worker of the workspace 'nowhere'"):
            await world.client.wait(unserved.id)


async def test_another_host_never_repeats_a_call_and_nothing_is_stored_in_plain_text(
    fleet, workers, model, temporal, postgres, monkeypatch
):
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32)
    command = "echo SECRET-output | tee -a lines; until [ -e go ]; do sleep 0.1; done"
    model.add(call("bash", command=command), say("SECRET-answer"), error(400, "SECRET-refusal"))
    async with fleet as world:
        first = workers.start("first", world.env)
        session = await world.start("SECRET-prompt", preset="plain")
        await eventually((world.cwd / "lines").exists, "the command to start")
        first.kill(signal.SIGTERM)
        (world.cwd / "go").touch()
        workers.start("second", world.env)
        assert (await session.rest()).last_answer == "SECRET-answer"
        assert [result.error.code for result in await session.results()] == ["TOOL_OUTCOME_UNKNOWN"]
        assert (world.cwd / "lines").read_text() == "SECRET-output\n"
        assert "SECRET-refusal" in (await session.ask("SECRET-followup")).last_reason.failure.message

        lost = await world.start("Go.", cwd="/SECRET-folder", preset="plain")
        with pytest.raises(WorkflowFailureError):
            await lost.handle.result()
        with pytest.raises(SetupError, match="cannot work in /SECRET-folder"):
            await world.client.status(lost.id)

        for each in (session, lost):
            history = await temporal.get_workflow_handle(each.id).fetch_history()
            raw = b"".join(event.SerializeToString() for event in history.events)
            assert b"open_session" in raw and not re.findall(rb"SECRET-\w+", raw)
        dump = await asyncio.to_thread(everything_in, world.env["PERDURE_STORE"])
        assert session.id in dump and "secret-" not in dump.lower()


def everything_in(url):
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        return repr([connection.execute(f"SELECT * FROM {name}").fetchall() for (name,) in tables.fetchall()])


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
async def test_a_call_belongs_to_the_first_ledger_that_claims_it(kind, postgres, tmp_path):
    store = await open_store(postgres.new_store() if kind == "postgres" else str(tmp_path / "store.db"))
    try:
        won = await asyncio.gather(*(store.claim("s", "old", ledger) for ledger in "abcd"))
        assert sum(won) == 1
        assert [await store.claim("s", "old", ledger) for ledger in "abcd"] == won
        await asyncio.sleep(0.01)
        await store.claim("s", "latest", "a")
        await store.collect_garbage(older_than=0)
        assert not await store.claim("s", "latest", "e") and await store.claim("s", "old", "e")
        await store.remove("s")
        assert await store.claim("s", "latest", "e")
    finally:
        await store.close()


async def test_a_store_that_reached_a_standby_writes_again_once_its_name_leads_to_the_primary(postgres):
    await (await open_store(url := postgres.new_store())).close()
    postgres.execute("ALTER ROLE perdure SET default_transaction_read_only = on")
    store = await open_store(url)
    try:
        with pytest.raises(StoreUnavailable, match="read-only"):
            await store.claim("s", "call", "ledger")
    finally:
        postgres.execute("BEGIN READ WRITE; ALTER ROLE perdure RESET ALL; COMMIT")
    assert await store.claim("s", "call", "ledger")
    await store.close()
