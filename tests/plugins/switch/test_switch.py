from perdure.testing import ScriptedModel


async def test_a_session_is_renamed_and_switched_to_another_model_by_commands(world, model):
    model.add("Hello.")
    session = await world.run("Say hello.", using=["title", "switch"])
    done = await world.cli("command", session.id, "rename", "Café", " menu")
    assert (done.returncode, done.stdout) == (0, "Renamed to: Café menu\n")
    for name, args, cause in [("rename", "", "give a title"), ("model", "nowhere/x", "not a provider")]:
        refused = await world.client.command(session.id, name, args)
        assert refused.kind == "error" and cause in refused.text
    assert (await world.client.command(session.id, "model")).text == "The model is scripted."

    with ScriptedModel(["Hello again."]) as other:
        await world.client.command(session.id, "model", f"other {other.base_url}")
        await world.client.command(session.id, "effort", "High")
        status = await session.ask()
        assert (other.requests[0]["model"], other.requests[0]["reasoning_effort"]) == ("other", "high")
    assert (status.title, status.model) == ("Café menu", "other")
