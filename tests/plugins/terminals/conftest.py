import pytest

from perdure.testing import call


@pytest.fixture
def have(model):
    """Has a session's model make one call, and returns the text of its result."""

    async def have(session, tool, /, **arguments):
        if tool in ("terminal_send", "terminal_read", "terminal_close"):
            arguments.setdefault("terminal_id", "term-1")
        if "wait_for" in arguments:
            arguments.setdefault("timeout_ms", 100_000)
        model.add(call(tool, **arguments), "Done.")
        count = model.count
        await session.signal("followup", "Go on.")
        await model.arrived(count + 2, timeout=200)
        return model.requests[-1].texts("tool")[-1]

    return have
