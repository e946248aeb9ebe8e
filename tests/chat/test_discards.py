from perdure.testing import Gate, hold


async def test_the_chat_offers_back_what_a_cancel_discarded_and_follows_a_moved_folder(world, terminal):
    world.model.add(hold(gate := Gate()), "Read at last.")
    session = await world.start("Work.", using=[])
    await gate.wait()
    await session.signal("followup", "Then this.")
    await session.signal("cancel")
    chat = terminal(world, "chat", session.id)
    await chat.rests("Discarded unread by a cancel:", "| Then this.", "/resend sends it again.")
    chat.press("/resend\r")
    await chat.rests("› Then this.", "Read at last.")

    (moved := world.cwd.with_name("moved")).mkdir()
    chat.press("/relocate ../moved\r")
    await session.when(lambda status: status.cwd == str(moved))
    await chat.leave()
