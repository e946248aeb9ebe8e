from perdure.testing import call, say


async def test_one(world, model):
    model.add(call("bash", command="echo hi"), call("nope"), say("Done."))
    session = await world.run(using=["persona", "retry", "truncation", "local", "shell"])
    print(await session.types(), await session.results())
    assert (await session.status()).last_answer == "Done."


async def test_can(mortal, model):
    model.add(*[call("bash", command="echo hi")] * 10, say("Done."))
    session = await mortal.run(
        using=["persona", "retry", "truncation", "local", "shell"], history={"events": 30}, once=True
    )
    print([len(h.events) for h in await session.histories()])
    assert (await session.handle.result())["answer"] == "Done."
