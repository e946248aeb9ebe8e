from perdure.testing import call


async def test_rewind_asks_which_message_and_what_and_puts_the_message_back(world, terminal):
    model, file = world.model, world.cwd / "a.txt"
    model.add("Hello.", call("write", file_path="a.txt", content="1"), "Wrote it.", "Better.")
    session = await world.run("Hi.", using=["local", "checkpoints", "files", "rewind"])
    await session.ask("Write [b]it")
    chat = terminal(world, "chat", session.id)
    await chat.rests("Wrote it.")
    chat.press("/rewind\r")
    await chat.shows("1  Write [b]it", "2  Hi.")
    chat.press("\x1b")
    await chat.rests()
    chat.press("/rewind\r")
    await chat.shows("1  Write [b]it")
    chat.press("1\r")
    await chat.shows("added     a.txt", "3  Files only")
    assert file.exists()
    chat.press("1\r")
    await chat.shows("Rewound to before your message", "restored  a.txt", "─\n› Write [b]it\n─")
    assert not file.exists()
    chat.press(" well\r")
    await chat.rests("Better.")
    first, _, last = model.requests[-1].texts("user")
    assert (first, last) == ("Hi.", "Write [b]it well") and "Wrote it." not in model.requests[-1].text
    await chat.leave()
