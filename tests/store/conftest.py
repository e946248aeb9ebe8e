import pytest

from perdure.core.encryption import KEY_VARIABLE
from perdure.store import open_store
from support.postgres import Postgres


@pytest.fixture(scope="session")
async def postgres():
    async with Postgres() as server:
        yield server


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.delenv(KEY_VARIABLE, raising=False)
    monkeypatch.delenv("PERDURE_STORE", raising=False)


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path, postgres):
    return str(tmp_path / "store.db") if request.param == "sqlite" else postgres.new_store()


@pytest.fixture
async def opened():
    """`open_store`, with closing taken care of."""
    stores = []

    async def open_one(url=None, **options):
        stores.append(await open_store(url, **options))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()


@pytest.fixture
async def store(opened, url):
    return await opened(url)


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "k" * 32)
