import pytest

from perdure.store import open_store
from support.conversation import Conversation


@pytest.fixture(scope="module")
async def log_store(tmp_path_factory):
    store = await open_store(str(tmp_path_factory.mktemp("models") / "log.db"))
    yield store
    await store.close()


@pytest.fixture
def converse(log_store, model):
    """Starts a conversation with a provider that gives these replies."""

    def start(*replies, **options):
        model.add(*replies)
        return Conversation(log_store, options.pop("base_url", model.base_url), **options)

    return start
