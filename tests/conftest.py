"""One Temporal server, one store and one in-process worker serve all the tests of a process."""

import os

import pytest
from temporalio.client import Client

from perdure import worker
from perdure.activities.model import fallbacks
from perdure.activities.workspace.cleanup import discard_all
from perdure.core import binaries
from perdure.core.providers import key_variables
from perdure.store import open_store
from perdure.testing import ScriptedModel
from support.processes import ForkedWorker, Server
from support.toolbox import Toolbox, services_with
from support.world import World, unique


def pytest_collection_finish():
    """What is loaded by now lives to the end, so the collector need not look at it again and again."""
    worker.tune_collector()


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Keeps the developer's own config, keys and servers out of reach."""
    path = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [*key_variables({}), *(n for n in os.environ if n.startswith(("PERDURE_", "TEMPORAL_")))]:
            patch.delenv(name, raising=False)
        patch.setenv("PERDURE_HOME", str(path))
        patch.setenv("CLAUDE_CONFIG_DIR", str(path / "claude"))
        # Temporal's servers then spend less time collecting, and on threads that look for work.
        patch.setenv("GOGC", "400")
        patch.setenv("GOMAXPROCS", "1")
        patch.setenv("PERDURE_HEARTBEAT_MS", "500")  # Forked workers have a shorter timeout than real ones.
        patch.setenv("PERDURE_LANGUAGE_SERVERS", "0")  # Or each edit of a .py file might start one.
        patch.setenv("TEMPORAL_CONFIG_FILE", str(path / "temporal.toml"))
        patch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")
        yield path


@pytest.fixture(scope="session")
async def server(tmp_path_factory):
    server = Server(await binaries.find("temporal"), tmp_path_factory.mktemp("server"), durable=False)
    try:
        await server.start()
        yield server
    finally:
        server.kill()


@pytest.fixture(scope="session")
async def temporal(server):
    return await Client.connect(server.address)


@pytest.fixture(scope="session")
async def services(home):
    store = await open_store()
    yield worker.services_for(store)
    await store.close()
    await discard_all(home)  # Shells and jobs outlive a session that a test only terminates.


@pytest.fixture(scope="session")
async def shared_queue(temporal, services):
    queue = unique("queue")
    async with worker.running(temporal, services, task_queue=queue):
        yield queue


@pytest.fixture
def model():
    fallbacks._text_only.clear()  # An earlier test's server may have had the same port.
    with ScriptedModel() as model:
        yield model
        assert model.violations == []


@pytest.fixture
async def world(temporal, services, shared_queue, model, tmp_path):
    """Agents on the worker in this process, which can be given plugins that a test defines."""
    async with World(temporal, services, shared_queue, model, tmp_path / "work") as world:
        yield world


@pytest.fixture
async def mortal(temporal, services, model, tmp_path):
    """Agents on a worker process of their own, `mortal.worker`, which a test can kill."""
    async with World(temporal, services, unique("queue"), model, tmp_path / "work") as world:
        world.worker = ForkedWorker(world.env, tmp_path / "worker.log")
        world.worker.start()
        yield world
        world.worker.kill()


@pytest.fixture(scope="session")
async def tool_store(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("tools") / "log.db")
    store = await open_store(path)
    yield path, store
    await store.close()


@pytest.fixture
async def tools(tool_store, tmp_path, monkeypatch):
    """A session with the standard tools, in a home of its own."""
    path, store = tool_store
    monkeypatch.setenv("PERDURE_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PERDURE_STORE", path)
    (tmp_path / "work").mkdir()
    toolbox = await Toolbox(services_with(store), (tmp_path / "work").resolve()).open()
    yield toolbox
    for other in toolbox.others:
        other.process.kill()
    await discard_all(tmp_path / "home")
