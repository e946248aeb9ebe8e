async def test_a_session_is_renamed_by_a_command_and_a_message_leaves_the_title(world, model):
    model.add("Hello.")
    session = await world.start(using=["title"])
    await session.rest()
    done = await world.cli("command", session.id, "rename", "Café", " menu")
    assert (done.returncode, done.stdout) == (0, "Renamed to: Café menu\n")
    refused = await world.client.command(session.id, "rename", "")
    assert refused.kind == "error" and "give a title" in refused.text
    assert (await session.ask()).title == "Café menu"
