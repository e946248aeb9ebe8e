import pytest

from perdure.core import local_model
from perdure.plugins.local_model.activities.llama import Launch, Server


@pytest.fixture(scope="session")
def tiny():
    """The name of the smallest model, once it is downloaded. No test fetches a larger one."""
    return local_model.prepare(local_model.FALLBACK, print)


@pytest.fixture(scope="module")
async def llama(tiny):
    """A real llama.cpp server, whose key is in the variable LLAMA_KEY."""
    server = Server(Launch(tiny, 8192))
    await server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LLAMA_KEY", server.key)
        yield server
    server.stop()
