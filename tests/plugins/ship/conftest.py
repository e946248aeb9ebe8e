import shutil

import pytest

from perdure.plugins.ship.activities.forges.api import memory_of
from support.gitea import Gitea
from support.github import GitHub


@pytest.fixture(scope="session")
async def gitea_server():
    """Its pages are short, so that every list has several."""
    async with Gitea(page=3) as server:
        yield server


@pytest.fixture
def gitea(gitea_server, monkeypatch):
    for name, value in gitea_server.environment.items():
        monkeypatch.setenv(name, value)
    return gitea_server


@pytest.fixture
def github(monkeypatch):
    if shutil.which("npm") is None:
        pytest.skip("npm fetches GitHub's API description, and it is not installed")
    monkeypatch.setattr("perdure.plugins.ship.activities.forges.github.WRITE_GAP", 0)
    memory_of.cache_clear()  # An earlier stand-in may have had the same port.
    with GitHub() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
