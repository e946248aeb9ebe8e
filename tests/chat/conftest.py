import pytest

from support.terminal import Terminal


@pytest.fixture
async def terminal():
    opened = []

    def terminal(world, *arguments):
        opened.append(Terminal(world, arguments))
        return opened[-1]

    yield terminal
    for one in opened:
        one.close()
