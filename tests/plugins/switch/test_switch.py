from perdure.core.options import Adjustable
from perdure.testing import ScriptedModel


async def test_a_session_is_switched_to_another_model_by_commands(world, model):
    model.add("Hello.")
    session = await world.run("Say hello.", using=["switch"])
    refused = await world.client.command(session.id, "model", "nowhere/x")
    assert refused.kind == "error" and "not a provider" in refused.text
    assert (await world.client.command(session.id, "model")).text == "The model is scripted."

    with ScriptedModel(["Hello again."]) as other:
        await world.client.command(session.id, "model", f"other {other.base_url}")
        await world.client.command(session.id, "effort", "High")
        status = await session.ask()
        assert (other.requests[0]["model"], other.requests[0]["reasoning_effort"]) == ("other", "high")
    assert status.model == "other"


async def test_another_model_is_looked_for_at_the_sessions_own_endpoint(world, model):
    session = await world.run(None, using=["switch"])
    await world.client.configure(session.id, Adjustable(model="second"))
    assert (await session.when(lambda status: status.model == "second")).base_url == model.base_url
    await world.client.command(session.id, "model", f"org/third {model.base_url}")
    await world.client.command(session.id, "model", "maker/fourth")
    assert (await session.when(lambda status: status.model == "maker/fourth")).base_url == model.base_url
    with world.provider():
        await world.client.command(session.id, "model", "mock/fifth")
        assert (await session.when(lambda status: "fifth" in status.model)).base_url is None
