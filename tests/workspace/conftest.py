import pytest

from perdure.activities.workspace.cleanup import discard_all
from perdure.store import open_store
from support.toolbox import Toolbox, services_with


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
    for worker in toolbox.others:
        worker.process.kill()
    await discard_all(tmp_path / "home")
