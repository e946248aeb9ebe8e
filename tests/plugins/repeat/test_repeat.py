import re

from perdure.testing import call, calls

USING = ["local", "files", "repeat"]


async def test_identical_calls_earn_reminders_until_the_user_speaks(world, model, put):
    put("a", "text")
    orders = [{"file_path": "a", "limit": 1}, {"limit": 1, "file_path": "a"}]
    model.add(*(call("read", **orders[index % 2]) for index in range(4)))
    model.add(calls(call("read", **orders[0]), call("read", **orders[0])), "Done.")
    model.add(call("read", **orders[0]), call("read", **orders[0]), "Done.")
    session = await world.run(using=USING)
    await session.ask()

    assert re.findall(r"same call (\d) times", model.requests[-1].text) == ["3", "6"]
    assert not any(result.error for result in await session.results())
